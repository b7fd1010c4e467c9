"""The SparseTensor class: a front for the modules beside it."""

from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparsekit._core.arguments import as_dtype, as_length
from sparsekit._core.dtypes import family, index_dtype, native
from sparsekit._core.memory import allocate
from sparsekit._tensor import (
    arithmetic,
    building,
    conversion,
    features,
    indexing,
    masking,
    order,
    products,
    reductions,
    scipy_interop,
    shaping,
)
from sparsekit._tensor import values as value_operations
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.storage import Storage

_N_SHOWN = 5

# NumPy answers these from a tensor's own attributes and methods.
_NUMPY_DELEGATES = {np.shape, np.ndim, np.result_type, np.iscomplexobj, np.isrealobj}
_NUMPY_DELEGATES |= {np.transpose, np.moveaxis, np.squeeze}
_NUMPY_SYNONYMS = {
    "amin": "st.min()",
    "amax": "st.max()",
    "dot": "the @ operator",
    "concatenate": "sk.concat()",
    "stack": "sk.stack()",
    "split": "sk.split()",
    "array_split": "sk.split()",
}


class SparseTensor(reductions.Reductions, products.Products):
    """An immutable n-dimensional sparse array, held as coordinates and values.

    Entries stay in the order given, and repeated coordinates mean their sum. Time and memory
    follow the number of entries, so the shape may have any number of cells.

    ``st[...]`` follows NumPy for integers, slices, ``...``, ``None`` and one array. Two tensors of
    one shape combine by ``+ - *``. With a dense array, ``+`` and ``-`` give a dense array, while
    ``*`` and ``/`` (also by a scalar) give a tensor. ``@`` takes vectors and matrices. Nothing
    densifies silently: comparisons, ufuncs and `numpy.asarray` are a `TypeError`.

    Parameters
    ----------
    indices : array_like of int, shape (nnz, ndim)
        The coordinates. One out of range is an `IndexError`.
    values : array_like, shape (nnz,)
        Of any dtype; arithmetic needs numbers.
    dense_shape : tuple of int
        The shape of the dense array that the tensor stands for.
    copy : bool
        False lets the tensor share the memory of `values`. The indices are always copied.

    Examples
    --------
    >>> st = sk.SparseTensor([[0, 2], [1, 0]], [1.5, 2.0], (2, 3))
    >>> st
    SparseTensor(shape=(2, 3), dtype=float64, nnz=2, entries={(0, 2): 1.5, (1, 0): 2.0})
    >>> (st + st)[0].to_dense()
    array([0., 0., 3.])
    """

    __slots__ = ()
    __array_priority__ = 100.0  # so that `array * st` comes here
    __pandas_priority__ = 5000  # and `series * st`

    def __init__(
        self,
        indices: ArrayLike | tuple[ArrayLike, ...],
        values: ArrayLike,
        dense_shape: ArrayLike | None = None,
        *,
        copy: bool = True,
    ) -> None:
        self._pattern, self._values = building.read_entries(indices, values, dense_shape, copy)

    from_dense: "classmethod[Any, [ArrayLike], SparseTensor]" = classmethod(conversion.from_dense)
    to_dense = conversion.to_dense
    from_scipy: "classmethod[Any, ..., SparseTensor]" = classmethod(scipy_interop.from_scipy)
    to_scipy = scipy_interop.to_scipy

    retain = masking.retain
    boolean_mask = masking.boolean_mask
    eliminate_zeros = masking.eliminate_zeros
    take = indexing.take
    __getitem__ = indexing.getitem
    __iter__ = indexing.rows

    reorder = order.reorder
    coalesce = order.coalesce

    with_values = value_operations.with_values
    map_values = value_operations.map_values
    astype = value_operations.astype
    softmax = value_operations.softmax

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

    def __neg__(self) -> Self:
        family(self.dtype)
        return self.map_values(np.negative)

    def __abs__(self) -> Self:
        family(self.dtype)
        return self.map_values(np.absolute)

    def __add__(self, other: Any) -> Any:
        return arithmetic.add(np.add, self, other)

    def __sub__(self, other: Any) -> Any:
        return arithmetic.add(np.subtract, self, other)

    def __rsub__(self, other: Any) -> Any:
        return arithmetic.add(np.subtract, self, other, reflected=True)

    def __mul__(self, other: Any) -> Self:
        return arithmetic.scale(np.multiply, self, other)

    def __truediv__(self, other: Any) -> Self:
        return arithmetic.scale(np.true_divide, self, other)

    def __rtruediv__(self, other: Any) -> None:
        arithmetic.refuse_division()

    __radd__ = __add__
    __rmul__ = __mul__

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(
            f"a SparseTensor of shape {self.shape} does not become a dense array by itself; "
            "use to_dense(), or map_values() to apply a function to the stored entries"
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        # Without this, `np.array_equal` would swallow the refusal above and answer False.
        if function in _NUMPY_DELEGATES:
            return function.__wrapped__(*args, **kwargs)
        name = function.__name__
        own = f"st.{name}()" if hasattr(type(self), name) else _NUMPY_SYNONYMS.get(name)
        raise TypeError(
            f"{function.__module__}.{name} does not take a SparseTensor; use "
            + (f"{own}, or " if own else "")
            + "st.to_dense() for a dense array"
        )

    def _refuse_comparison(self, other: object) -> NoReturn:
        raise TypeError(
            "a SparseTensor cannot be compared; use st.retain(st.values > 0) or map_values() for "
            "the stored entries, or to_dense()"
        )

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _refuse_comparison
    __hash__ = Storage.__hash__

    def __bool__(self) -> NoReturn:
        raise TypeError("a SparseTensor has no truth value; use st.nnz or st.count_nonzero()")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._pattern.coords, self._values, self.shape)

    def __repr__(self) -> str:
        coords = [column[:_N_SHOWN].tolist() for column in self._pattern.coords]
        entries = [
            f"{tuple([column[i] for column in coords])}: {value!s:.40}"
            for i, value in enumerate(self._values[:_N_SHOWN])
        ]
        return (
            f"SparseTensor(shape={self.shape}, dtype={self.dtype}, nnz={self.nnz}, "
            f"entries={{{', '.join(entries + ['...'] * (self.nnz > _N_SHOWN))}}})"
        )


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
    values = allocate((min(shape),), native(as_dtype(dtype)))
    values[...] = 1
    diagonal = np.arange(len(values), dtype=index_dtype(len(values)))
    return SparseTensor._new(Pattern.canonical([diagonal, diagonal], shape, len(values)), values)
