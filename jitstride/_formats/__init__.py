"""The formats that `optimize()` chooses from. Each module has a `Format` and a `propose`."""
