"""The action of the matrix exponential, `exp(t A) B`."""
