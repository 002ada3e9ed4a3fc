"""A label-poisoning scenario: `study.py` cuts it into tasks, `trial.py` runs one, and `tables.py` merges them."""
