"""The scheme that searches for the best chaff against the detector at hand.

`pattern.py` describes a week of chaff by a few numbers, `weaknesses.py` proposes a pattern for each known weakness of
detectors, and `search.py` tries those and then varies the best.
"""
