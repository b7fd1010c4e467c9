"""Python's operators and NumPy's ufunc protocol for tensors."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from sparsekit._tensor.arithmetic import apply
from sparsekit._tensor.conversion import to_dense
from sparsekit._tensor.products import matmul
from sparsekit._tensor.storage import Storage


def _wraps_arrays(value: Any) -> bool:
    """Tell whether this is from Dask or xarray, which hold tensors and so take the lead."""
    return hasattr(value, "__dask_graph__")


def _unary(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda self: apply(ufunc, self)


def _binary(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda self, other: NotImplemented if _wraps_arrays(other) else apply(ufunc, self, other)


def _reflected(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda self, other: apply(ufunc, other, self)


class Operators(Storage):
    """The operators of a tensor that act on each cell by itself."""

    __slots__ = ()
    __array_priority__ = 100.0  # so that masked arrays and matrices hand over
    __pandas_priority__ = 5000  # and `series * st` comes here

    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    __add__, __radd__ = _binary(np.add), _reflected(np.add)
    __sub__, __rsub__ = _binary(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide), _reflected(np.divide)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide), _reflected(np.floor_divide)
    __mod__, __rmod__ = _binary(np.remainder), _reflected(np.remainder)
    __divmod__, __rdivmod__ = _binary(np.divmod), _reflected(np.divmod)
    __and__, __rand__ = _binary(np.bitwise_and), _reflected(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or), _reflected(np.bitwise_or)
    __xor__, __rxor__ = _binary(np.bitwise_xor), _reflected(np.bitwise_xor)
    __lshift__, __rlshift__ = _binary(np.left_shift), _reflected(np.left_shift)
    __rshift__, __rrshift__ = _binary(np.right_shift), _reflected(np.right_shift)
    __rpow__ = _reflected(np.power)

    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __hash__ = Storage.__hash__

    def __pow__(self, other: Any) -> Any:
        if type(other) is int and other == 2:  # as for NumPy's arrays
            return apply(np.square, self)
        return NotImplemented if _wraps_arrays(other) else apply(np.power, self, other)

    def __contains__(self, item: object) -> NoReturn:
        raise TypeError("`in` does not search a SparseTensor; use `item in st.coalesce().values`")

    def __bool__(self) -> NoReturn:
        raise TypeError("a SparseTensor has no truth value; use st.nnz or st.count_nonzero()")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(map(_wraps_arrays, inputs)):
            return NotImplemented
        out, is_matmul = options.pop("out", None), ufunc is np.matmul
        refused = set(options) - (set() if is_matmul else {"dtype", "casting"})
        if method != "__call__" or refused or (ufunc.signature and not is_matmul):
            call = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
            given = (
                f" with {', '.join(sorted(refused))}" if refused and method == "__call__" else ""
            )
            raise TypeError(f"{call}{given} does not take a SparseTensor; use st.to_dense()")
        if out is not None and (len(out) > 1 or not isinstance(out[0], np.ndarray)):
            raise TypeError(
                f"the out of {ufunc.__name__} is a {type(out[0]).__name__}; expected one dense "
                "array, since a SparseTensor never changes"
            )
        result = matmul(*inputs) if is_matmul else apply(ufunc, *inputs, **options)
        if out is None:
            return result
        np.copyto(out[0], to_dense(result) if isinstance(result, Storage) else result)
        return out[0]
