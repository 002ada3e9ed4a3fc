"""Labelled rows: the containers, the built-in datasets, and the reading of users' tables."""
