"""The baselines and the exported learned policy."""
