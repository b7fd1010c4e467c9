"""Sum many arrays or sparse tensors."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsekit._accumulate.dense import DenseTotal, clean, sum_arrays
from sparsekit._accumulate.totals import RowsTotal
from sparsekit._core.arguments import (
    as_array,
    as_dtype,
    as_partial_shape,
    check_partial_shape,
    check_shape,
)
from sparsekit._core.dtypes import family, native, wide_dtype
from sparsekit._core.typing import DType, Shape
from sparsekit._engine.reducing import reduce
from sparsekit._engine.reductions import SUM
from sparsekit._segment.slices import IndexedSlices
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.tensor import SparseTensor

_MIN_PENDING_ENTRIES = 2**16
_MAX_COPIED_BYTES = 2**24  # larger inputs in awkward layouts are added one at a time


def _check_iterable(inputs: Any) -> None:
    if hasattr(inputs, "shape"):
        raise ValueError(
            "inputs is a single array; expected a list or other iterable of arrays. "
            "To sum along an axis, use its .sum()"
        )
    if not isinstance(inputs, Iterable):
        raise TypeError(f"inputs is a {type(inputs).__name__}; expected an iterable of arrays")


def _read(item: Any, number: int) -> Any:
    is_ready = type(item) is np.ndarray or isinstance(item, SparseTensor | IndexedSlices)
    return item if is_ready else as_array(item, f"inputs[{number}]")


def _read_alike(kind: type[Any], shape: Shape, dtype: DType, given: Any, number: int) -> Any:
    """Check that an input is like the first."""
    item = _read(given, number)
    if type(item) is not kind:
        raise TypeError(
            f"inputs[{number}] is a {type(item).__name__}; expected a {kind.__name__}, "
            "like the first"
        )
    if item.shape != shape:
        check_shape(item, shape, f"inputs[{number}]", "like the first")
    if native(item.dtype) != dtype:
        raise ValueError(
            f"inputs[{number}] has dtype {item.dtype}; expected {dtype}, like the first"
        )
    return item


def _merge_tensors(parts: list[SparseTensor], dtype: DType) -> SparseTensor:
    values = np.concatenate([part.values for part in parts])
    coords = map(np.concatenate, zip(*[part.coords for part in parts], strict=True))
    cells, groups = Pattern.of(coords, parts[0].shape, len(values)).by_used_cell()
    return SparseTensor._new(cells, reduce(SUM, values, groups, dtype))


def _sum_tensors(tensors: Iterable[SparseTensor], dtype: DType, streams: bool) -> SparseTensor:
    parts: list[SparseTensor] = []
    room = _MIN_PENDING_ENTRIES
    for tensor in tensors:
        # A tensor made with copy=False may be looking at a buffer that the generator reuses.
        parts.append(tensor.with_values(tensor.values) if streams else tensor)
        room -= tensor.nnz + 64
        if streams and room < 0:
            parts = [_merge_tensors(parts, wide_dtype(dtype))]
            room = max(_MIN_PENDING_ENTRIES, 2 * parts[0].nnz)
    return _merge_tensors(parts, dtype)


def accumulate_n(
    inputs: Iterable[Any],
    shape: Sequence[int | None] | None = None,
    tensor_dtype: DTypeLike | None = None,
) -> Any:
    """Return the elementwise sum of arrays of one shape and dtype, as a new array of that dtype.

    A list or tuple is summed in one pass. Any other iterable is consumed as it yields, in memory
    proportional to the result, and may reuse its buffer. A sum that does not fit an integer dtype
    of under 64 bits is an `OverflowError`. Bools combine by "or".

    Parameters
    ----------
    inputs : iterable of array_like, of SparseTensor, or of IndexedSlices
        At least one. Sparse inputs give a coalesced result of their kind.
    shape : tuple of int or None, optional
        The shape to insist on, with None for any length.
    tensor_dtype : dtype, optional
        The dtype to insist on; another one is a `TypeError`.

    Returns
    -------
    ndarray, SparseTensor or IndexedSlices

    Examples
    --------
    >>> sk.accumulate_n(np.full(2, i) for i in range(5))
    array([10, 10])
    """
    is_listed = isinstance(inputs, (list, tuple))
    out = sum_arrays(inputs) if is_listed else None  # type: ignore[arg-type]
    if out is not None and shape is None and tensor_dtype is None:
        return out
    if not is_listed:
        _check_iterable(inputs)
    iterator = iter(inputs)
    for given in iterator:
        first = _read(given, 0)
        break
    else:
        raise ValueError("inputs is empty; expected at least one array")
    dtype = native(first.dtype)
    family(dtype, "inputs[0]")
    if shape is not None:
        check_partial_shape(first.shape, as_partial_shape(shape, "shape"), "inputs[0]")
    if tensor_dtype is not None and native(as_dtype(tensor_dtype, "tensor_dtype")) != dtype:
        raise TypeError(
            f"inputs[0] has dtype {dtype}; expected {np.dtype(tensor_dtype)}, the tensor_dtype"
        )

    listed = (first, *iterator) if is_listed and type(first) is np.ndarray else ()
    if out is not None:
        return out
    read = functools.partial(_read_alike, type(first), first.shape, dtype)
    rest = listed[1:] or iterator
    if isinstance(first, SparseTensor):
        others = (read(item, number) for number, item in enumerate(rest, 1))
        return _sum_tensors(itertools.chain([first], others), dtype, streams=not is_listed)
    if listed and len(listed) * first.nbytes <= _MAX_COPIED_BYTES:
        checked = [read(item, number) for number, item in enumerate(listed)]
        return sum_arrays([clean(item, dtype) for item in checked])
    total: Any = (RowsTotal if isinstance(first, IndexedSlices) else DenseTotal)(first.shape, dtype)
    total.add(first)
    del first, given
    for given in rest:
        total.add(read(given, total.count))
        del given  # so that the next one can have its memory
    return total.result()
