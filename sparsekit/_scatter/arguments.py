"""Read the indices and updates of a scatter."""

import math
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_array, as_indices, drops
from sparsekit._core.dtypes import FLOAT64, INTEGER, family, is_number, is_truncated
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._kernels.access.index import Index


def unshared(array: Array, target: Array) -> Array:
    """Return `array`, or a copy of it if writing to `target` could change it."""
    are_separate = array.flags.owndata and target.flags.owndata and array is not target
    return array if are_separate or not np.may_share_memory(array, target) else array.copy()


def coordinate_index(indices: Array, shape: Shape, drop: bool, name: str) -> Index:
    """Return an index into the leading axes of `shape`, from `indices` of shape (..., depth)."""
    depth = indices.shape[-1]
    if depth > len(shape):
        raise ValueError(
            f"indices has shape {indices.shape}, so {depth} coordinates per index; "
            f"expected at most {len(shape)}, for {name} of shape {shape}"
        )
    limits = shape[:depth]
    flat = indices if indices.ndim == 2 else indices.reshape(math.prod(indices.shape[:-1]), depth)
    return Index(flat, limits, drop, ("indices", indices, limits, True))


def read_coordinates(
    indices: Any, shape: Shape, mode: Any, updates: Array, target: Array | None = None
) -> tuple[Index, Shape]:
    """Return the index of a scatter into `shape`, and the shape of its batch of indices."""
    array = as_indices(indices, "indices")
    if array.shape == (0,):  # `[]` has no depth of its own
        array = array.reshape(0, max(0, len(shape) - max(updates.ndim - 1, 0)))
    elif array.ndim < 2:
        raise ValueError(
            f"indices has shape {array.shape}; expected (..., depth) with at least two axes. "
            "For positions along the first axis, pass indices[:, None]"
        )
    if target is not None:
        array = unshared(array, target)
    return coordinate_index(array, shape, drops(mode), "a target"), array.shape[:-1]


def as_update_rows(updates: Array, batch_shape: Shape, slice_shape: Shape) -> Array:
    """Return `updates` as a table with a row per index."""
    shape = batch_shape + slice_shape
    if updates.shape != shape:
        if updates.shape == (0,) and 0 in batch_shape:
            updates = updates.reshape(shape)
        elif updates.ndim and (
            updates.ndim != len(shape)
            or any(m not in (1, n) for m, n in zip(updates.shape, shape, strict=True))
        ):
            raise ValueError(
                f"updates has shape {updates.shape}; expected {shape}, which is indices.shape[:-1] "
                "+ the shape of a slice, or that with axes of length 1, or a scalar"
            )
        updates = np.broadcast_to(updates, shape)
    if len(batch_shape) == 1 and len(slice_shape) <= 1:
        return updates
    return updates.reshape(math.prod(batch_shape), math.prod(slice_shape))


def cast_updates(updates: Any, dtype: DType, is_copied: bool) -> Array:
    """Return `updates` fit for a target of `dtype`.

    Floats that are to be combined stay as they are, so that the result is rounded only once.
    """
    array = as_array(updates, "updates")
    if array.dtype == dtype:
        return array
    if not hasattr(updates, "dtype"):
        array = _read_python_values(updates, array, dtype)
    are_numbers = is_number(dtype) and is_number(array.dtype)
    if not is_copied:
        family(array.dtype, "updates")
    if not (
        family(array.dtype) <= family(dtype)
        if are_numbers
        else np.can_cast(array.dtype, dtype, "same_kind")
    ):
        raise TypeError(
            f"updates has dtype {array.dtype}; expected one that casts to the target's {dtype} "
            "by the 'same_kind' rule"
        )
    if are_numbers and family(dtype) == INTEGER:
        _check_range(array, dtype)
    elif not is_copied:
        return array
    cast = array.astype(dtype)
    if is_truncated(array, cast):
        raise ValueError(f"updates has a string that is too long for the target's dtype {dtype}")
    return cast


def _read_python_values(updates: Any, guess: Array, dtype: DType) -> Array:
    """Correct NumPy's `guess` at Python values where it misreads them for a target of `dtype`."""
    if guess.size == 0:
        return guess.astype(dtype)
    if dtype.kind == "O":  # the guess makes numbers into strings if there is one among them
        return np.asarray(updates, object)
    # Integers that no one 64-bit dtype holds are guessed to be floats or objects.
    is_integer_target = dtype.kind in "iu"
    if is_number(dtype) and guess.dtype.kind in ("fO" if is_integer_target else "O"):
        items = np.asarray(updates, object)
        if all(isinstance(item, int) for item in items.flat):
            if is_integer_target:
                _check_range(items, dtype)
            return items.astype(dtype if is_integer_target else FLOAT64)
    return guess


def _check_range(updates: Array, dtype: DType) -> None:
    if updates.size and not np.can_cast(updates.dtype, dtype):
        limits = np.iinfo(dtype)
        for value in (int(updates.min()), int(updates.max())):
            if not limits.min <= value <= limits.max:
                raise OverflowError(
                    f"updates holds {value}; expected values in [{limits.min}, {limits.max}], "
                    f"the range of the target's dtype {dtype}"
                )
