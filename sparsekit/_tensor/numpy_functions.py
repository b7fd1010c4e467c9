"""NumPy's functions on tensors. Those with a counterpart call it, and the rest refuse."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_array, as_axis, as_dtype, as_indices, as_shape, check_shape
from sparsekit._core.dtypes import native
from sparsekit._tensor import arithmetic, joining, products
from sparsekit._tensor.conversion import is_nonzero
from sparsekit._tensor.lookup import values_at
from sparsekit._tensor.order import coalesce, without_repeats
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.scipy_interop import as_tensor, detached, is_sparse
from sparsekit._tensor.storage import Storage
from sparsekit._tensor.ufuncs import spelled_out


def _reduction(name: str, *parameters: str, **fixed: Any) -> Callable[..., Any]:
    """Return a NumPy reduction whose positional arguments after `axis` are `parameters`."""

    def reduce(a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
        options |= zip(parameters, args, strict=False)
        options = {key: value for key, value in options.items() if value is not None}
        if "correction" in options:
            options["ddof"] = options.pop("correction")
        method = getattr(as_tensor(a, "a"), name)
        accepted = inspect.signature(method).parameters
        # A spread is computed in 64 bits anyway, so its dtype is only that of the result.
        dtype = options.pop("dtype") if "dtype" in options.keys() - accepted else None
        if refused := options.keys() - accepted:
            raise TypeError(f"the {name} of a SparseTensor takes no {', '.join(sorted(refused))}")
        result = method(axis, **options, **fixed)
        return result if dtype is None else result.astype(dtype)

    return reduce


def _zeros_like(
    a: Any, dtype: Any = None, order: Any = "K", subok: Any = True, shape: Any = None
) -> Any:
    shape = a.shape if shape is None else as_shape(shape, "shape")
    pattern = Pattern.of([np.empty(0, int) for _ in shape], shape, 0)
    return a._new(pattern, np.empty(0, a.dtype if dtype is None else native(as_dtype(dtype))))


def _full_like(a: Any, fill_value: Any, *args: Any, **options: Any) -> Any:
    if np.count_nonzero(fill_value):
        raise TypeError(
            f"fill_value is {fill_value!r}, which would fill a SparseTensor; expected 0"
        )
    return _zeros_like(a, *args, **options)


def _nonzero(a: Any) -> tuple[Any, ...]:
    if not a.ndim:
        raise ValueError("a has shape (); expected at least one axis")
    return tuple([c.astype(np.intp) for c in coalesce(a).eliminate_zeros()._pattern.coords])


def _chosen(condition: Any, choice: Any, wanted: bool, like: Storage, dtype: Any) -> Any:
    """Return `choice` as a tensor of `dtype`, with entries only where `condition` is `wanted`."""
    if isinstance(choice, Storage):
        choice = without_repeats(choice)
        pattern, values = choice._pattern, choice._values
    elif wanted and isinstance(condition, Storage):
        pattern = condition._pattern
        values = spelled_out(arithmetic.at_entries(pattern, choice))
    elif not np.count_nonzero(choice):
        return _zeros_like(like, dtype)
    else:
        raise TypeError(
            "numpy.where would fill the tensor with a dense choice that is not 0; "
            "use st.to_dense() for a dense array"
        )
    if isinstance(condition, Storage):
        flags = values_at(condition, pattern)
    else:
        flags = spelled_out(arithmetic.at_entries(pattern, condition))
    values = np.broadcast_to(np.asarray(values, dtype), pattern.nnz)
    return like._new(*pattern.select(np.broadcast_to(flags, pattern.nnz) == wanted, values))


def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return _nonzero(condition)
    if len(choices) != 2:
        raise ValueError("numpy.where has one choice; expected both x and y, or neither")
    given = dict(zip(("condition", "x", "y"), (condition, *choices), strict=True))
    tensors = {name: as_tensor(x, name) for name, x in given.items() if is_sparse(x)}
    like = next(iter(tensors.values()))
    for name, tensor in tensors.items():
        check_shape(tensor, like.shape, name, "like the other SparseTensor")
    flags, x, y = [
        tensors[name] if name in tensors else arithmetic.dense_operand(like, operand, name)
        for name, operand in given.items()
    ]
    flags = (
        flags.astype(bool) if "condition" in tensors else is_nonzero(as_array(flags, "condition"))
    )
    dtype = np.result_type(*[getattr(choice, "dtype", choice) for choice in (x, y)])
    first, second = _chosen(flags, x, True, like, dtype), _chosen(flags, y, False, like, dtype)
    return detached(first + second, *given.values())


def _broadcast_to(array: Any, shape: Any, subok: Any = False) -> Any:
    shape = as_shape(shape, "shape")
    if shape != (1,) * (len(shape) - array.ndim) + array.shape:
        raise TypeError(
            f"shape is {shape}, which would repeat the entries of a SparseTensor of shape "
            f"{array.shape}; use sk.concat() or sk.stack() for that"
        )
    return array.reshape(shape)


def _swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    axes = list(range(a.ndim))
    first, second = as_axis(axis1, a.ndim, "axis1"), as_axis(axis2, a.ndim, "axis2")
    axes[first], axes[second] = second, first
    return a.transpose(axes)


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    a = a.reshape(-1) if axis is None else a
    before = (slice(None),) * as_axis(axis or 0, a.ndim)
    return a[(*before, as_indices(indices, "indices"))]


def _concatenate(arrays: Any, axis: int | None = 0) -> Any:
    parts = [part.reshape(-1) for part in arrays] if axis is None else arrays
    return joining.concat(parts, axis or 0)


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    parts = joining.split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"indices_or_sections is {indices_or_sections}; expected a divisor of {ary.shape[axis]}"
        )
    return parts


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return as_tensor(a, "a").clip(min if a_min is None else a_min, max if a_max is None else a_max)


def _dot(a: Any, b: Any) -> Any:
    if not (np.ndim(a) and np.ndim(b)):
        return a * b
    return products.tensordot(a, b, (-1, max(np.ndim(b) - 2, 0)))


_SUMS, _SPREADS, _EXTREMES = (
    ("dtype", "out", "keepdims"),
    ("dtype", "out", "ddof", "keepdims"),
    ("out", "keepdims"),
)
_REDUCTIONS = {"sum": _SUMS, "prod": _SUMS, "mean": _SUMS, "var": _SPREADS, "std": _SPREADS}
_REDUCTIONS |= dict.fromkeys(["min", "max", "argmin", "argmax"], _EXTREMES)

_COUNTERPARTS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): _reduction(name, *names) for name, names in _REDUCTIONS.items()},
    **{
        getattr(np, f"nan{name}"): _reduction(name, *names, skipna=True)
        for name, names in _REDUCTIONS.items()
    },
    np.amin: _reduction("min", *_EXTREMES),
    np.amax: _reduction("max", *_EXTREMES),
    np.any: _reduction("any", *_EXTREMES),
    np.all: _reduction("all", *_EXTREMES),
    np.count_nonzero: _reduction("count_nonzero"),
    # NumPy answers these from a tensor's own attributes and methods.
    **{
        function: inspect.unwrap(function)
        for function in (
            np.shape,
            np.ndim,
            np.size,
            np.iscomplexobj,
            np.isrealobj,
            np.real,
            np.imag,
            np.transpose,
            np.moveaxis,
            np.squeeze,
        )
    },
    np.result_type: lambda *args: np.result_type(*[a.dtype if is_sparse(a) else a for a in args]),
    np.reshape: lambda a, shape: a.reshape(shape),
    np.ravel: lambda a: a.reshape(-1),
    np.expand_dims: lambda a, axis: a.expand_dims(axis),
    np.swapaxes: _swapaxes,
    np.broadcast_to: _broadcast_to,
    np.diagonal: lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2),
    np.take: _take,
    np.concatenate: _concatenate,
    np.stack: lambda arrays, axis=0: joining.stack(arrays, axis),
    np.split: _split,
    np.array_split: lambda ary, indices_or_sections, axis=0: joining.split(
        ary, indices_or_sections, axis
    ),
    np.astype: lambda x, dtype, *, copy=True: x.astype(dtype),
    np.copy: lambda a: a._new(a._pattern, a._values.copy()),
    np.round: lambda a, decimals=0: a.round(decimals),
    np.around: lambda a, decimals=0: a.round(decimals),
    np.clip: _clip,
    np.where: _where,
    np.nonzero: _nonzero,
    np.zeros_like: _zeros_like,
    np.empty_like: _zeros_like,
    np.full_like: _full_like,
    np.dot: _dot,
    np.tensordot: lambda a, b, axes=2: products.tensordot(a, b, axes),
    np.einsum: lambda *operands, optimize=False: products.einsum(*operands),
}


def dispatch(self: Storage, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if any(hasattr(kind, "__dask_graph__") for kind in types):
        return NotImplemented
    if function not in _COUNTERPARTS:
        # NotImplemented would do, but NumPy's own message gives no way out.
        raise TypeError(
            f"{function.__module__}.{function.__name__} does not take a SparseTensor; "
            "use st.to_dense() for a dense array"
        )
    counterpart = _COUNTERPARTS[function]
    options = {k: v for k, v in kwargs.items() if not (k == "out" and v is None)}
    try:
        inspect.signature(counterpart).bind(*args, **options)
    except TypeError as error:
        raise TypeError(f"numpy.{function.__name__} of a SparseTensor: {error}") from None
    return counterpart(*args, **options)
