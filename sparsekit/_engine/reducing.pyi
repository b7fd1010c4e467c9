from typing import Any

from sparsekit._core.typing import Array, DType
from sparsekit._engine.groups import Groups
from sparsekit._engine.reductions import Reduction
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.reduce.summary import Summary

def reduce_into(
    out: Array,
    reduction: Reduction,
    data: Array,
    groups: Groups,
    rows: Index | None = None,
    weights: Array | None = None,
    *,
    divisors: Array | None = None,
    transform: str | None = None,
    references: Array | None = None,
    merge: bool = False,
) -> None: ...
def reduce(
    reduction: Reduction, data: Array, groups: Groups, dtype: DType, *args: Any, **options: Any
) -> Array: ...
def count(groups: Groups) -> Array: ...
def run_summary(
    summary: Summary,
    out: Array,
    data: Array,
    groups: Groups,
    weights: Array | None,
) -> None: ...
