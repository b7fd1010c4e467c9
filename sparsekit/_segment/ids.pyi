from typing import Any

from sparsekit._core.typing import Shape
from sparsekit._engine.groups import Groups

class CheckedIds:
    _groups: Groups
    _shape: Shape

def keep(groups: Groups) -> Groups: ...
def read_ids(
    segment_ids: Any, num_segments: Any, mode: Any, name: str = "segment_ids"
) -> tuple[Groups, Shape]: ...
def covered_axis(shape: Shape, ids_shape: Shape, axis: Any) -> int: ...
