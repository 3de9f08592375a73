"""Sparse tensors: checked patterns, the algorithms over them, and the public classes."""
