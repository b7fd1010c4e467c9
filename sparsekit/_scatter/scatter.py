"""Scatter updates into a new array, or into an existing one in place."""

from __future__ import annotations

from typing import TypeVar

from numpy.typing import ArrayLike

from sparsekit._core.docstrings import with_paragraphs
from sparsekit._core.typing import Array, Mode
from sparsekit._engine.reductions import DIFFERENCE, MAX, MIN, PROD, SUM
from sparsekit._scatter.arguments import scatter_into, scatter_new

Target = TypeVar("Target", bound=Array)

documented = with_paragraphs(
    target="""
target : ndarray
    Changed in place, through any strides, in a time that follows the updates and not its size. A
    call that fails leaves it as it was.
""",
    arguments="""
indices : array_like of int, shape (..., depth), or tuple of arrays
    At least two axes; ``[]`` means none. With `depth` below the rank, each index names a slice.
    A tuple of arrays, which broadcast, is one column for each axis, as `numpy.nonzero` gives them.
updates : array_like
    Of shape ``indices.shape[:-1] + shape[depth:]``, where axes of length 1 broadcast; or a scalar.
""",
    cast="""
    They are cast by NumPy's "same_kind" rule, integers by value. Updates and indices that overlap
    the target act as if they were copied first.
""",
    mode="""
mode : {"raise", "drop"}
    Whether a coordinate out of range, which includes any negative one, is an `IndexError` or
    skips its update.
""",
    returns="""
ndarray
    `target` itself.
""",
)


@documented
def scatter_nd(
    indices: ArrayLike, updates: ArrayLike, shape: ArrayLike, *, mode: Mode = "raise"
) -> Array:
    """Sum `updates` into a new array of zeros.

    Repeated indices add, so a scalar update counts hits. A sum that does not fit an integer dtype
    of under 64 bits is an `OverflowError`. Bools combine by "or".

    Parameters
    ----------
    {arguments}
    shape : tuple of int
        The shape of the result.
    {mode}

    Returns
    -------
    ndarray
        Of the dtype of `updates`.

    Examples
    --------
    >>> sk.scatter_nd([[0, 1], [1, 2], [0, 1]], [1.0, 2.0, 4.0], (2, 3))
    array([[0., 5., 0.],
           [0., 0., 2.]])
    """
    return scatter_new(indices, updates, shape, mode)


@documented
def scatter_nd_add(
    target: Target, indices: ArrayLike, updates: ArrayLike, *, mode: Mode = "raise"
) -> Target:
    """Add `updates` to `target` at `indices`, in place.

    Repeats are summed accurately first, so many small updates do not get lost in a large total.
    A result that does not fit an integer dtype of under 64 bits is an `OverflowError`.

    Parameters
    ----------
    {target}
    {arguments}
    {cast}
    {mode}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> sk.scatter_nd_add(np.ones((2, 2)), [[1], [1]], [[1, 2], [10, 20]])
    array([[ 1.,  1.],
           [12., 23.]])
    """
    return scatter_into(SUM, target, indices, updates, mode)


@documented
def scatter_nd_sub(
    target: Target, indices: ArrayLike, updates: ArrayLike, *, mode: Mode = "raise"
) -> Target:
    """Subtract `updates` from `target` at `indices`, in place.

    A result that does not fit an integer dtype of under 64 bits is an `OverflowError`.

    Parameters
    ----------
    {target}
    {arguments}
    {cast}
    {mode}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> sk.scatter_nd_sub(np.array([5, 5]), [[0], [0]], 2)
    array([1, 5])
    """
    return scatter_into(DIFFERENCE, target, indices, updates, mode)


@documented
def scatter_nd_mul(
    target: Target, indices: ArrayLike, updates: ArrayLike, *, mode: Mode = "raise"
) -> Target:
    """Multiply `target` by `updates` at `indices`, in place.

    A result that does not fit an integer dtype of under 64 bits is an `OverflowError`.

    Parameters
    ----------
    {target}
    {arguments}
    {cast}
    {mode}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> sk.scatter_nd_mul(np.array([5, 5]), [[0], [0]], [2, 3])
    array([30,  5])
    """
    return scatter_into(PROD, target, indices, updates, mode)


@documented
def scatter_nd_min(
    target: Target, indices: ArrayLike, updates: ArrayLike, *, mode: Mode = "raise"
) -> Target:
    """Lower `target` to `updates` at `indices`, in place.

    NaN propagates from either side.

    Parameters
    ----------
    {target}
    {arguments}
    {cast}
    {mode}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> sk.scatter_nd_min(np.array([5, 5]), [[0], [0], [1]], [3, 2, 9])
    array([2, 5])
    """
    return scatter_into(MIN, target, indices, updates, mode)


@documented
def scatter_nd_max(
    target: Target, indices: ArrayLike, updates: ArrayLike, *, mode: Mode = "raise"
) -> Target:
    """Raise `target` to `updates` at `indices`, in place.

    NaN propagates from either side.

    Parameters
    ----------
    {target}
    {arguments}
    {cast}
    {mode}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> sk.scatter_nd_max(np.zeros(3), [[0], [1]], [np.nan, 2])
    array([nan,  2.,  0.])
    """
    return scatter_into(MAX, target, indices, updates, mode)


@documented
def scatter_nd_update(
    target: Target, indices: ArrayLike, updates: ArrayLike, *, mode: Mode = "raise"
) -> Target:
    """Overwrite `target` with `updates` at `indices`, in place.

    The last of repeated indices wins, at any number of threads. Any dtype will do; a string that
    would be cut short is a `ValueError`.

    Parameters
    ----------
    {target}
    {arguments}
    {cast}
    {mode}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> sk.scatter_nd_update(np.array(["a", "b"]), [[1], [1]], ["x", "y"])
    array(['a', 'y'], dtype='<U1')
    """
    return scatter_into(None, target, indices, updates, mode)
