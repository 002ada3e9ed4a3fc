"""All of `netanom detect`: from measured series to named incidents.

Each series is judged by itself (`deviations`). The stretches in which series are out of their usual range are grouped
by their cause (`grouping`), and the topology only names that cause (`naming`). `analysis` takes these steps in order,
and `state` keeps a watch from one call to the next. docs/detect.md gives the method as formulas.

Start at `calls.py`, which reads the traffic and calls `analysis`. These terms recur:

- A *series* is the traffic of one link or flow, in Mbit/s, and a *cell* is one series in one bin.
- A cell's *change* is its load less the usual one. Its *limit* is the rise at which it is out of range.
- A *bin* is numbered from the start of the traffic. A *row* is an index into an array, which may begin at a later bin.
- The *budget* is the number of incidents a day that `--per-day` allows.
"""
