"""The operations of sparsekit as PyTorch operators, for tensors on the CPU.

Each has the name, the arguments and the rules of its NumPy counterpart. Tensors go in and out
without copies. Derivatives of any order, ``torch.func``, ``torch.compile``, ``torch.export`` and
tracing all work. The package is pure Python, so it needs no build for a particular PyTorch.
"""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("sparsekit.torch needs PyTorch: pip install torch") from error

import sparsekit as sk
from sparsekit.torch._accumulate import accumulate_n
from sparsekit.torch._dense import (
    gather_nd,
    gathering,
    reducing,
    rowwise,
    scatter_nd,
    segment_count,
    segment_quantile,
    segment_stats,
    segment_topk,
)
from sparsekit.torch._segments import Segments, segment_expand
from sparsekit.torch._sparse import embedding_lookup_sparse, sampled_matmul, spmm

__all__ = [
    "Segments",
    "accumulate_n",
    "embedding_lookup_sparse",
    "gather_nd",
    "sampled_matmul",
    "scatter_nd",
    "segment_all",
    "segment_any",
    "segment_argmax",
    "segment_argmin",
    "segment_count",
    "segment_cummax",
    "segment_cummin",
    "segment_cumprod",
    "segment_cumsum",
    "segment_expand",
    "segment_first",
    "segment_last",
    "segment_logsumexp",
    "segment_max",
    "segment_mean",
    "segment_median",
    "segment_min",
    "segment_nunique",
    "segment_prod",
    "segment_quantile",
    "segment_rank",
    "segment_softmax",
    "segment_sqrt_n",
    "segment_stats",
    "segment_std",
    "segment_sum",
    "segment_topk",
    "segment_var",
    "sparse_segment_max",
    "sparse_segment_mean",
    "sparse_segment_min",
    "sparse_segment_sqrt_n",
    "sparse_segment_sum",
    "spmm",
]

# Each string is the result of the example in the docstring.
segment_sum = reducing(sk.segment_sum, "tensor([4., 4.])")
segment_prod = reducing(sk.segment_prod, "tensor([3., 4.])")
segment_mean = reducing(sk.segment_mean, "tensor([2., 4.])")
segment_sqrt_n = reducing(sk.segment_sqrt_n, "tensor([2.8284, 4.0000])")
segment_min = reducing(sk.segment_min, "tensor([1., 4.])")
segment_max = reducing(sk.segment_max, "tensor([3., 4.])")
segment_argmin = reducing(sk.segment_argmin, "tensor([0, 2])")
segment_argmax = reducing(sk.segment_argmax, "tensor([1, 2])")
segment_var = reducing(sk.segment_var, "tensor([1., 0.])")
segment_std = reducing(sk.segment_std, "tensor([1., 0.])")
segment_logsumexp = reducing(sk.segment_logsumexp, "tensor([3.1269, 4.0000])")
segment_first = reducing(sk.segment_first, "tensor([1., 4.])")
segment_last = reducing(sk.segment_last, "tensor([3., 4.])")
segment_any = reducing(sk.segment_any, "tensor([True, True])")
segment_all = reducing(sk.segment_all, "tensor([True, True])")
segment_median = reducing(sk.segment_median, "tensor([2., 4.])")
segment_nunique = reducing(sk.segment_nunique, "tensor([2, 1])")

segment_softmax = rowwise(sk.segment_softmax, "tensor([0.1192, 0.8808, 1.0000])")
segment_cumsum = rowwise(sk.segment_cumsum, "tensor([1., 4., 4.])")
segment_cumprod = rowwise(sk.segment_cumprod, "tensor([1., 3., 4.])")
segment_cummin = rowwise(sk.segment_cummin, "tensor([1., 1., 4.])")
segment_cummax = rowwise(sk.segment_cummax, "tensor([1., 3., 4.])")
segment_rank = rowwise(sk.segment_rank, "tensor([1., 2., 1.], dtype=torch.float64)")

sparse_segment_sum = gathering(sk.sparse_segment_sum, "tensor([5., 3.])", sparse_grad=True)
sparse_segment_mean = gathering(
    sk.sparse_segment_mean, "tensor([2.5000, 3.0000])", sparse_grad=True
)
sparse_segment_sqrt_n = gathering(
    sk.sparse_segment_sqrt_n, "tensor([3.5355, 3.0000])", sparse_grad=True
)
sparse_segment_min = gathering(sk.sparse_segment_min, "tensor([1., 3.])")
sparse_segment_max = gathering(sk.sparse_segment_max, "tensor([4., 3.])")
