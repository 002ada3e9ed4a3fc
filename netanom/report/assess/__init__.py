"""The report of `netanom assess`."""
