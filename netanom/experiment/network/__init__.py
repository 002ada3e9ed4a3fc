"""The study of a network scenario."""
