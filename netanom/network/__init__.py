"""Networks: `topology` reads one through `formats` and `graph`, and `routing` turns it into the routing matrix.

`ends`, `names` and `targets` deal with the names of flows, links and groups of flows.
"""
