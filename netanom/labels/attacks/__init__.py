"""Attacks on the labels of a training set. `base.py` describes what an attack is given and returns."""
