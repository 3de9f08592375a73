"""Reductions of dense arrays."""
