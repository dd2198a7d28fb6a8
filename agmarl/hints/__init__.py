"""Placement hints in plain language."""
