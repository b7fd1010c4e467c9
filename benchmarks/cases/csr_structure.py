"""Masks, arithmetic and queries, from SciPy CSR to CSR."""

CASES = []
