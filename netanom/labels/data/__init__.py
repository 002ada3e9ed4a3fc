"""Labelled rows: the paper's datasets and users' tables."""
