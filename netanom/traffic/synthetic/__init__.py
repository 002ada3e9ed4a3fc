"""Synthetic traffic: a statistical model of each flow, from which any number of weeks can be drawn.

- `model` defines the parameters, and `draw` (with `kernels`) makes weeks from them.
- `fit` (with `spikes`) estimates them from measured traffic. `seeding` borrows Abilene's where nothing was measured.
- `drift` makes the weeks differ as measured ones do, and `fit_drift` measures by how much.
"""
