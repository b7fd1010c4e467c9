"""The families of cases, in the order in which they are reported."""

JOBS = "jobs"
SMALL = "small"
SMALL_INPUT = 1_000_000  # bytes, or about 100,000 items with their ids

TITLES = {
    JOBS: "Whole jobs",
    "groupby": "Group-by with keys, gaps and order",
    "csr": "SciPy CSR in, CSR out",
    "torch": "PyTorch operators",
    "segment": "Segment reductions, softmax",
    "bags": "Sparse segment ops, gradients",
    "scatter": "Scatter and gather",
    "tensor": "SparseTensor operations",
    "accumulate": "accumulate_n, accumulators",
    "other": "Folds and files",
    SMALL: "Any call on under 1 MB of input",
}


def reported_family(family, input_bytes):
    """Small inputs measure the fixed cost of a call, whatever it does, so they stand apart."""
    return SMALL if family != JOBS and 0 < input_bytes < SMALL_INPUT else family
