"""All of `netanom detect`: from measured series to named incidents.

Each series is judged by itself (`deviations`). The stretches in which series are out of their usual range are grouped
by their cause (`grouping`), and the topology only names that cause (`naming`). `analysis` takes these steps in order,
and `state` keeps a watch from one call to the next. docs/detect.md gives the method as formulas.
"""
