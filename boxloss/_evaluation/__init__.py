"""One record of matches, and the figures that are pure summaries of it.

Pairing --matching.py, under a protocol--> Record --ledger.py--> AP, lost AP, threshold, curves
"""
