"""What a SparseTensor holds. The operations are written against this base."""

import math
from typing import Self, TypeVar

from sparsekit._core.dtypes import index_dtype
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._tensor.pattern import Pattern


def frozen(array: Array) -> Array:
    """Return a read-only view, whose flags and shape can be set without reaching the tensor."""
    array.setflags(write=False)
    return array.view()


class Storage:
    """A pattern, and a value for each of its entries."""

    __slots__ = ("__weakref__", "_pattern", "_values")

    _pattern: Pattern
    _values: Array

    @classmethod
    def _new(cls, pattern: Pattern, values: Array) -> Self:
        """Make a tensor from parts that are valid, and that nobody else will change."""
        tensor = cls.__new__(cls)
        values.setflags(write=False)
        tensor._pattern, tensor._values = pattern, values
        return tensor

    @property
    def indices(self) -> Array:
        """The coordinates as read-only int64 of shape (nnz, ndim), built on first use."""
        return frozen(self._pattern.indices)

    @property
    def coords(self) -> tuple[Array, ...]:
        """The coordinates as one read-only array per axis: int32 if the axis fits, else int64.

        Those of a compressed axis are built on first use.
        """
        axes = self._pattern.axes
        return tuple(
            [frozen(a.index.columns.astype(index_dtype(a.size), copy=False)) for a in axes]
        )

    @property
    def values(self) -> Array:
        """The stored values, read-only, of shape (nnz,)."""
        return self._values.view()

    @property
    def dense_shape(self) -> Shape:
        """The shape of the dense array that the tensor stands for."""
        return self._pattern.shape

    @property
    def shape(self) -> Shape:
        """The same as `dense_shape`."""
        return self._pattern.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._pattern.shape)

    @property
    def nnz(self) -> int:
        """The number of stored entries, repeats and stored zeros included."""
        return self._pattern.nnz

    @property
    def size(self) -> int:
        """The number of cells of the dense array, which may pass 2**63."""
        return math.prod(self._pattern.shape)

    @property
    def nbytes(self) -> int:
        """The bytes of all arrays that the tensor holds, shared ones and caches included."""
        return self._values.nbytes + self._pattern.nbytes

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._values.dtype

    @property
    def is_canonical(self) -> bool:
        """Whether the entries are in row-major order without repeats."""
        return self._pattern.is_canonical()


Tensor = TypeVar("Tensor", bound=Storage)
