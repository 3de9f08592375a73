"""asv benchmarks. The first value of every parameter is its cheapest."""
