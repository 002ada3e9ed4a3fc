"""The study of a label-poisoning scenario."""
