"""A sparse matrix as one value, `Entries`, and the algorithms on it. Nothing here is public."""
