"""The strided copy: choose a kernel and a blocking for two layouts."""
