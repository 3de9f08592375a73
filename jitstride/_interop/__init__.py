"""Meeting other libraries: SciPy, PyTorch, threadpoolctl, and users' own Numba code."""
