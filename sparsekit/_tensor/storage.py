"""What a SparseTensor holds. The operations are written against this base."""

from typing import Any, Self, TypeVar

import numpy as np

from sparsekit._core.typing import Array, DType, Shape
from sparsekit._tensor.pattern import Pattern


class Storage:
    """A pattern, and a value for each of its entries."""

    __slots__ = ("__weakref__", "_pattern", "_values")

    _pattern: Pattern
    _values: Array

    @classmethod
    def _new(cls, pattern: Pattern, values: Array) -> Self:
        """Make a tensor from parts that are valid, and that nobody else will change."""
        tensor = cls.__new__(cls)
        tensor._set(pattern, values)
        return tensor

    def _set(self, pattern: Pattern, values: Array) -> None:
        values.flags.writeable = False
        self._pattern, self._values = pattern, values

    @property
    def indices(self) -> Array:
        """The coordinates as read-only int64 of shape (nnz, ndim), built on first use."""
        pattern = self._pattern
        if pattern.indices is None:
            indices = self._stack_coords()
            indices.flags.writeable = False
            pattern.indices = indices
        return pattern.indices.view()

    def _stack_coords(self) -> Array:
        indices = np.empty((self.nnz, self.ndim), np.int64)
        for axis, column in enumerate(self._pattern.coords):
            indices[:, axis] = column
        return indices

    # Callers get views, whose flags and shape they can set without reaching the tensor.
    @property
    def coords(self) -> tuple[Array, ...]:
        """The coordinates as one read-only array per axis: int32 if the axis fits, else int64."""
        return tuple([column.view() for column in self._pattern.coords])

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
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._values.dtype

    @property
    def is_canonical(self) -> bool:
        """Whether the entries are in row-major order without repeats."""
        return self._pattern.is_canonical()


Tensor = TypeVar("Tensor", bound=Storage)


def check_tensor(value: Any, name: str) -> None:
    if not isinstance(value, Storage):
        raise TypeError(
            f"{name} is a {type(value).__name__}; expected a SparseTensor. "
            "See SparseTensor.from_dense() and SparseTensor.from_scipy()"
        )
