"""Group-by with keys, bins, gaps and order statistics."""

CASES = []
