"""The scheme that searches for the best chaff against the detector at hand."""
