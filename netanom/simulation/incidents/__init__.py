"""From a detector's scores to incidents. Nothing here fits a detector.

`explainer` says what departs from the usual traffic in each bin, `tracker` follows those departures from bin to bin,
and `budget` decides which of them are reported.
"""
