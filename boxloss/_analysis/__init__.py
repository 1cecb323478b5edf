"""`score`, `compare`, `audit` and `duplicates`, each in the steps that `steps.py` describes."""
