"""From measured traffic, wherever it is kept, to a recording. All of it takes one way:

1. `sampling` reads `sources` or `prometheus`. Each reader in `formats` returns `samples`.
2. `joining` merges the samples of several files or calls.
3. `binning` picks the series that are traffic (`columns`), turns counters into `rates`, and averages each rate over
   the time that it covers (`spans`) in the bins of a `grid`. `detect` takes its traffic from there.
4. For studies, `reading` makes each bin whole or missing (`gaps`), and lists what is odd (`findings`).
"""
