"""Move items without looking at them."""

from sparsekit._kernels import load

load(__name__, "copying", "compressing")
