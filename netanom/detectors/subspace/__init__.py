"""Detectors that measure the distance from a subspace of normal traffic: PCA and ANTIDOTE."""
