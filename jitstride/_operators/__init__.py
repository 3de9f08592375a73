"""Linear maps behind one interface, `Operator`, and the vector spaces that they act on."""
