"""Compiled modules, built from `_ext/` and from the printed kernels."""
