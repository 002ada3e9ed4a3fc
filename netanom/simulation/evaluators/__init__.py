"""Evaluators turn what a monitor flags in a test week into numbers. They never fit a detector themselves."""
