"""Defences that find poisoned or wrong labels. `by_name.py` describes what a defence is given and returns.

`knee.py` is the paper's defence, and `baselines.py` those that it compares with. `cross_check.py` is netanom's own, and
calls `ranks.py`, `clusters.py`, `held_out.py` and `mixture.py` in that order.
"""
