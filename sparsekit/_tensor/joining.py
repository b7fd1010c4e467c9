"""Join tensors, and split one."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_axis, as_integer, as_shape, check_shape
from sparsekit._core.dtypes import index_dtype, is_number, promote
from sparsekit._core.typing import DType
from sparsekit._engine import moving
from sparsekit._engine.groups import Groups
from sparsekit._tensor.order import reorder
from sparsekit._tensor.pattern import Pattern, make_axis, replace_axes
from sparsekit._tensor.scipy_interop import as_tensor, detached, is_sparse
from sparsekit._tensor.selection import slice_axis
from sparsekit._tensor.shaping import expand_dims, transpose
from sparsekit._tensor.storage import Tensor
from sparsekit._tensor.values import astype

_MAX_SCANS = 16  # with more parts than this, sorting once beats a pass for each


def _read_tensors(tensors: Iterable[Any]) -> list[Any]:
    if is_sparse(tensors) or not isinstance(tensors, Iterable):
        raise TypeError(f"tensors is a {type(tensors).__name__}; expected a list of SparseTensors")
    parts = list(tensors)
    if not parts:
        raise ValueError("tensors is empty; expected at least one SparseTensor")
    return [as_tensor(part, f"tensors[{number}]") for number, part in enumerate(parts)]


def _promoted(tensor: Tensor, dtype: DType) -> Tensor:
    """Cast to a wider dtype, merging repeats only where they would add up otherwise in it."""
    if tensor.dtype == dtype:
        return tensor
    if tensor.dtype == bool or is_number(tensor.dtype) != is_number(dtype):
        return astype(tensor, dtype)
    return tensor._new(tensor._pattern, tensor._values.astype(dtype))


def _joined_axis(patterns: list[Pattern], axis: int, starts: list[int]) -> Groups:
    """Number the parts' indices on from `starts`. If all are compressed, so is the result."""
    firsts = [0, *itertools.accumulate(p.nnz for p in patterns)]
    if all(p.major == axis for p in patterns):
        ends = [p.axes[axis].layout()[0][1:] + firsts[at] for at, p in enumerate(patterns)]
        return Groups.from_offsets(np.concatenate([np.zeros(1, np.intp), *ends]))
    column = moving.concatenate([p.column(axis) for p in patterns], index_dtype(starts[-1]))
    for at in range(1, len(patterns)):
        column[firsts[at] : firsts[at + 1]] += starts[at]
    return make_axis(column, starts[-1])


def concat(tensors: Iterable[Tensor], axis: int = 0) -> Tensor:
    """Join tensors along an existing axis. The entries come tensor by tensor, in their order.

    Parameters
    ----------
    tensors : sequence of SparseTensor
        Of equal shapes except along `axis`. Dtypes promote as in NumPy.
    axis : int
        The axis that grows.

    Returns
    -------
    SparseTensor

    Examples
    --------
    >>> sk.concat([sk.eye(2, dtype=int), sk.eye(2, dtype=int)], axis=1).to_dense()
    array([[1, 0, 1, 0],
           [0, 1, 0, 1]])
    """
    parts: list[Tensor] = _read_tensors(tensors)
    first = parts[0]
    axis = as_axis(axis, first.ndim)
    for number, part in enumerate(parts):
        length = part.shape[axis] if part.ndim == first.ndim else first.shape[axis]
        expected = replace_axes(first.shape, axis, 1, length)
        check_shape(part, expected, f"tensors[{number}]", "like the first except along axis")
    try:
        dtype = functools.reduce(promote, [part.dtype for part in parts])
    except TypeError:
        dtypes = ", ".join(dict.fromkeys([str(part.dtype) for part in parts]))
        raise TypeError(f"tensors has the dtypes {dtypes}; expected ones that promote") from None
    parts = [_promoted(part, dtype) for part in parts]
    starts = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    shape = as_shape(replace_axes(first.shape, axis, 1, starts[-1]), "the joined shape")

    patterns = [part._pattern for part in parts]
    columns = [p.columns_besides(axis) for p in patterns]
    axes = [
        make_axis(moving.concatenate(pieces, index_dtype(length)), length)
        for length, *pieces in zip(shape[:axis] + shape[axis + 1 :], *columns, strict=True)
    ]
    axes.insert(axis, _joined_axis(patterns, axis, starts))
    are_sorted = all(p.is_sorted() for p in patterns)
    is_distinct = all(p.is_distinct for p in patterns) or None
    sorted_by = range(len(shape) * (are_sorted and not axis))
    pattern = Pattern(axes, axes[axis].length, sorted_by, is_distinct)
    if are_sorted:
        pattern.n_unsorted = axis
    return first._new(pattern, moving.concatenate([part._values for part in parts], dtype))


def stack(tensors: Iterable[Tensor], axis: int = 0) -> Tensor:
    """Join tensors along a new axis.

    Parameters
    ----------
    tensors : sequence of SparseTensor
        Of one shape. Dtypes promote as in NumPy.
    axis : int
        The position of the new axis.

    Returns
    -------
    SparseTensor

    Examples
    --------
    >>> sk.stack([sk.eye(2), sk.eye(2), sk.eye(2)]).shape
    (3, 2, 2)
    """
    parts: list[Tensor] = _read_tensors(tensors)
    axis = as_axis(axis, parts[0].ndim + 1)
    for number, part in enumerate(parts):
        check_shape(part, parts[0].shape, f"tensors[{number}]", "like the first")
    return concat([expand_dims(part, axis) for part in parts], axis)


def _cuts(sections: Any, length: int) -> list[int]:
    if np.ndim(sections):
        return [0, *[as_integer(cut, "sections") for cut in sections], length]
    n_parts = as_integer(sections, "sections")
    if n_parts < 1:
        raise ValueError(f"sections is {n_parts}; expected at least 1")
    size, n_longer = divmod(length, n_parts)
    return [part * size + min(part, n_longer) for part in range(n_parts + 1)]


def split(st: Tensor, sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Split a tensor along an axis, as `numpy.array_split` does.

    Parameters
    ----------
    st : SparseTensor
        The tensor.
    sections : int or sequence of int
        The number of nearly equal parts, or the indices at which to cut.
    axis : int
        The axis to cut.

    Returns
    -------
    list of SparseTensor

    Examples
    --------
    >>> [part.shape for part in sk.split(sk.eye(5), 2)]
    [(3, 5), (2, 5)]
    """
    tensor: Any = as_tensor(st, "st")
    axis = as_axis(axis, tensor.ndim)
    cuts = _cuts(sections, tensor.shape[axis])
    if len(cuts) > _MAX_SCANS and tensor._pattern.offsets(axis) is None:
        axes = [axis, *[a for a in range(tensor.ndim) if a != axis]]
        tensor = transpose(reorder(transpose(tensor, axes)), np.argsort(axes).tolist())
    whole = range(tensor.shape[axis])
    return [
        detached(slice_axis(tensor, axis, whole[start:stop]), st)
        for start, stop in itertools.pairwise(cuts)
    ]
