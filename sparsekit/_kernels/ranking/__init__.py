"""Order the values within each segment."""

from sparsekit._kernels import load

load(__name__, "ordinals", "selection", "walk", "quantiles", "ranks", "best")
