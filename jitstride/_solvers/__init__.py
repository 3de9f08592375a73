"""Vector operations and Krylov solvers that stay on the products' threads."""
