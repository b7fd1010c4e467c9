"""Products and statistics of SciPy CSR matrices."""

CASES = []
