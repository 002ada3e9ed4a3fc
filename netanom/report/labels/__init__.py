"""Findings and figures of label runs."""
