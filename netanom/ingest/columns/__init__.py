"""Matching the columns of measured traffic to a network's flows or links."""
