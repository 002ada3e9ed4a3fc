"""Findings and figures of `netanom assess`."""
