"""Readers of topologies and routing matrices, one file for each format.

To add a format, write a reader that returns `common.raw_graph(...)`, and give `by_content` its sign and its reader.
"""
