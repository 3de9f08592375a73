"""Kernels of the formats that `optimize()` can choose: for each, inspect, fill and multiply."""
