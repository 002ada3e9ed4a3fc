"""Findings and figures of network runs."""
