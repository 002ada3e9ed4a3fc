"""The times of measured traffic, and the bins that they fall in."""
