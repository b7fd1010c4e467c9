"""The methods that reduce a tensor over axes."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from sparsekit._core.docstrings import with_paragraphs
from sparsekit._engine.reductions import (
    ALL,
    ANY,
    ARGMAX,
    ARGMIN,
    MAX,
    MEAN,
    MIN,
    PROD,
    STD,
    SUM,
    VAR,
)
from sparsekit._tensor.by_axis import Axes, count_nonzero_cells, keep_best, locate, reduce_axes
from sparsekit._tensor.storage import Storage, Tensor

documented = with_paragraphs(
    arguments="""
axis : int or tuple of int, optional
    By default all axes.
keepdims : bool
    Keep the reduced axes, with length 1.
sparse : bool
    Return a canonical `SparseTensor`, at a cost that follows `nnz`, instead of a dense result.
""",
    dtype="""
dtype : dtype, optional
    Of the result. An integer that does not fit is an `OverflowError`, unless it has 64 bits.
""",
    ddof="""
ddof : float
    The divisor is the number of cells minus `ddof`. The result is NaN unless that is positive.
""",
    explicit="""
explicit : bool
    Use the stored entries only. Where there are none, the result is 0.
""",
    skipna="""
skipna : bool
    Leave out the cells that are NaN, as NumPy's ``nan*`` functions do.
""",
)


@documented
def sum(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    dtype: DTypeLike | None = None,
    skipna: bool = False,
) -> Any:
    """Sum over axes. Integers and bools sum exactly, to int64 or uint64.

    Parameters
    ----------
    {arguments}
    {dtype}
    {skipna}

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[1, 0, 2], [0, 0, 0]]).sum(axis=1)
    array([3, 0])
    """
    return reduce_axes(self, SUM, axis, keepdims, sparse, skipna, dtype=dtype)


@documented
def prod(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    dtype: DTypeLike | None = None,
    skipna: bool = False,
) -> Any:
    """Multiply over axes, implicit zeros included. Integers and bools give int64 or uint64.

    Parameters
    ----------
    {arguments}
    {dtype}
    {skipna}

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[2, 3], [0, 4]]).prod(axis=1)
    array([6, 0])
    """
    return reduce_axes(self, PROD, axis, keepdims, sparse, skipna, dtype=dtype)


@documented
def count_nonzero(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    skipna: bool = False,
) -> Any:
    """Count the cells that are not zero. Stored zeros, and repeats that cancel, do not count.

    Parameters
    ----------
    {arguments}
    {skipna}

    Examples
    --------
    >>> sk.SparseTensor([[0, 0], [0, 1]], [0, 5], (2, 2)).count_nonzero(axis=1)
    array([1, 0])
    """
    return count_nonzero_cells(self, axis, keepdims, sparse, skipna)


@documented
def mean(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    dtype: DTypeLike | None = None,
    explicit: bool = False,
    skipna: bool = False,
) -> Any:
    """Average over axes, implicit zeros included. Integers give float64.

    Parameters
    ----------
    {arguments}
    {dtype}
    {explicit}
    {skipna}

    Examples
    --------
    >>> st = sk.SparseTensor.from_dense([[1, 0, 2]])
    >>> st.mean(axis=1), st.mean(axis=1, explicit=True)
    (array([1.]), array([1.5]))
    """
    return reduce_axes(self, MEAN, axis, keepdims, sparse, skipna, dtype=dtype, explicit=explicit)


@documented
def var(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    ddof: float = 0,
    skipna: bool = False,
) -> Any:
    """Return the variance over axes, implicit zeros included. Integers give float64.

    Parameters
    ----------
    {arguments}
    {ddof}
    {skipna}

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[4, 0], [0, 0]]).var(axis=0, ddof=1)
    array([8., 0.])
    """
    return reduce_axes(self, VAR, axis, keepdims, sparse, skipna, ddof=ddof)


@documented
def std(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    ddof: float = 0,
    skipna: bool = False,
) -> Any:
    """Return the standard deviation over axes, implicit zeros included.

    Parameters
    ----------
    {arguments}
    {ddof}
    {skipna}

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[4, 0], [0, 0]]).std(axis=0)
    array([2., 0.])
    """
    return reduce_axes(self, STD, axis, keepdims, sparse, skipna, ddof=ddof)


@documented
def min(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    explicit: bool = False,
    skipna: bool = False,
) -> Any:
    """Return the minimum over axes, implicit zeros included. NaN propagates.

    Parameters
    ----------
    {arguments}
    {explicit}
    {skipna}

    Examples
    --------
    >>> st = sk.SparseTensor.from_dense([[1, 0, 2]])
    >>> st.min(axis=1), st.min(axis=1, explicit=True)
    (array([0]), array([1]))
    """
    return reduce_axes(self, MIN, axis, keepdims, sparse, skipna, explicit=explicit)


@documented
def max(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    explicit: bool = False,
    skipna: bool = False,
) -> Any:
    """Return the maximum over axes, implicit zeros included. NaN propagates.

    Parameters
    ----------
    {arguments}
    {explicit}
    {skipna}

    Examples
    --------
    >>> st = sk.SparseTensor.from_dense([[-1, 0, -2]])
    >>> st.max(axis=1), st.max(axis=1, explicit=True)
    (array([0]), array([-1]))
    """
    return reduce_axes(self, MAX, axis, keepdims, sparse, skipna, explicit=explicit)


@documented
def argmin(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    skipna: bool = False,
) -> Any:
    """Return the position of the first minimum, which may be an implicit zero. NaN wins.

    Over several axes it is the row-major position among their cells.

    Parameters
    ----------
    {arguments}
    {skipna}

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[3, 0, 0], [5, 4, 4]]).argmin(axis=1)
    array([1, 1])
    """
    return locate(self, ARGMIN, MIN, axis, keepdims, sparse, skipna)


@documented
def argmax(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    skipna: bool = False,
) -> Any:
    """Return the position of the first maximum, which may be an implicit zero. NaN wins.

    Over several axes it is the row-major position among their cells.

    Parameters
    ----------
    {arguments}
    {skipna}

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[-3, 0, 0], [0, 4, 4]]).argmax(axis=1)
    array([1, 1])
    """
    return locate(self, ARGMAX, MAX, axis, keepdims, sparse, skipna)


@documented
def any(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    skipna: bool = False,
) -> Any:
    """Tell whether any cell over the axes is not zero.

    Parameters
    ----------
    {arguments}
    {skipna}

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[1, 0], [0, 0]]).any(axis=1)
    array([ True, False])
    """
    return reduce_axes(self, ANY, axis, keepdims, sparse, skipna)


@documented
def all(
    self: Storage,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    sparse: bool = False,
    skipna: bool = False,
) -> Any:
    """Tell whether no cell over the axes is zero.

    Parameters
    ----------
    {arguments}
    {skipna}

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[1, 0], [2, 3]]).all(axis=1)
    array([False,  True])
    """
    return reduce_axes(self, ALL, axis, keepdims, sparse, skipna)


def topk(self: Tensor, k: int, axis: int = -1, *, largest: bool = True) -> Tensor:
    """Keep the `k` best stored entries of each line along `axis`. The shape stays.

    Repeats merge first, and implicit zeros take no part. NaN wins, and of equal values the one at
    the lower coordinate.

    Parameters
    ----------
    k : int
        How many entries a line may keep.
    axis : int
        The axis along which the lines run.
    largest : bool
        False keeps the smallest.

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[1, 5, 3], [0, -2, 0]]).topk(2).to_dense()
    array([[ 0,  5,  3],
           [ 0, -2,  0]])
    """
    return keep_best(self, k, axis, largest)


class Reductions(Storage):
    """The methods of a tensor that reduce it."""

    __slots__ = ()

    sum = sum
    prod = prod
    count_nonzero = count_nonzero
    mean = mean
    var = var
    std = std
    min = min
    max = max
    argmin = argmin
    argmax = argmax
    any = any
    all = all
    topk = topk
