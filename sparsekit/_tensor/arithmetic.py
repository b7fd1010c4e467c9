"""Elementwise arithmetic. Implicit zeros stay zero in products, even against NaN."""

from typing import Any

import numpy as np

from sparsekit._core.arguments import as_array, check_shape
from sparsekit._core.dtypes import check_ordered, family
from sparsekit._core.typing import Array
from sparsekit._engine import moving
from sparsekit._kernels.sparse.union import Union
from sparsekit._tensor.conversion import to_dense
from sparsekit._tensor.order import coalesce, without_repeats
from sparsekit._tensor.pattern import Pattern, joint_ordering
from sparsekit._tensor.storage import Storage, Tensor, check_tensor


def _apply(ufunc: np.ufunc, left: Array, right: Array) -> Array:
    """Apply `ufunc`, reusing the memory of `left`, which must be private, if it can."""
    keeps_dtype = ufunc.resolve_dtypes((left.dtype, right.dtype, None))[-1] == left.dtype
    return ufunc(left, right, out=left if keeps_dtype else None)


def _combine(ufunc: np.ufunc, left: Tensor, right: Tensor) -> Tensor:
    """Apply `ufunc` where either tensor has an entry, or for a product where both have."""
    check_shape(right, left.shape, "the second SparseTensor", "like the first")
    family(left.dtype)
    family(right.dtype)
    left, right = coalesce(left), coalesce(right)
    if left._pattern is right._pattern:
        return left._new(left._pattern, ufunc(left._values, right._values))
    union = Union(*joint_ordering(left._pattern, right._pattern))
    if ufunc is np.multiply:
        in_right, in_left = union.shared()
        left_values, *coords = moving.compress(in_right, [left._values, *left._pattern.coords])
        (right_values,) = moving.compress(in_left, [right._values])
    else:
        coords = list(map(union.place, left._pattern.coords, right._pattern.coords))
        left_values, right_values = (
            union.place(left._values, None),
            union.place(None, right._values),
        )
    values = _apply(ufunc, left_values, right_values)
    return left._new(Pattern.canonical(coords, left.shape, len(values)), values)


def _dense_operand(tensor: Storage, operand: Any) -> Array:
    array = as_array(operand, "the other operand")
    if not isinstance(operand, int):  # one past 64 bits is an object here, yet NumPy takes it
        family(array.dtype, "the other operand")
    family(tensor.dtype)
    lengths = zip(array.shape[::-1], tensor.shape[::-1], strict=False)
    if array.ndim > tensor.ndim or any(m not in (1, n) for m, n in lengths):
        raise ValueError(
            f"the dense operand has shape {array.shape}; expected one that broadcasts to the "
            f"SparseTensor's {tensor.shape}"
        )
    return array


def add(ufunc: np.ufunc, tensor: Tensor, other: Any, reflected: bool = False) -> Any:
    """Add or subtract a tensor, which gives a tensor, or a dense array, which gives an array."""
    if isinstance(other, Storage):
        return _combine(ufunc, tensor, other)
    dense = _dense_operand(tensor, other)
    if dense.ndim == 0:
        raise TypeError(
            "adding a scalar to a SparseTensor would fill it; use map_values() for the stored "
            "entries, or to_dense()"
        )
    return ufunc(dense, to_dense(tensor)) if reflected else ufunc(to_dense(tensor), dense)


def scale(ufunc: np.ufunc, tensor: Tensor, other: Any) -> Any:
    """Multiply or divide the stored entries."""
    if isinstance(other, Storage):
        if ufunc is not np.multiply:
            refuse_division()
        return _combine(ufunc, tensor, other)
    dense = _dense_operand(tensor, other)
    tensor = without_repeats(tensor)
    if dense.size == 1:
        # A Python scalar must stay one, so that it does not widen the dtype.
        factors = other if np.isscalar(other) else dense.reshape(())
    else:
        first = tensor.ndim - dense.ndim
        varying = tensor._pattern.project([first + a for a, n in enumerate(dense.shape) if n != 1])
        factors = moving.take(dense.squeeze(), varying.by_cell().index)
    return tensor._new(tensor._pattern, ufunc(tensor._values, factors))


def refuse_division() -> None:
    raise TypeError(
        "dividing by a SparseTensor would divide by its implicit zeros; "
        "use map_values(np.reciprocal) and multiply"
    )


def _extreme(ufunc: np.ufunc, a: Tensor, b: Tensor) -> Tensor:
    for tensor, name in ((a, "a"), (b, "b")):
        check_tensor(tensor, name)
        check_ordered(tensor.dtype, name)
    with np.errstate(invalid="ignore"):  # bfloat16 warns of the NaN that it passes on
        return _combine(ufunc, a, b)


def maximum(a: Tensor, b: Tensor) -> Tensor:
    """Return the elementwise maximum of two tensors, implicit zeros included.

    Parameters
    ----------
    a, b : SparseTensor
        Of one shape. NaN propagates.

    Returns
    -------
    SparseTensor
        Canonical, with an entry wherever either has one.

    Examples
    --------
    >>> a, b = sk.SparseTensor.from_dense([-1, 2, 0]), sk.SparseTensor.from_dense([0, 1, 3])
    >>> sk.maximum(a, b).to_dense()
    array([0, 2, 3])
    """
    return _extreme(np.maximum, a, b)


def minimum(a: Tensor, b: Tensor) -> Tensor:
    """Return the elementwise minimum of two tensors, implicit zeros included.

    Parameters
    ----------
    a, b : SparseTensor
        Of one shape. NaN propagates.

    Returns
    -------
    SparseTensor
        Canonical, with an entry wherever either has one.

    Examples
    --------
    >>> a, b = sk.SparseTensor.from_dense([-1, 2, 0]), sk.SparseTensor.from_dense([0, 1, 3])
    >>> sk.minimum(a, b).to_dense()
    array([-1,  1,  0])
    """
    return _extreme(np.minimum, a, b)
