"""New arrays: alignment, first touch of their pages, and reuse of large blocks."""
