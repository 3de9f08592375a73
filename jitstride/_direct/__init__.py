"""The sparse direct solver. Each file holds one phase, whose kernels are in `_kernels/direct/`.

All patterns here are canonical CSR with int32 indices, and all values float64 or complex128.
"""
