"""Segment reductions and `scatter_nd` for Dask arrays, which may be larger than memory.

The results are lazy, and follow the rules of their NumPy counterparts. Each chunk gives a partial
result with no more rows than it has, and Dask's tree reduction merges those; its ``split_every``
setting is the number merged at a time. The last partial must fit one worker.

Faults in shapes, dtypes and options are raised at once. An id out of range, or an integer result
that does not fit, is raised by ``compute()``. Each task uses one thread.
"""

try:
    import dask.array  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError('sparsekit.dask needs Dask: pip install "dask[array]"') from error

from sparsekit.dask._scatter import scatter_nd
from sparsekit.dask._segment import (
    segment_all,
    segment_any,
    segment_argmax,
    segment_argmin,
    segment_count,
    segment_first,
    segment_last,
    segment_logsumexp,
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_sqrt_n,
    segment_stats,
    segment_std,
    segment_sum,
    segment_var,
)

__all__ = [
    "scatter_nd",
    "segment_all",
    "segment_any",
    "segment_argmax",
    "segment_argmin",
    "segment_count",
    "segment_first",
    "segment_last",
    "segment_logsumexp",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sqrt_n",
    "segment_stats",
    "segment_std",
    "segment_sum",
    "segment_var",
]
