"""The folder of `detect --state`: it stores traffic and what was reported, and no model.

A *watch* is a sequence of calls that share such a folder. `record` says what it keeps, and `folder` reads and writes
that, with `format_1` for older folders. `intake` adds each call's traffic, and `tracking` each call's incidents.
"""
