"""Reduce a tensor over axes, or over segments of an axis."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from sparsekit._core.arguments import as_axes
from sparsekit._core.docstrings import with_paragraphs
from sparsekit._core.dtypes import INT64, result_dtype, wide_dtype
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType
from sparsekit._engine import indexes, moving, statistics
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count, reduce, reduce_into
from sparsekit._tensor.conversion import is_nonzero
from sparsekit._tensor.masking import retain
from sparsekit._tensor.order import without_repeats
from sparsekit._tensor.pattern import Pattern, make_axis, replace_axes
from sparsekit._tensor.shaping import reshape
from sparsekit._tensor.storage import Storage, Tensor

Axes: TypeAlias = int | Sequence[int] | None

documented = with_paragraphs(
    arguments="""
axis : int or tuple of int, optional
    By default all axes.
keepdims : bool
    Keep the reduced axes, with length 1.
sparse : bool
    Return a canonical `SparseTensor`, at a cost that follows `nnz`, instead of a dense result.
""",
    explicit="""
explicit : bool
    Use the stored entries only. Where there are none, the result is 0.
""",
)


def summable(tensor: Tensor) -> Tensor:
    """Return a tensor whose entries can be added one by one. Repeated bools mean "or"."""
    return without_repeats(tensor) if tensor.dtype == bool else tensor


def _divided_sums(values: Array, groups: Groups, divisors: Any, dtype: DType) -> Array:
    sums = reduce("sum", values, groups, wide_dtype(dtype))
    with np.errstate(all="ignore"):
        sums /= divisors
    return statistics.rounded(sums, dtype)


def _fill(out: Array, name: str, values: Array, groups: Groups, n_cells: int | None) -> None:
    """Reduce into the flat `out`, over `n_cells` cells each, or over the entries alone."""
    if name == "mean" and n_cells is not None:
        excess = (n_cells >> 1000).bit_length()  # there may be more cells than a float can count
        out[...] = _divided_sums(values, groups, float(n_cells >> excess), out.dtype)
        if excess:
            out *= 2.0**-excess
        return
    reduce_into(out, name, values, groups)
    if name in ("min", "max"):
        counts = count(groups)
        if n_cells is None:
            np.putmask(out, counts == 0, out.dtype.type(0))
        else:
            beaten_by_zero = out > 0 if name == "min" else out < 0
            np.putmask(out, beaten_by_zero & (counts < n_cells), out.dtype.type(0))


def _reduce(
    tensor: Storage, name: str, axis: Axes, keepdims: bool, sparse: bool, explicit: bool = False
) -> Any:
    axes = range(tensor.ndim) if axis is None else as_axes(axis, tensor.ndim)
    n_cells = None if explicit else math.prod([tensor.shape[a] for a in axes])
    if n_cells == 0 and name in ("min", "max"):
        raise ValueError(
            f"the {name} over an axis of length 0 does not exist, in shape {tensor.shape}"
        )
    if n_cells == 0 and name == "mean" and sparse:
        raise ValueError(
            f"the mean over an axis of length 0 is NaN in every cell, in shape {tensor.shape}; "
            "use sparse=False, or explicit=True for zeros"
        )
    is_linear = name in ("sum", "mean") and not explicit
    dtype = INT64 if name == "count" else result_dtype(name, tensor.dtype, None, "values")
    tensor = summable(tensor) if is_linear else without_repeats(tensor)
    values = tensor._values
    if name == "count":
        name, values = "sum", is_nonzero(values)

    rest = tensor._pattern.project([a for a in range(tensor.ndim) if a not in axes])
    shape = rest.shape
    if keepdims:
        shape = tuple([1 if a in axes else n for a, n in enumerate(tensor.shape)])
    if sparse:
        cells, groups = rest.by_used_cell()
        out = np.empty(cells.nnz, dtype)
        _fill(out, name, values, groups, n_cells)
        return reshape(tensor._new(cells, out), shape) if keepdims else tensor._new(cells, out)
    out = allocate(shape, dtype)
    groups = rest.by_cell() if rest.shape else Groups.from_offsets(np.array([0, tensor.nnz]))
    _fill(out.reshape(-1), name, values, groups, n_cells)
    return out[()]


@documented
def sum(self: Storage, axis: Axes = None, *, keepdims: bool = False, sparse: bool = False) -> Any:
    """Sum over axes. Integers and bools sum exactly, to int64 or uint64.

    Parameters
    ----------
    {arguments}

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[1, 0, 2], [0, 0, 0]]).sum(axis=1)
    array([3, 0])
    """
    return _reduce(self, "sum", axis, keepdims, sparse)


@documented
def count_nonzero(
    self: Storage, axis: Axes = None, *, keepdims: bool = False, sparse: bool = False
) -> Any:
    """Count the cells that are not zero. Stored zeros, and repeats that cancel, do not count.

    Parameters
    ----------
    {arguments}

    Examples
    --------
    >>> sk.SparseTensor([[0, 0], [0, 1]], [0, 5], (2, 2)).count_nonzero(axis=1)
    array([1, 0])
    """
    return _reduce(self, "count", axis, keepdims, sparse)


@documented
def mean(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    explicit: bool = False,
) -> Any:
    """Average over axes, implicit zeros included. Integers give float64.

    Parameters
    ----------
    {arguments}
    {explicit}

    Examples
    --------
    >>> st = sk.SparseTensor.from_dense([[1, 0, 2]])
    >>> st.mean(axis=1), st.mean(axis=1, explicit=True)
    (array([1.]), array([1.5]))
    """
    return _reduce(self, "mean", axis, keepdims, sparse, explicit)


@documented
def min(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    explicit: bool = False,
) -> Any:
    """Return the minimum over axes, implicit zeros included. NaN propagates.

    Parameters
    ----------
    {arguments}
    {explicit}

    Examples
    --------
    >>> st = sk.SparseTensor.from_dense([[1, 0, 2]])
    >>> st.min(axis=1), st.min(axis=1, explicit=True)
    (array([0]), array([1]))
    """
    return _reduce(self, "min", axis, keepdims, sparse, explicit)


@documented
def max(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    explicit: bool = False,
) -> Any:
    """Return the maximum over axes, implicit zeros included. NaN propagates.

    Parameters
    ----------
    {arguments}
    {explicit}

    Examples
    --------
    >>> st = sk.SparseTensor.from_dense([[-1, 0, -2]])
    >>> st.max(axis=1), st.max(axis=1, explicit=True)
    (array([0]), array([-1]))
    """
    return _reduce(self, "max", axis, keepdims, sparse, explicit)


def reduce_segments(
    tensor: Tensor, name: str, segments: Groups, axis: int, n_axes: int, dtype: DType
) -> Tensor:
    """Relabel `n_axes` axes by segment, and merge the entries by their "sum" or "mean"."""
    tensor = summable(tensor)
    ids = indexes.flatten(segments.index)
    covered = tensor._pattern.project(range(axis, axis + n_axes))
    labels = moving.take(ids.reshape(covered.shape), covered.by_cell().index)
    if segments.drops:
        kept = labels >= 0
        tensor, (labels,) = retain(tensor, kept), moving.compress(kept, [labels])
    axes = replace_axes(tensor._pattern.axes, axis, n_axes, make_axis(labels, segments.size))
    cells, groups = Pattern(axes, tensor.nnz).by_used_cell()
    if name == "sum":
        return tensor._new(cells, reduce("sum", tensor._values, groups, dtype))
    used, members = segments.used(in_order=True)
    sizes = count(members)[used.searchsorted(cells.coords[axis])]
    return tensor._new(cells, _divided_sums(tensor._values, groups, sizes, dtype))


class Reductions(Storage):
    """The methods of a tensor that reduce it."""

    __slots__ = ()

    sum = sum
    mean = mean
    min = min
    max = max
    count_nonzero = count_nonzero
