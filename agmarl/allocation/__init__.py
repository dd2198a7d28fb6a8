"""Batch allocation of many pods at once."""
