from typing import Any

from sparsekit._core.typing import Array, DType
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index

def reduce_into(
    out: Array,
    reduction: Any,
    data: Array,
    groups: Groups,
    rows: Index | None = None,
    weights: Array | None = None,
    *,
    divisors: Array | None = None,
    transform: str | None = None,
    references: Array | None = None,
    counts: Array | None = None,
    merge: bool = False,
) -> None: ...
def reduce(
    reduction: Any, data: Array, groups: Groups, dtype: DType, *args: Any, **options: Any
) -> Array: ...
def ones(shape: tuple[int, ...], dtype: DType) -> Array: ...
def count(groups: Groups) -> Array: ...
