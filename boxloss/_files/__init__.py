"""Annotation files in, tables out."""
