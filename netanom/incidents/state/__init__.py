"""The folder of `detect --state`: it stores traffic and what was reported, and no model."""
