"""The questions that the commands answer, as functions from files to tables."""
