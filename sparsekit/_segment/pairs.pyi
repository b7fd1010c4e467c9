from typing import Any, NamedTuple

from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine.groups import Groups
from sparsekit._engine.reductions import Reduction

class Pairs(NamedTuple):
    rows: Groups
    groups: Groups
    weights: Array | None
    kept: Array | None = None

def as_rows(value: Any, name: str) -> Array: ...
def read_pairs(
    table_shape: Shape, indices: Any, segment_ids: Any, num_segments: Any, weights: Any, mode: Any
) -> Pairs: ...
def pairs_dtype(reduction: Reduction, data: Array, weights: Array | None, name: str) -> DType: ...
def in_range(
    reduction: Reduction, pairs: Pairs, dtype: DType
) -> tuple[Pairs, DType, Array | None]: ...
def divisors(reduction: Reduction, pairs: Pairs) -> Array: ...
def reduce_pairs(reduction: Reduction, data: Array, pairs: Pairs, name: str = "data") -> Array: ...
def reciprocal(values: Array) -> Array: ...
def divided(reduction: Reduction, grad: Array, pairs: Pairs, dtype: DType) -> Array: ...
def send_back(
    grad: Array, pairs: Pairs, shape: Shape, dtype: DType, sparse: bool = False
) -> Any: ...
def reduce_bags(
    reduction: Reduction,
    data: Any,
    indices: Any,
    segment_ids: Any,
    num_segments: Any,
    weights: Any,
    fill_value: Any,
    mode: Any,
) -> Array: ...
