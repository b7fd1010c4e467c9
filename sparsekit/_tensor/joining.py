"""Join tensors, and split one."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_axis, as_integer, as_shape, check_shape
from sparsekit._core.dtypes import index_dtype, is_number, promote
from sparsekit._core.typing import DType
from sparsekit._engine import moving
from sparsekit._tensor.indexing import slice_axis
from sparsekit._tensor.order import reorder
from sparsekit._tensor.pattern import Pattern, replace_axes
from sparsekit._tensor.shaping import expand_dims, transpose
from sparsekit._tensor.storage import Storage, Tensor, check_tensor
from sparsekit._tensor.values import astype

_MAX_SCANS = 16  # with more parts than this, sorting once beats a pass for each


def _read_tensors(tensors: Iterable[Tensor]) -> list[Tensor]:
    if isinstance(tensors, Storage) or not isinstance(tensors, Iterable):
        raise TypeError(f"tensors is a {type(tensors).__name__}; expected a list of SparseTensors")
    parts = list(tensors)
    if not parts:
        raise ValueError("tensors is empty; expected at least one SparseTensor")
    for number, part in enumerate(parts):
        check_tensor(part, f"tensors[{number}]")
    return parts


def _promoted(tensor: Tensor, dtype: DType) -> Tensor:
    """Cast to a wider dtype, merging repeats only where they would add up otherwise in it."""
    if tensor.dtype == dtype:
        return tensor
    if tensor.dtype == bool or is_number(tensor.dtype) != is_number(dtype):
        return astype(tensor, dtype)
    return tensor._new(tensor._pattern, tensor._values.astype(dtype))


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
    parts = _read_tensors(tensors)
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
    coords = [
        moving.concatenate(columns, index_dtype(length))
        for length, *columns in zip(shape, *[p.coords for p in patterns], strict=True)
    ]
    nnz = 0
    for start, part in zip(starts, parts, strict=False):
        if start:
            coords[axis][nnz : nnz + part.nnz] += start
        nnz += part.nnz
    are_sorted = all(p.is_sorted() for p in patterns)
    is_distinct = all(p.is_distinct for p in patterns) or None
    pattern = Pattern.of(
        coords, shape, nnz, range(len(shape) * (are_sorted and not axis)), is_distinct
    )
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
    parts = _read_tensors(tensors)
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
    check_tensor(st, "st")
    axis = as_axis(axis, st.ndim)
    cuts = _cuts(sections, st.shape[axis])
    if len(cuts) > _MAX_SCANS and not st._pattern.is_sorted_along(axis):
        axes = [axis, *[a for a in range(st.ndim) if a != axis]]
        st = transpose(reorder(transpose(st, axes)), np.argsort(axes).tolist())
    whole = range(st.shape[axis])
    return [slice_axis(st, axis, whole[start:stop]) for start, stop in itertools.pairwise(cuts)]
