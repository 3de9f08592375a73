"""Kernels on CSR and COO arrays."""
