"""Elementwise kernels: the loop over tiles, and the inner loops that it calls."""
