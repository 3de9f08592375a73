"""Kernels on the text of Matrix Market files."""
