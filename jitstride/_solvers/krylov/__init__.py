"""Krylov factorisations and their orthogonal bases: Arnoldi, Lanczos and Golub-Kahan."""
