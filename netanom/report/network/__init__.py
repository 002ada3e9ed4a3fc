"""The report of a network run."""
