"""Read a tensor's values at given coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit._core.typing import Array
from sparsekit._engine import moving
from sparsekit._kernels.sparse.union import Union
from sparsekit._tensor.conversion import checked_columns
from sparsekit._tensor.order import coalesce
from sparsekit._tensor.pattern import Pattern, joint_ordering
from sparsekit._tensor.storage import Storage


def look_up(
    tensor: Storage, columns: Sequence[Array], length: int, drop: bool, origin: tuple[Any, ...]
) -> Array:
    """Return the value at each of `length` coordinates, by sorting them and merging."""
    coords = checked_columns(columns, tensor.shape, origin, drop)
    if drop and coords:
        kept = np.logical_and.reduce([column >= 0 for column in coords])
        out = np.zeros(length, tensor.dtype)
        coords = moving.compress(kept, coords)
        out[kept] = look_up(tensor, coords, len(coords[0]), False, origin)
        return out
    tensor = coalesce(tensor)
    cells, groups = Pattern.of(coords, tensor.shape, length).by_used_cell()
    is_wanted, is_stored = Union(*joint_ordering(tensor._pattern, cells)).shared()
    found = np.zeros(cells.nnz, tensor.dtype)
    found[is_stored] = moving.compress(is_wanted, [tensor._values])[0]
    return moving.take(found, groups.index)
