"""The speed that sparsekit aims for, as ratios of the fastest peer's time to ours."""

from typing import NamedTuple


class Target(NamedTuple):
    title: str
    mean: float | None  # geometric
    worst: float | None


FAMILIES = {
    "jobs": Target("Whole jobs", 3, 1.2),
    "groupby": Target("Group-by with keys, gaps and order", 3, 1),
    "csr": Target("SciPy CSR in, CSR out", 2, 0.9),
    "torch": Target("PyTorch operators", 3, 1),
    "segment": Target("Segment reductions, softmax", 2, 1),
    "bags": Target("Sparse segment ops, gradients", 2, 1),
    "scatter": Target("Scatter and gather", 2, 1),
    "tensor": Target("SparseTensor operations", 3, 1),
    "accumulate": Target("accumulate_n, accumulators", 1.3, 1),
    "other": Target("Folds and files", None, None),
    "small": Target("Calls under 0.3 ms", 1, None),
}

# Narrower aims, each over the cases whose names match; small calls are left out.
HIGHLIGHTS = {
    r"^segment_softmax ": Target("Segment softmax", 2, None),
    r"_grad |^vjp_": Target("Gradients", 2, None),
    r"^sparse_segment_sum .*heads=": Target("Per-head aggregation", 2, None),
    r"^torch_attention ": Target("PyTorch attention layer", 2, None),
    r"^accumulate_n .*size=": Target("accumulate_n on dense arrays", None, 1),
}

SMALL_CALL = 0.3e-3  # seconds; a faster call belongs to "small", whatever it does
LARGE_BYTES = 32e6  # from here on, a case's speed is also given as a share of the bandwidth
AT_THE_LIMIT = 0.8  # at this share, a case is fast enough whatever its ratio
EMBEDDING_BAG_WORST = 0.9  # PyTorch's float32 embedding_bag is itself near the memory limit
