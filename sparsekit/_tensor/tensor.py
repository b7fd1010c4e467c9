"""The SparseTensor class: a front for the modules beside it."""

from __future__ import annotations

from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparsekit._core.arguments import as_array, as_dtype, as_integer, as_length
from sparsekit._core.dtypes import index_dtype, native
from sparsekit._kernels.runtime.scratch import empty
from sparsekit._tensor import (
    arithmetic,
    building,
    conversion,
    display,
    features,
    indexing,
    masking,
    numpy_functions,
    operators,
    order,
    products,
    reductions,
    scipy_interop,
    selection,
    shaping,
)
from sparsekit._tensor import values as value_operations
from sparsekit._tensor.pattern import Pattern


class SparseTensor(operators.Operators, reductions.Reductions, products.Products):
    """An immutable n-dimensional sparse array, held as coordinates and values.

    Entries stay in the order given, and repeated coordinates mean their sum. Time and memory
    follow the number of entries, so the shape may have any number of cells.

    ``st[...]`` follows NumPy. Ufuncs and operators give a tensor if their result is 0 where their
    sparse operands are, and are a `TypeError` otherwise, as is `numpy.asarray`. The exception is
    ``+`` and ``-`` with a dense array, which give a dense array. A SciPy sparse array or matrix
    may stand for any other tensor operand.

    Parameters
    ----------
    indices : array_like of int, shape (nnz, ndim), or tuple of arrays
        A row for each entry, or a tuple with a column for each axis, as `numpy.nonzero` gives.
        Columns broadcast. A coordinate out of range is an `IndexError`.
    values : array_like, shape (nnz,), or scalar
        Of any dtype; arithmetic needs numbers. A scalar is repeated.
    dense_shape : tuple of int, optional
        The shape of the dense array that the tensor stands for; by default the smallest.
    copy : bool
        False lets the tensor share the memory of `values`. The indices are always copied.

    Examples
    --------
    >>> st = sk.SparseTensor([[0, 2], [1, 0]], [1.5, 2.0], (2, 3))
    >>> st
    SparseTensor(shape=(2, 3), dtype=float64, nnz=2, entries={(0, 2): 1.5, (1, 0): 2.0})
    >>> (st + st)[0].to_dense()
    array([0., 0., 3.])
    >>> sk.SparseTensor((np.arange(2), np.array([2, 0])), 1).to_dense()
    array([[0, 0, 1],
           [1, 0, 0]])
    """

    __slots__ = ()

    def __init__(
        self,
        indices: ArrayLike | tuple[ArrayLike, ...],
        values: ArrayLike,
        dense_shape: ArrayLike | None = None,
        *,
        copy: bool = True,
    ) -> None:
        self._pattern, self._values = building.read_entries(indices, values, dense_shape, copy)

    from_dense: classmethod[Any, [ArrayLike], SparseTensor] = classmethod(conversion.from_dense)
    to_dense = conversion.to_dense
    from_scipy: classmethod[Any, ..., SparseTensor] = classmethod(scipy_interop.from_scipy)
    to_scipy = scipy_interop.to_scipy

    retain = masking.retain
    boolean_mask = masking.boolean_mask
    eliminate_zeros = masking.eliminate_zeros
    take = selection.take
    diagonal = selection.diagonal
    __getitem__ = indexing.getitem
    __iter__ = indexing.rows

    reorder = order.reorder
    coalesce = order.coalesce

    with_values = value_operations.with_values
    map_values = value_operations.map_values
    astype = value_operations.astype
    softmax = value_operations.softmax
    real = property(value_operations.real)
    imag = property(value_operations.imag)
    conj = value_operations.conj
    round = value_operations.rounded
    clip = arithmetic.clip

    transpose = shaping.transpose
    reshape = shaping.reshape
    expand_dims = shaping.expand_dims
    squeeze = shaping.squeeze
    reset_shape = shaping.reset_shape

    fill_empty_rows = features.fill_empty_rows
    to_indicator = features.to_indicator

    @property
    def T(self) -> Self:
        """The tensor with its axes reversed."""
        return self.transpose()

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        # SciPy's operators also end here, since they try this before they would hand over.
        raise TypeError(
            f"a SparseTensor of shape {self.shape} does not become a dense array by itself; "
            "use st.to_dense() if you want one. If a SciPy array a is on the left of an operator, "
            "put SparseTensor.from_scipy(a, copy=False) in its place"
        )

    __array_function__ = numpy_functions.dispatch
    __reduce__ = building.pickled
    __repr__ = display.as_text
    _repr_html_ = display.as_html

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes  # which is how Dask weighs a block


def eye(n: int, m: int | None = None, dtype: DTypeLike = float) -> SparseTensor:
    """Return a matrix with ones on its diagonal.

    Parameters
    ----------
    n : int
        The number of rows.
    m : int, optional
        The number of columns; by default `n`.
    dtype : dtype
        Of the values.

    Returns
    -------
    SparseTensor

    Examples
    --------
    >>> sk.eye(2, 3).to_dense()
    array([[1., 0., 0.],
           [0., 1., 0.]])
    """
    shape = (as_length(n, "n"), as_length(n if m is None else m, "m"))
    values = empty(min(shape), native(as_dtype(dtype)))
    values[...] = 1
    diagonal = np.arange(len(values), dtype=index_dtype(len(values)))
    return SparseTensor._new(Pattern.canonical([diagonal, diagonal], shape, len(values)), values)


def diags(values: ArrayLike | SparseTensor, offset: int = 0) -> SparseTensor:
    """Return the square matrix that has `values` on one diagonal.

    Parameters
    ----------
    values : array_like or SparseTensor, shape (n,)
        Each item of an array becomes an entry, even if it is zero.
    offset : int
        Above the main diagonal if positive, below it if negative.

    Returns
    -------
    SparseTensor, shape (n + abs(offset), n + abs(offset))

    Examples
    --------
    >>> sk.diags([1, 2], offset=1).to_dense()
    array([[0, 1, 0],
           [0, 0, 2],
           [0, 0, 0]])
    """
    offset, is_sparse = as_integer(offset, "offset"), scipy_interop.is_sparse(values)
    vector: Any = (scipy_interop.as_tensor if is_sparse else as_array)(values, "values")
    if vector.ndim != 1:
        raise ValueError(f"values has shape {vector.shape}; expected one axis")
    length = as_length(vector.shape[0] + abs(offset), "the matrix's length")
    if is_sparse:
        vector = order.coalesce(vector)
        along, vector = vector._pattern.column(0).astype(index_dtype(length)), vector._values
    else:
        along = np.arange(len(vector), dtype=index_dtype(length))
    coords = along + max(-offset, 0), along + max(offset, 0)
    pattern = Pattern.canonical(coords, (length, length), len(along))
    return SparseTensor._new(pattern, value_operations.read_values(vector, len(along), "values"))
