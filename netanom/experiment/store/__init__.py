"""The run folder, and the results in it."""
