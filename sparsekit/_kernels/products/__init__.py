"""Products of sparse tensors."""

from sparsekit._kernels import load

load(__name__, "factors", "matrices", "powers", "vectors")
