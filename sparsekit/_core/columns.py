"""Read a tuple of arrays as one column of coordinates per axis, as `np.nonzero` gives them."""

from typing import Any

import numpy as np

from sparsekit._core.arguments import as_indices
from sparsekit._core.typing import Array


def _is_array(item: Any) -> bool:
    return type(item) is np.ndarray or (hasattr(item, "__array__") and not np.isscalar(item))


def read_columns(indices: Any, name: str = "indices") -> tuple[Array, ...] | None:
    """Return integer columns broadcast to one shape, or None if `indices` has a row per entry.

    Nothing is copied or stacked, so each column keeps its dtype. An integer among arrays counts
    as a column. Arrays, lists, and tuples of tuples or of integers are not columns.
    """
    if not isinstance(indices, tuple):
        return None
    has_arrays = any(map(_is_array, indices))
    ambiguous = (list, range, tuple) if has_arrays else (list, range)
    for item in indices:
        if isinstance(item, ambiguous):
            raise TypeError(
                f"{name} is a tuple that holds a {type(item).__name__}, which could be an axis or "
                f"an entry; pass tuple(map(np.array, {name})) for one column per axis, "
                f"or list({name}) for one row per entry"
            )
    if not has_arrays:
        return None
    columns = [as_indices(item, f"{name}[{axis}]") for axis, item in enumerate(indices)]
    shapes = [column.shape for column in columns]
    if shapes.count(shapes[0]) == len(shapes):
        return tuple(columns)
    try:
        return tuple(np.broadcast_arrays(*columns))
    except ValueError:
        raise ValueError(
            f"{name} has columns of shapes {', '.join(map(str, shapes))}; "
            "expected ones that broadcast together"
        ) from None
