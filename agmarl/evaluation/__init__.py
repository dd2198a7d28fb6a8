"""Paired comparison of policies, and its report."""
