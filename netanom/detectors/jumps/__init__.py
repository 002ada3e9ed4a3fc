"""Detectors that compare a bin with the few before it."""
