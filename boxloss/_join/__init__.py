"""Bring two sources onto common images, classes and units.

What the sources say gives one reading. Where that rests on numbers or on custom, the other
ordinary readings are tried on a sample of the boxes, and one that fits far better is reported.
The join sees only `Outline`s, so one machine and a cluster decide alike.
"""
