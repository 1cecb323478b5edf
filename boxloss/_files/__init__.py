"""From any source to a `BoxTable`, and back to a file.

    source --formats/, a module each--> RawTable --builder.py--> BoxTable

A reader only finds columns and names them. What they mean, and whether their values are good, is
decided once, in the builder.
"""
