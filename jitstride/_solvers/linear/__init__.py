"""Iterative solvers of `A x = b` and of least-squares problems."""
