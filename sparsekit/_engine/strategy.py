"""Choose how to reduce. The choice never depends on the number of threads, so neither do bits."""

from sparsekit._core.dtypes import FLOAT32, INT32, INT64
from sparsekit._core.typing import Array, DType
from sparsekit._engine.groups import Groups
from sparsekit._kernels.order import keys

DIRECT = "direct"  # add each term to its segment's totals, which are in the cache
PARTITIONED = "partitioned"  # first split the terms into buckets whose totals fit the cache
GROUPED = "grouped"  # gather each segment's terms, and reduce them in registers
RELABELLED = "relabelled"  # first number the few segments that occur, then choose again

SMALL = 2048  # items for which nothing but the fixed cost matters
_NARROW = 8  # columns, as are the next two
_WIDEST_DIRECT = 100
LANE_WIDTH = 512  # the most that a kernel handles at a time
_MOVED_BYTES = 32  # of a row that is cheaper to move than to fetch at random
_CACHED_TOTALS = 2**20  # of 8 bytes, which two threads can keep in a small L3 cache
_MIN_PARTITIONED = 2**13


def prefers_immediate(out: Array, is_sum: bool, groups: Groups, merge: bool) -> bool:
    """Tell whether segments have too few terms for separate totals to pay."""
    length, size = groups.length, groups.size
    width = out.size // size
    if SMALL < length <= (4 * size if merge else size // 2) and keys.looks_sorted(groups.index):
        return True
    if out.dtype == INT32 and (merge or width > 1):  # its totals are wider, and merge twice
        return length <= 4 * size or width > (1 if merge else _NARROW)
    is_screened = is_sum and out.dtype == FLOAT32
    if merge and width == 1:  # one thread does most of the work
        return 2 * length <= min(size, _CACHED_TOTALS * (1 if is_screened else 4))
    if merge or width > _NARROW:
        return length <= (4 if out.size > _CACHED_TOTALS and not is_screened else 2) * size
    return 2 * length < size and (width > 1 or size <= _CACHED_TOTALS)


def is_immediate(out: Array, reduction: str, work: DType, groups: Groups, merge: bool) -> bool:
    """Tell whether to try applying plain terms straight to `out`, before any other strategy."""
    is_sum = reduction in ("sum", "sub")
    return (
        groups.has_index
        and prefers_immediate(out, is_sum, groups, merge)
        and reduction not in ("mean", "sqrt_n")
        and (out.dtype == work or (out.dtype == INT32 and work == INT64 and (merge or is_sum)))
        and out.ndim < 3
        and out.size <= LANE_WIDTH * len(out)
        and out.flags.c_contiguous
    )


def choose(data: Array, groups: Groups, is_plain: bool, merge: bool) -> str:
    """Choose for the table `data`. `is_plain` says that its rows are the terms, unchanged.

    Only a merge may be relabelled, and only plain data of one plane partitioned.
    """
    length, size = groups.length, groups.size
    width = data.shape[-1] if data.ndim > 1 else 1
    is_narrow = width <= _NARROW
    can_partition = (
        is_plain and is_narrow and width * data.itemsize <= _MOVED_BYTES and data.ndim < 3
    )
    if merge and size > 4 * length + 256:
        if can_partition and length > max(_MIN_PARTITIONED, size >> 12):
            return PARTITIONED
        return RELABELLED
    if not groups.has_index:
        return GROUPED
    n_totals = size * width
    if length * width <= SMALL and n_totals <= SMALL:
        return DIRECT
    has_short_runs = is_narrow and length < 3 * size  # too short to gain from being sorted
    if not has_short_runs and groups.is_sorted():
        return GROUPED
    if not is_narrow:
        # The wider the rows, the less grouping costs beside them. Gathered rows are read at random
        # either way, so for them only that cost speaks against it.
        widest = _WIDEST_DIRECT if data.shape[-2] == length else _WIDEST_DIRECT // 4
        fits = n_totals * max(width, 16) <= 16 * _CACHED_TOTALS and 4 * size <= length
        return DIRECT if fits and width <= widest else GROUPED
    # The target of a merge needs room in the cache too, unless many terms pay for the misses.
    room = _CACHED_TOTALS * (0.75 if merge and length < 3 * size else 1)
    if width == 1 and length > size:
        room = _CACHED_TOTALS * (2 if length >= 3 * size else 1.25)
    if n_totals <= _CACHED_TOTALS // 8 or (n_totals <= room and size <= 2 * length):
        return DIRECT
    if can_partition:
        return PARTITIONED
    return DIRECT if width == 1 and n_totals <= 4 * _CACHED_TOTALS else GROUPED
