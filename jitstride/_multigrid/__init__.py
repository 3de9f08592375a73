"""Smoothed-aggregation multigrid: Vanek, Mandel and Brezina, Computing 56 (1996) 179-196."""
