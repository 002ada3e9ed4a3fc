"""Readers of topologies and routing matrices."""
