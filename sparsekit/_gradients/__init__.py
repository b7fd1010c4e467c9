"""Vector-Jacobian products: the entry point, and the rules for each family of operations."""
