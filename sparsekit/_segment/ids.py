"""Read segment ids."""

from typing import Any

from sparsekit._core.arguments import MAX_LENGTH, as_indices, as_length, drops
from sparsekit._core.typing import Shape
from sparsekit._engine import indexes
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.order import keys


class CheckedIds:
    """The base of `Segments`: private groups, and the shape of their ids."""

    __slots__ = ("_groups", "_shape")

    _groups: Groups
    _shape: Shape


def keep(groups: Groups) -> Groups:
    """Return groups that hold a checked copy of their ids."""
    if groups.is_kept:
        return groups
    ids = indexes.flatten(groups.index)
    has_dropped = groups.drops and bool(ids.min(initial=0) < 0)
    return Groups(Index(ids, (groups.size,), has_dropped), is_kept=True)


def read_ids(
    segment_ids: Any, num_segments: Any, mode: Any, name: str = "segment_ids"
) -> tuple[Groups, Shape]:
    """Return the groups that the usual three arguments describe, and the shape of the ids."""
    drop = drops(mode)
    size = None if num_segments is None else as_length(num_segments, "num_segments")
    if isinstance(segment_ids, CheckedIds):
        if size not in (None, segment_ids._groups.size):
            raise ValueError(
                f"{name} is a Segments whose num_segments is {segment_ids._groups.size}; "
                f"expected {size}"
            )
        return segment_ids._groups, segment_ids._shape
    ids = as_indices(segment_ids, name)
    if ids.ndim == 0:
        raise ValueError(f"{name} is the scalar {ids}; expected an array with an id per row")
    if size is None:
        size = min(keys.largest(ids.reshape(-1)) + 1, MAX_LENGTH)
    return Groups(indexes.id_index(ids, size, name, drop)), ids.shape
