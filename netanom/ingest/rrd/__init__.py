"""Traffic from RRDtool and MRTG."""
