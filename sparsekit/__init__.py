"""Segment reductions, n-dimensional scatter and an n-D sparse tensor for NumPy."""

from sparsekit import _kernels  # noqa: F401 (first, since it explains a missing build)
from sparsekit._accumulate.accumulate_n import accumulate_n
from sparsekit._accumulate.accumulators import (
    AccumulatorClosed,
    ConditionalAccumulator,
    SparseConditionalAccumulator,
)
from sparsekit._core.settings import get_num_threads, num_threads, set_num_threads, show_config
from sparsekit._core.version import __version__ as __version__
from sparsekit._functional.folds import foldl, foldr, map_fn, scan
from sparsekit._gradients.vjp import vjp
from sparsekit._io.npz import load, save
from sparsekit._io.tns import read_tns, write_tns
from sparsekit._scatter.gather import gather_nd
from sparsekit._scatter.scatter import (
    scatter_nd,
    scatter_nd_add,
    scatter_nd_max,
    scatter_nd_min,
    scatter_nd_mul,
    scatter_nd_sub,
    scatter_nd_update,
)
from sparsekit._segment.cumulative import (
    segment_cummax,
    segment_cummin,
    segment_cumprod,
    segment_cumsum,
)
from sparsekit._segment.embedding import embedding_lookup_sparse
from sparsekit._segment.gathered import (
    sparse_segment_max,
    sparse_segment_mean,
    sparse_segment_min,
    sparse_segment_sqrt_n,
    sparse_segment_sum,
)
from sparsekit._segment.presence import segment_all, segment_any, segment_first, segment_last
from sparsekit._segment.ranking import (
    segment_median,
    segment_nunique,
    segment_quantile,
    segment_rank,
    segment_topk,
)
from sparsekit._segment.reductions import (
    segment_count,
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_sqrt_n,
    segment_sum,
)
from sparsekit._segment.segments import Segments
from sparsekit._segment.slices import IndexedSlices
from sparsekit._segment.statistics import (
    segment_argmax,
    segment_argmin,
    segment_logsumexp,
    segment_softmax,
    segment_stats,
    segment_std,
    segment_var,
)
from sparsekit._segment.table_gradients import (
    sparse_segment_mean_grad,
    sparse_segment_sqrt_n_grad,
    sparse_segment_sum_grad,
)
from sparsekit._tensor.arithmetic import maximum, minimum
from sparsekit._tensor.joining import concat, split, stack
from sparsekit._tensor.products import einsum, sampled_matmul, tensordot
from sparsekit._tensor.tensor import SparseTensor, diags, eye

__all__ = [
    "AccumulatorClosed",
    "ConditionalAccumulator",
    "IndexedSlices",
    "Segments",
    "SparseConditionalAccumulator",
    "SparseTensor",
    "accumulate_n",
    "concat",
    "diags",
    "einsum",
    "embedding_lookup_sparse",
    "eye",
    "foldl",
    "foldr",
    "gather_nd",
    "get_num_threads",
    "load",
    "map_fn",
    "maximum",
    "minimum",
    "num_threads",
    "read_tns",
    "sampled_matmul",
    "save",
    "scan",
    "scatter_nd",
    "scatter_nd_add",
    "scatter_nd_max",
    "scatter_nd_min",
    "scatter_nd_mul",
    "scatter_nd_sub",
    "scatter_nd_update",
    "segment_all",
    "segment_any",
    "segment_argmax",
    "segment_argmin",
    "segment_count",
    "segment_cummax",
    "segment_cummin",
    "segment_cumprod",
    "segment_cumsum",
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
    "set_num_threads",
    "show_config",
    "sparse_segment_max",
    "sparse_segment_mean",
    "sparse_segment_mean_grad",
    "sparse_segment_min",
    "sparse_segment_sqrt_n",
    "sparse_segment_sqrt_n_grad",
    "sparse_segment_sum",
    "sparse_segment_sum_grad",
    "split",
    "stack",
    "tensordot",
    "vjp",
    "write_tns",
]
