"""The public functions on whole sources, and the `Findings` that they return."""
