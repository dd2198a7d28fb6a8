"""Readers for Kubernetes objects, tables and traces."""
