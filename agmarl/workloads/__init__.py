"""Scenarios: generated workloads and trace replay."""
