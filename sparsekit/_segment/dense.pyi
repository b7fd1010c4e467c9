from typing import Any

from sparsekit._core.typing import Array, Shape
from sparsekit._engine.groups import Groups
from sparsekit._engine.reductions import Reduction

def arrange(
    data: Any, segment_ids: Any, num_segments: Any, axis: Any, mode: Any
) -> tuple[Array, Groups, Shape, Shape, int]: ...
def fill_empty(table: Array, groups: Groups, fill_value: Any) -> Array: ...
def read_weights(weights: Any, shape: Shape, ids_shape: Shape, axis: int) -> Array: ...
def reduce_by_segment(
    reduction: Reduction,
    data: Any,
    segment_ids: Any,
    num_segments: Any,
    axis: Any,
    skipna: Any,
    fill_value: Any,
    mode: Any,
    dtype: Any = ...,
    weights: Any = ...,
    ddof: float = ...,
) -> Any: ...
