"""The segment functions that have a gradient and need no further argument."""

ROWWISE_OPS = ["softmax", "cumsum", "cumprod", "cummin", "cummax"]
DENSE_OPS = [
    *["sum", "mean", "sqrt_n", "prod", "min", "max", "var", "std", "logsumexp"],
    *["first", "last", "median"],
    *ROWWISE_OPS,
]
