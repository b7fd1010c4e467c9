"""Ufuncs of tensors. Implicit zeros stay zero in products, even against NaN."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_array, check_shape
from sparsekit._core.dtypes import check_ordered, family
from sparsekit._engine import moving
from sparsekit._tensor.conversion import to_dense
from sparsekit._tensor.order import coalesce, without_repeats
from sparsekit._tensor.pairing import unite, united_pattern
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.scipy_interop import as_tensor, detached, is_sparse
from sparsekit._tensor.storage import Storage, Tensor
from sparsekit._tensor.ufuncs import Spread, evaluate, find_loop

_NEED_BOTH = (np.multiply, np.logical_and, np.bitwise_and)  # zero if either operand is implicit
_DIVISIONS = (np.true_divide, np.floor_divide, np.remainder, np.fmod, np.divmod)


def dense_operand(tensor: Storage, operand: Any, name: str = "the other operand") -> Any:
    """Return a Python scalar as it is, lest it widen the dtype, and else an array of numbers.

    The array broadcasts to the tensor, and repeats nothing along axes of stride 0.
    """
    if type(operand) in (int, float, complex):
        return operand
    array = as_array(operand, name)
    family(array.dtype, name)
    lengths = zip(array.shape[::-1], tensor.shape[::-1], strict=False)
    if array.ndim > tensor.ndim or any(m not in (1, n) for m, n in lengths):
        raise ValueError(
            f"{name} has shape {array.shape}; expected one that broadcasts to the "
            f"SparseTensor's {tensor.shape}"
        )
    if 0 in array.strides:
        return array[tuple([slice(None if stride else 1) for stride in array.strides])]
    return array


def at_entries(pattern: Pattern, dense: Any) -> Any:
    """Return a `dense_operand` as `evaluate` takes it for the entries of a pattern."""
    if not isinstance(dense, np.ndarray):
        return dense
    if dense.size == 1:
        return dense.reshape(())
    first = len(pattern.shape) - dense.ndim
    axes = [first + a for a, n in enumerate(dense.shape) if n != 1]
    if len(axes) == 1:
        return Spread(dense.reshape(-1), pattern.axes[axes[0]])
    return moving.take(dense.squeeze(), pattern.project(axes).by_cell().index)


def _gives_zero(ufunc: np.ufunc, *operands: Any, **options: Any) -> bool:
    """Tell whether the result is 0 throughout, where a dtype stands for its zero."""
    zeros = [np.zeros((), o) if isinstance(o, np.dtype) else o for o in operands]
    with np.errstate(all="ignore"):
        results = ufunc(*zeros, **options)
    return not any(map(np.count_nonzero, results if ufunc.nout > 1 else [results]))


_cached_gives_zero = functools.lru_cache(256, typed=True)(_gives_zero)


def _check_keeps_zeros(ufunc: np.ufunc, operands: list[Any], options: dict[str, Any]) -> None:
    stand_ins = [o.dtype if isinstance(o, Storage) else o for o in operands]
    # Floats are no keys, since 0.0 equals -0.0.
    is_key = not options and all(isinstance(o, (np.dtype, int)) for o in stand_ins)
    if (_cached_gives_zero if is_key else _gives_zero)(ufunc, *stand_ins, **options):
        return
    if ufunc in _DIVISIONS and isinstance(operands[1], Storage):
        raise TypeError(
            "dividing by a SparseTensor would divide by its implicit zeros; "
            "multiply by st.map_values(lambda values: 1 / values) instead"
        )
    raise TypeError(
        f"{ufunc.__name__} is not 0 where a SparseTensor is, so it would fill the tensor; "
        "use st.map_values() for the stored entries, or st.to_dense()"
    )


def _tensors(like: Storage, pattern: Pattern, results: Any) -> Any:
    if type(results) is tuple:
        return tuple([like._new(pattern, values) for values in results])
    return like._new(pattern, results)


def _map(ufunc: np.ufunc, tensor: Storage, operands: list[Any], options: dict[str, Any]) -> Any:
    """Apply a ufunc to one tensor and any dense operands."""
    scales = ufunc is np.multiply or (ufunc is np.divide and operands[0] is tensor)
    if not scales:
        _check_keeps_zeros(ufunc, operands, options)
    merged = without_repeats(tensor)
    pattern = merged._pattern
    staged = [merged._values if o is tensor else at_entries(pattern, o) for o in operands]
    return _tensors(tensor, pattern, evaluate(ufunc, staged, pattern.nnz, **options))


def _combine(ufunc: np.ufunc, left: Storage, right: Storage, options: dict[str, Any]) -> Any:
    """Apply a ufunc where either tensor has an entry, or for a product where both have."""
    check_shape(right, left.shape, "the second SparseTensor", "like the first")
    _check_keeps_zeros(ufunc, [left, right], options)
    are_alike = left._pattern is right._pattern
    left, right = coalesce(left), coalesce(right)
    pattern, values = left._pattern, [left._values, right._values]
    if not are_alike:
        union = unite(left._pattern, right._pattern)
        loop = None if options else find_loop(ufunc, left.dtype, right.dtype)
        if ufunc in _NEED_BOTH:
            in_right, in_left = union.shared()
            pattern, values[0] = pattern.select(in_right, left._values)
            (values[1],) = moving.compress(in_left, [right._values])
            if len(values[1]) != pattern.nnz:
                raise RuntimeError("a tensor's indices were changed after it was made from them")
        elif loop:
            casts = [v.astype(d, copy=False) for v, d in zip(values, loop.dtypes, strict=False)]
            result = union.combine(loop, *casts)
            return left._new(united_pattern(union, pattern, right._pattern, len(result)), result)
        else:
            values = [union.place(left._values, None), union.place(None, right._values)]
            pattern = united_pattern(union, pattern, right._pattern, len(values[0]))
    return _tensors(left, pattern, evaluate(ufunc, values, pattern.nnz, **options))


def apply(ufunc: np.ufunc, *inputs: Any, **options: Any) -> Any:
    """Return `ufunc(*inputs)` as a tensor, or as an array for a sum with a dense array."""
    operands = [as_tensor(x, "the other operand") if is_sparse(x) else x for x in inputs]
    first, *others = tensors = [x for x in operands if isinstance(x, Storage)]
    for tensor in tensors:
        family(tensor.dtype)
    if others:
        if len(operands) > 2:
            raise TypeError(f"{ufunc.__name__} takes one SparseTensor at most; use st.to_dense()")
        result = _combine(ufunc, first, others[0], options)
        if inputs[0] is first and inputs[1] is others[0]:
            return result
        if type(result) is tuple:
            return tuple([detached(part, *inputs) for part in result])
        return detached(result, *inputs)
    operands = [x if x is first else dense_operand(first, x) for x in operands]
    is_sum = ufunc is np.add or ufunc is np.subtract
    if is_sum and any(x is not first and np.ndim(x) for x in operands):
        return ufunc(*[to_dense(x) if x is first else x for x in operands], **options)
    return _map(ufunc, first, operands, options)


def clip(self: Tensor, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Tensor:
    """Limit the values, after merging any repeats. Limits that exclude 0 are a `TypeError`.

    Parameters
    ----------
    min, max : array_like, optional
        Scalars, or arrays that broadcast to the tensor.

    Examples
    --------
    >>> sk.SparseTensor.from_dense([-5, 0, 2, 9]).clip(-1, 3).to_dense()
    array([-1,  0,  2,  3])
    """
    check_ordered(self.dtype, "values")
    if self.dtype.kind in "iu":  # as in NumPy, a Python integer may lie beyond the dtype
        limits = np.iinfo(self.dtype)
        min = None if type(min) is int and min < limits.min else min
        max = None if type(max) is int and max > limits.max else max
    tensor = self
    for ufunc, limit, name in (np.maximum, min, "min"), (np.minimum, max, "max"):
        if limit is not None:
            limit = as_tensor(limit, name) if is_sparse(limit) else dense_operand(self, limit, name)
            tensor = apply(ufunc, tensor, limit)
    return detached(tensor, min, max)


def _extreme(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    left, right = as_tensor(a, "a"), as_tensor(b, "b")
    check_ordered(left.dtype, "a")
    check_ordered(right.dtype, "b")
    with np.errstate(invalid="ignore"):  # bfloat16 warns of the NaN that it passes on
        return detached(_combine(ufunc, left, right, {}), a, b)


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
