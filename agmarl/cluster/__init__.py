"""Nodes, pods, state arrays and the hard rules of placement."""
