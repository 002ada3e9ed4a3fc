"""Readers of topologies and routing matrices, one file for each format.

To add a format, write a reader that returns `common.raw_graph(...)`. List it in `readers`, and add its signature,
the pattern by which its files are recognised, to `by_content`.
"""
