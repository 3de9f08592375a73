"""The methods of a tensor that compute: each checks, calls `compute`, and wraps the result."""
