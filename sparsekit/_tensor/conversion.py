"""Build a tensor from indices or a dense array, and turn it back into one."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_array
from sparsekit._core.dtypes import INTEGER, family, fit_scalar, is_number, native
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, moving, scattering
from sparsekit._engine.groups import Groups
from sparsekit._kernels.runtime.scratch import zeros
from sparsekit._tensor.order import without_repeats
from sparsekit._tensor.pattern import Pattern, make_axis
from sparsekit._tensor.storage import Storage, Tensor


def checked_axis(coordinates: Array, length: int, name: str) -> Groups:
    index = indexes.id_index(coordinates, length, name, has_mode=False)
    return make_axis(indexes.flatten(index), length)


def is_nonzero(values: Array) -> Array:
    if values.dtype.names:
        return values != np.zeros((), values.dtype)
    return values != 0 if values.dtype.kind in "iufc" else values.astype(bool)


def from_dense(cls: type[Tensor], array: ArrayLike) -> Tensor:
    """Return the canonical tensor of the items that are not zero, which includes NaN.

    Parameters
    ----------
    array : array_like
        Of any dtype. The zero of strings is the empty one.

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[0, 7], [0, 0]]).indices
    array([[0, 1]])
    """
    dense = as_array(array, "array")
    flat = dense.reshape(-1)
    values, cells = moving.compress(is_nonzero(flat), [flat, None])
    values = values.astype(native(values.dtype), copy=False)
    return cls._new(Pattern.of_cells(cells, dense.shape), values)


def _has_negative_zero(values: Array) -> bool:
    """Tell whether adding the values to zeros would change the bits of any."""
    if family(values.dtype) <= INTEGER:
        return False
    parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
    signed = np.dtype(f"i{parts[0].itemsize}")
    return any(part.view(signed).min(initial=0) == np.iinfo(signed).min for part in parts)


def to_dense(self: Storage, default_value: Any = None) -> Array:
    """Return the dense array, in which repeats are summed.

    Parameters
    ----------
    default_value : scalar, optional
        For the cells without an entry; by default the dtype's zero. It must fit the dtype.

    Examples
    --------
    >>> sk.SparseTensor([[1], [1]], [4, 5], (3,)).to_dense(-1)
    array([-1,  9, -1])
    """
    pattern, values = self._pattern, self._values
    pattern.is_sorted()  # which also finds out whether sorted entries repeat
    may_be_summed = default_value is None and is_number(self.dtype) and not pattern.is_distinct
    if may_be_summed and not _has_negative_zero(values):
        index = indexes.cell_index(pattern.coords, self.shape, self.nnz)
        return scattering.sums(self.shape, self.dtype, index, values)
    out = zeros(self.shape, self.dtype)
    if default_value is not None:
        out[...] = fit_scalar(default_value, self.dtype, "default_value")
    tensor = without_repeats(self)
    index = indexes.cell_index(tensor._pattern.coords, self.shape, tensor.nnz)
    moving.put(out, index, tensor._values, is_distinct=True)
    return out
