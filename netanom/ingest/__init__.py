"""Reading measured traffic, from files or a server, into even time bins in Mbit/s. Every source takes these steps:

1. `sampling` reads `sources` or `prometheus`. Each reader in `formats` returns `Samples`, the values of named series
   at given times. Read `samples` first, since it defines the terms that the other modules use.
2. `joining` merges the samples of several files or calls.
3. `binning` picks the series that are traffic (`columns`), turns counters into `rates`, and averages each rate over
   the time that it covers (`spans`) in the bins of a `grid`. `detect` takes its traffic from there.
4. For studies, `reading` makes each bin complete or missing (`gaps`), and lists what is odd (`findings`,
   `routing_checks`).
"""
