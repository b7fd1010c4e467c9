"""Some rows of a dense array."""

from __future__ import annotations

from typing import Any, Self

from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_array, as_indices, as_shape, check_shape
from sparsekit._core.dtypes import INT64, family
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import indexes, layout, moving, scattering
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import reduce
from sparsekit._engine.reductions import SUM
from sparsekit._kernels.access.index import Index


class IndexedSlices:
    """Some rows of a dense array whose other rows are zero, such as an embedding's gradient.

    Rows may come in any order, and repeated rows mean their sum. The arrays are copied.

    Parameters
    ----------
    values : array_like of numbers, shape (n, ...)
        The rows.
    indices : array_like of int, shape (n,)
        Where each row belongs.
    dense_shape : tuple of int
        The shape of the whole array.

    Examples
    --------
    >>> rows = sk.IndexedSlices([[1, 2], [3, 4]], [2, 2], (3, 2))
    >>> rows.to_dense()
    array([[0, 0],
           [0, 0],
           [4, 6]])
    """

    __slots__ = ("_indices", "_shape", "_values")

    def __init__(self, values: ArrayLike, indices: ArrayLike, dense_shape: ArrayLike) -> None:
        shape = as_shape(dense_shape, "dense_shape")
        rows, numbers = as_array(values, "values"), as_indices(indices, "indices")
        family(rows.dtype, "values")
        if not shape:
            raise ValueError("dense_shape is (); expected at least one axis")
        check_shape(numbers, (numbers.size,), "indices", "a row number for each row of values")
        check_shape(rows, (len(numbers), *shape[1:]), "values", "a row of dense_shape per index")
        index = indexes.id_index(numbers, shape[0], "indices", has_mode=False)
        self._set(moving.copy(rows), indexes.flatten(index), shape)

    def _set(self, values: Array, indices: Array, shape: Shape) -> None:
        self._values, self._indices, self._shape = values, indices.astype(INT64, copy=False), shape
        self._indices.flags.writeable = False

    @classmethod
    def _trusted(cls, values: Array, indices: Array, shape: Shape) -> Self:
        slices = cls.__new__(cls)
        slices._set(values, indices, shape)
        return slices

    @property
    def values(self) -> Array:
        """The rows."""
        return self._values

    @property
    def indices(self) -> Array:
        """Where each row belongs, as read-only int64."""
        return self._indices

    @property
    def dense_shape(self) -> Shape:
        """The shape of the whole array."""
        return self._shape

    @property
    def shape(self) -> Shape:
        """The same as `dense_shape`."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._values.dtype

    def to_dense(self) -> Array:
        """Return the whole array.

        Examples
        --------
        >>> sk.IndexedSlices([5.0], [1], (3,)).to_dense()
        array([0., 5., 0.])
        """
        index = Index(self._indices, self._shape[:1])
        return scattering.sums(self._shape, self.dtype, index, layout.as_table(self._values))

    def coalesce(self) -> Self:
        """Return the same array with sorted, distinct rows.

        Examples
        --------
        >>> rows = sk.IndexedSlices([1, 2, 4], [7, 3, 7], (9,)).coalesce()
        >>> rows.indices, rows.values
        (array([3, 7]), array([2, 5]))
        """
        used, groups = Groups(Index(self._indices, self._shape[:1])).used(in_order=True)
        sums = reduce(SUM, layout.as_table(self._values), groups, self.dtype)
        return self._trusted(sums.reshape(len(used), *self._shape[1:]), used, self._shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError("IndexedSlices does not become a dense array by itself; use .to_dense()")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._values, self._indices, self._shape)

    def __repr__(self) -> str:
        return (
            f"IndexedSlices(dense_shape={self._shape}, dtype={self.dtype}, "
            f"rows={len(self._indices)})"
        )
