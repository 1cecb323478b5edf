"""A result for people: one story, told in a terminal, a notebook or a self-contained page."""
