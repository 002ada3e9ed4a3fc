"""Checks for users' own detectors and schemes."""
