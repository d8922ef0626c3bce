"""Channel estimators, and the base of the solvers that use them."""
