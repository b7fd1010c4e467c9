"""Change a tensor's values and keep its coordinates."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparsekit._core.arguments import as_array, as_axis, as_dtype, check_callable, check_shape
from sparsekit._core.dtypes import check_ordered, mean_dtype, native
from sparsekit._core.typing import Array
from sparsekit._engine import moving, statistics
from sparsekit._tensor.order import without_repeats
from sparsekit._tensor.storage import Tensor


def read_values(values: ArrayLike, nnz: int, name: str, copy: bool = True) -> Array:
    array = as_array(values, name)
    check_shape(array, (nnz,), name, "a value for each entry")
    return moving.copy(array) if copy or not array.dtype.isnative else array.view()


def with_values(self: Tensor, values: ArrayLike) -> Tensor:
    """Return the same entries, in the same order, with a copy of other values.

    Parameters
    ----------
    values : array_like, shape (nnz,)
        Of any dtype.

    Examples
    --------
    >>> sk.eye(2).with_values([3, 4]).to_dense()
    array([[3, 0],
           [0, 4]])
    """
    return self._new(self._pattern, read_values(values, self.nnz, "values"))


def map_values(self: Tensor, fn: Callable[[Array], ArrayLike]) -> Tensor:
    """Apply `fn` to the stored values, after merging any repeats. Implicit zeros stay zero.

    Parameters
    ----------
    fn : callable
        Takes the read-only array of values, and returns one of the same length.

    Examples
    --------
    >>> sk.SparseTensor([[1], [1]], [4, 5], (3,)).map_values(np.square).to_dense()
    array([ 0, 81,  0])
    """
    check_callable(fn, "fn")
    tensor = without_repeats(self)
    values = read_values(fn(tensor.values), tensor.nnz, "fn's result", not isinstance(fn, np.ufunc))
    return self._new(tensor._pattern, values)


def astype(self: Tensor, dtype: DTypeLike) -> Tensor:
    """Cast the stored values as NumPy does, after merging any repeats.

    Parameters
    ----------
    dtype : dtype
        The new dtype.

    Examples
    --------
    >>> sk.SparseTensor([[0], [0]], [0.5, 0.5], (2,)).astype(int).to_dense()
    array([1, 0])
    """
    tensor = without_repeats(self)
    return self._new(tensor._pattern, tensor._values.astype(native(as_dtype(dtype)), copy=False))


def softmax(self: Tensor, axis: int = -1) -> Tensor:
    """Return the softmax of the stored entries along `axis`. Implicit zeros take no part.

    Parameters
    ----------
    axis : int
        The axis along which the results sum to 1.

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[2.0, 0.0, 2.0]]).softmax().to_dense()
    array([[0.5, 0. , 0.5]])
    """
    axis = as_axis(axis, self.ndim)
    check_ordered(self.dtype, "values")
    tensor = without_repeats(self)
    lines = tensor._pattern.project([a for a in range(self.ndim) if a != axis])
    groups = lines.by_cell() if lines.is_small() else lines.by_used_cell()[1]
    return self._new(
        tensor._pattern, statistics.softmax(tensor._values, groups, mean_dtype(self.dtype))
    )
