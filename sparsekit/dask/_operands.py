"""Read the arguments of a lazy call, and cut them all into the same chunks."""

import math
import mmap
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.base import is_dask_collection

from sparsekit._core.arguments import as_array
from sparsekit._core.typing import Array, Shape
from sparsekit._tensor.scipy_interop import is_sparse

Chunks = tuple[Shape, ...]


class Operand(NamedTuple):
    """An array, lazy or not, and the axes of the data that its leading axes stand for.

    Along those it has the data's length, or broadcasts from length 1. Its other axes are not cut.
    """

    array: Any
    axes: Sequence[int]


def read(value: Any, name: str, convert: Callable[[Any, str], Any] = as_array) -> Any:
    """Return a Dask array of known shape, or `convert` what is not lazy."""
    if not is_dask_collection(value):
        return convert(value, name)
    array = value if isinstance(value, da.Array) else da.asarray(value)
    if any(map(math.isnan, array.shape)):
        raise ValueError(
            f"{name} has shape {array.shape}; expected known lengths. Use .compute_chunk_sizes()"
        )
    return array


def stand_in(array: Any) -> Array:
    """Return zeros like `array` that take no memory, for the checks of shapes and dtypes."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def has_sparse_blocks(array: Any) -> bool:
    return is_sparse(array._meta if isinstance(array, da.Array) else array)


def common_chunks(shape: Shape, operands: Sequence[Operand]) -> Chunks:
    """Cut each axis as the first lazy operand does. The data leads, being the dearest to move."""
    data = operands[0].array
    chunks: list[Any] = [-1 if 0 in shape or is_sparse(data) else "auto"] * len(shape)
    for array, axes in reversed(operands):
        if isinstance(array, da.Array):
            for axis, cuts in zip(axes, array.chunks, strict=False):
                if sum(cuts) == shape[axis]:
                    chunks[axis] = cuts
    return normalize_chunks(tuple(chunks), shape, dtype=f"V{max(data.dtype.itemsize, 8)}")


def cut(operand: Operand, common: Chunks) -> da.Array:
    array, axes = operand
    chunks: list[Shape] = [(length,) for length in array.shape]
    for own, axis in enumerate(axes):
        if array.shape[own] == sum(common[axis]):
            chunks[own] = common[axis]
    if isinstance(array, da.Array):
        if array.chunks == tuple(chunks):
            return array
        if not array.size:  # Dask does not rechunk what has no items
            return da.zeros(array.shape, dtype=array.dtype, chunks=tuple(chunks))
        return array.rechunk(tuple(chunks))
    if isinstance(array, np.ndarray) and not _may_exceed_memory(array):
        return da.from_array(array, tuple(chunks))
    meta = array[(slice(0),) * array.ndim]
    return da.from_array(_Uncopied(array), tuple(chunks), asarray=False, meta=meta)


def _may_exceed_memory(array: Array) -> bool:
    """Tell whether an array is broadcast, or mapped from a file."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap) or (0 in array.strides and array.size > 1)


class _Uncopied:
    """Offers only slices of an array, which `da.from_array` would copy and hash whole."""

    def __init__(self, array: Any) -> None:
        self._array, self._token = array, uuid.uuid4().hex
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype

    def __getitem__(self, slices: Any) -> Any:
        return self._array[slices]

    def __dask_tokenize__(self) -> str:
        return self._token
