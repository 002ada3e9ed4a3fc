"""Detectors that compare a bin with the few bins before it: `link-jump` and `flow-match`."""
