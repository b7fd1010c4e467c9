from typing import Any

from sparsekit._core.typing import Array, Shape
from sparsekit._engine.groups import Groups

def covered_axis(shape: Shape, ids_shape: Shape, axis: Any) -> int: ...
def arrange(
    data: Any, segment_ids: Any, num_segments: Any, axis: Any, mode: Any
) -> tuple[Array, Groups, Shape, Shape, int]: ...
def fill_empty(table: Array, groups: Groups, fill_value: Any) -> Array: ...
