"""What the segment operations on dense data share: their arguments, and their empty segments."""

from typing import Any

import numpy as np

from sparsekit._core.arguments import as_array, as_axis
from sparsekit._core.docstrings import with_paragraphs
from sparsekit._core.dtypes import fit_scalar
from sparsekit._core.typing import Array, Shape
from sparsekit._engine import layout
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count
from sparsekit._segment.ids import read_ids

documented = with_paragraphs(
    arguments="""
data : array_like
    The values.
segment_ids : array_like of int, or Segments
    The segment of each slice of `data` along `axis`, in any order. n-D ids cover that many axes
    from `axis` on.
num_segments : int, optional
    By default the largest id + 1, or 0 without ids.
axis : int
    The first axis that the ids cover.
""",
    fill_value="""
fill_value : scalar, optional
    The result for empty segments, and only for those. It must fit the result's dtype.
""",
    dtype="""
dtype : dtype, optional
    The result's dtype. An integer result that does not fit is an `OverflowError`, unless the
    dtype has 64 bits.
""",
    ddof="""
ddof : float
    The divisor is the count minus `ddof`. The result is NaN unless that is positive.
""",
    mode="""
mode : {"raise", "drop"}
    Whether an id out of range, which includes any negative id, is an `IndexError` or is skipped.
""",
    reduced="""
ndarray
    The shape of `data`, with the covered axes replaced by one of length `num_segments`.
""",
)


def covered_axis(shape: Shape, ids_shape: Shape, axis: Any) -> int:
    """Return `axis` counted from 0, once the ids are known to fit the data there."""
    if not shape:
        raise ValueError("data is a scalar; expected an array with a row for each segment id")
    axis = as_axis(axis, len(shape))
    if shape[axis : axis + len(ids_shape)] != ids_shape:
        raise ValueError(
            f"segment_ids has shape {ids_shape}; expected {shape[axis : axis + len(ids_shape)]}, "
            f"to match data of shape {shape} from axis {axis} on"
        )
    return axis


def arrange(
    data: Any, segment_ids: Any, num_segments: Any, axis: Any, mode: Any
) -> tuple[Array, Groups, Shape, Shape, int]:
    """Return the data as a table, its groups, its shape, a reduction's shape, and the axis."""
    array = data if type(data) is np.ndarray else as_array(data, "data")
    groups, ids_shape = read_ids(segment_ids, num_segments, mode)
    shape = array.shape
    if type(axis) is not int or axis or shape != ids_shape:
        axis = covered_axis(shape, ids_shape, axis)
    elif len(shape) == 1:
        return array, groups, shape, (groups.size,), 0
    reduced_shape = (*shape[:axis], groups.size, *shape[axis + len(ids_shape) :])
    return layout.as_table(array, axis, len(ids_shape)), groups, shape, reduced_shape, axis


def fill_empty(table: Array, groups: Groups, fill_value: Any) -> Array:
    """Write `fill_value`, if there is one, to the rows of empty segments."""
    if fill_value is not None:
        fill = fit_scalar(fill_value, table.dtype, "fill_value")
        layout.rows_first(table)[count(groups) == 0] = fill
    return table
