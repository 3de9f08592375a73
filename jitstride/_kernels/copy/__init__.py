"""Kernels that run the plan of a strided copy."""
