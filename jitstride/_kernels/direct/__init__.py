"""The kernels of the sparse direct solver, which `_direct/` drives.

Vertices, rows and positions in a pattern are int32. Offsets into the factors are int64.
"""
