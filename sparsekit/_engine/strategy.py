"""Choose how to reduce. The choice never depends on the number of threads, so neither do bits."""

from sparsekit._core.typing import Array
from sparsekit._engine.groups import Groups

DIRECT = "direct"  # add each term to its segment's totals, which are in the cache
PARTITIONED = "partitioned"  # first split the terms into buckets whose totals fit the cache
GROUPED = "grouped"  # gather each segment's terms, and reduce them in registers
RELABELLED = "relabelled"  # first number the few segments that occur, then choose again

_SMALL = 2048  # items for which nothing but the fixed cost matters
_NARROW = 4  # columns that are cheaper to move than to fetch at random
_L2_TOTALS = 2**17
_L3_TOTALS = 2**20


def choose(data: Array, groups: Groups, is_plain: bool, merge: bool) -> str:
    """Choose for the table `data`. `is_plain` says that its rows are the terms, unchanged."""
    length, size = groups.length, groups.size
    width = data.shape[-1] if data.ndim > 1 else 1
    is_narrow = width <= _NARROW
    if merge and size > 4 * length + 256 and not (is_narrow and 2**13 < length > size >> 12):
        return RELABELLED
    if not groups.has_index:
        return GROUPED
    n_totals = size * width
    if length * width <= _SMALL and n_totals <= _SMALL:
        return DIRECT
    if not (merge and size > 4 * length) and groups.is_sorted():
        return GROUPED
    if not is_narrow:
        return DIRECT if n_totals <= _L2_TOTALS and 8 * size <= length else GROUPED
    if n_totals <= _L2_TOTALS or (n_totals <= _L3_TOTALS and size <= length):
        return DIRECT
    return PARTITIONED if is_plain and data.ndim < 3 else DIRECT
