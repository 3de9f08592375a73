"""Elementwise loops over several strided operands, a cache-sized tile at a time."""
