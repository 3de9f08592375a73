"""Tuned storage formats for repeated products, and the cost model that chooses among them."""
