"""The expression graph that every back end is printed from. Standard library only."""
