"""Every formula, written once. Standard library only: the build imports this package."""
