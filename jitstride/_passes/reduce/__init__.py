"""Reductions over any axes of a strided array, a cache-sized box at a time."""
