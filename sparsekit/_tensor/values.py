"""Change a tensor's values and keep its coordinates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparsekit._core.arguments import (
    as_array,
    as_axis,
    as_dtype,
    as_integer,
    check_callable,
    check_shape,
)
from sparsekit._core.dtypes import COMPLEX, check_ordered, family, mean_dtype, native
from sparsekit._core.typing import Array
from sparsekit._engine import moving, statistics
from sparsekit._tensor import ufuncs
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


def astype(self: Tensor, dtype: DTypeLike, *, casting: Any = "unsafe", copy: bool = True) -> Tensor:
    """Cast the stored values as NumPy does, after merging any repeats.

    Parameters
    ----------
    dtype : dtype
        The new dtype.
    casting : str
        Which casts are allowed, as in `numpy.ndarray.astype`.
    copy : bool
        Has no effect, since a tensor never changes. NumPy's callers pass it.

    Examples
    --------
    >>> sk.SparseTensor([[0], [0]], [0.5, 0.5], (2,)).astype(int).to_dense()
    array([1, 0])
    """
    tensor = without_repeats(self)
    values = tensor._values.astype(native(as_dtype(dtype)), casting=casting, copy=False)
    return self._new(tensor._pattern, values)


def real(self: Tensor) -> Tensor:
    """The real parts."""
    if self.dtype.kind != "c":
        return self
    return self._new(self._pattern, moving.copy(self._values.real))


def imag(self: Tensor) -> Tensor:
    """The imaginary parts, at the same coordinates."""
    family(self.dtype)
    return self._new(self._pattern, moving.copy(self._values.imag))


def conj(self: Tensor) -> Tensor:
    """Return the complex conjugate.

    Examples
    --------
    >>> sk.SparseTensor.from_dense([0, 1 + 2j]).conj().values
    array([1.-2.j])
    """
    if family(self.dtype) != COMPLEX:
        return self
    return self._new(self._pattern, ufuncs.evaluate(np.conjugate, [self._values], self.nnz))


def rounded(self: Tensor, decimals: int = 0) -> Tensor:
    """Round the values as `numpy.round` does, after merging any repeats.

    Parameters
    ----------
    decimals : int
        The number of decimal places, which may be negative.

    Examples
    --------
    >>> sk.SparseTensor.from_dense([0, 1.26]).round(1).values
    array([1.3])
    """
    family(self.dtype)
    tensor = without_repeats(self)
    return self._new(tensor._pattern, tensor._values.round(as_integer(decimals, "decimals")))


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
