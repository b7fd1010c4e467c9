"""Run an operation, and return a function that carries gradients back through it."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from sparsekit._accumulate.accumulate_n import accumulate_n
from sparsekit._core.arguments import as_array, check_choice, check_shape
from sparsekit._core.dtypes import REAL, family, native
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, layout, moving, scattering
from sparsekit._engine.statistics import rounded
from sparsekit._gradients import dense_rules, gathered_rules
from sparsekit._kernels.access.index import Index
from sparsekit._scatter.arguments import as_update_rows, read_coordinates
from sparsekit._scatter.gather import gather_index, gather_nd
from sparsekit._scatter.scatter import scatter_nd
from sparsekit._segment import gathered, reductions, statistics
from sparsekit._segment.dense import covered_axis, fill_empty
from sparsekit._segment.embedding import embedding_lookup_sparse, read_bags
from sparsekit._segment.ids import keep
from sparsekit._segment.pairs import Pairs, as_rows, read_pairs, reduce_pairs
from sparsekit._segment.segments import Segments

# A rule takes the op's arguments by name. It returns the result, and a function from a cotangent
# and the names that are wanted to a dict of gradients.
Backward = Callable[[Array, Collection[str]], dict[str, Any]]
Rule = Callable[[dict[str, Any]], tuple[Array, Backward]]


def _kept_index(index: Index) -> Index:
    return Index(indexes.flatten(index), (index.size,), index.drop)


def _segment(name: str, op: Callable[..., Array], given: dict[str, Any]) -> tuple[Array, Backward]:
    data = given["data"]
    segments = Segments(given["segment_ids"], given["num_segments"], mode=given["mode"])
    out = op(**{**given, "segment_ids": segments})
    axis, n_axes = covered_axis(data.shape, segments._shape, given["axis"]), len(segments._shape)
    options = [float(given["ddof"])] if "ddof" in given else []

    def backward(grad: Array, wanted: Collection[str]) -> dict[str, Any]:
        table = layout.as_table(data, axis, n_axes)
        n_rows = segments._groups.length if name in ("softmax", "cumsum") else segments.num_segments
        grad = grad.reshape(layout.with_rows(table, n_rows))
        return {"data": dense_rules.RULES[name](table, grad, segments._groups, *options)}

    return out, backward


def _kept_pairs(pairs: Pairs) -> Pairs:
    """Return pairs that hold their own row numbers and ids, each as one flat array."""
    return pairs._replace(rows=keep(pairs.rows), groups=keep(pairs.groups))


def _bags_backward(reduction: str, table: Array, pairs: Pairs, names: tuple[str, str]) -> Backward:
    """Return the backward pass of a gathering op whose table and weights have these `names`."""

    def backward(grad: Array, wanted: Collection[str]) -> dict[str, Any]:
        grad = grad.reshape(pairs.groups.size, *table.shape[1:])
        both = gathered_rules.gradients(
            reduction, table, grad, pairs, names[0] in wanted, names[1] in wanted
        )
        return dict(zip(names, both, strict=True))

    return backward


def _sparse_segment(name: str, given: dict[str, Any]) -> tuple[Array, Backward]:
    data = as_rows(given["data"], "data")
    names = ("indices", "segment_ids", "num_segments", "weights", "mode")
    pairs = _kept_pairs(read_pairs(data.shape, *[given[argument] for argument in names]))
    out = reduce_pairs(name, data, pairs)
    fill_empty(layout.as_table(out), pairs.groups, given["fill_value"])
    return out, _bags_backward(name, data, pairs, ("data", "weights"))


def _embedding(given: dict[str, Any]) -> tuple[Array, Backward]:
    out = embedding_lookup_sparse(**given)
    params, combiner = as_rows(given["params"], "params"), given["combiner"]
    pairs = _kept_pairs(read_bags(params, given["sp_ids"], given["sp_weights"], combiner))
    return out, _bags_backward(combiner, params, pairs, ("params", "sp_weights"))


def _scatter(given: dict[str, Any]) -> tuple[Array, Backward]:
    out, updates = scatter_nd(**given), given["updates"]
    index, batch_shape = read_coordinates(given["indices"], out.shape, given["mode"], updates)
    slice_shape, cells = out.shape[len(index.limits) :], _kept_index(index)

    def backward(grad: Array, wanted: Collection[str]) -> dict[str, Any]:
        rows = moving.take(grad.reshape(cells.size, *slice_shape), cells, batch_shape)
        if rows.size == updates.size:
            return {"updates": rows}
        spread = [a for a, n in enumerate(updates.shape) if n == 1]
        return {"updates": rows.sum(tuple(spread) if updates.ndim else None, dtype=float)}

    return out, backward


def _gather(given: dict[str, Any]) -> tuple[Array, Backward]:
    params = given["params"]
    index, batch_shape = gather_index(
        params.shape, given["indices"], given["batch_dims"], given["mode"]
    )
    slice_shape, cells = params.shape[len(index.limits) :], _kept_index(index)

    def backward(grad: Array, wanted: Collection[str]) -> dict[str, Any]:
        out = scattering.allocate_sums(params.shape, params.dtype)
        scattering.sum_into(out, cells, as_update_rows(grad, batch_shape, slice_shape))
        return {"params": out}

    return moving.take(params, index, batch_shape), backward


def _accumulate(given: dict[str, Any]) -> tuple[Array, Backward]:
    n_inputs = 0

    def counted() -> Any:
        nonlocal n_inputs
        for n_inputs, item in enumerate(given["inputs"], 1):
            yield _differentiable(item, f"inputs[{n_inputs - 1}]")

    inputs = given["inputs"]
    if isinstance(inputs, Iterable) and not hasattr(inputs, "shape"):  # the rest are refused
        inputs = list(counted()) if isinstance(inputs, list | tuple) else counted()
    out = accumulate_n(inputs, given["shape"], given["tensor_dtype"])
    return out, lambda grad, wanted: {"inputs": [grad.copy() for _ in range(n_inputs)]}


@functools.cache
def _rules() -> dict[Any, tuple[Rule, tuple[str, ...], inspect.Signature]]:
    """Map each operation to its rule, its differentiable arguments, and its signature."""
    rules: dict[Any, tuple[Rule, tuple[str, ...]]] = {
        embedding_lookup_sparse: (_embedding, ("params", "sp_weights")),
        scatter_nd: (_scatter, ("updates",)),
        gather_nd: (_gather, ("params",)),
        accumulate_n: (_accumulate, ("inputs",)),
    }
    for name in dense_rules.RULES:
        op = getattr(reductions, f"segment_{name}", None) or getattr(statistics, f"segment_{name}")
        rules[op] = (functools.partial(_segment, name, op), ("data",))
    for name in ("sum", "mean", "sqrt_n", "min", "max"):
        op = getattr(gathered, f"sparse_segment_{name}")
        rules[op] = (functools.partial(_sparse_segment, name), ("data", "weights"))
    return {op: (*rule, inspect.signature(op)) for op, rule in rules.items()}


def _differentiable(value: Any, name: str) -> Array:
    if value is None:
        raise ValueError(f"wrt names {name}, which was not given")
    array = as_array(getattr(value, "values", value) if name == "sp_weights" else value, name)
    if family(array.dtype, name) != REAL:
        raise TypeError(f"{name} has dtype {array.dtype}; expected real floats to differentiate")
    return array


def _read_wrt(wrt: Any, differentiable: tuple[str, ...]) -> tuple[str, ...]:
    if wrt is None:
        return differentiable[:1]
    names = tuple(wrt) if isinstance(wrt, tuple | list) else (wrt,)
    if not names:
        raise ValueError(f"wrt is {wrt!r}; expected at least one argument's name")
    for name in names:
        check_choice(name, differentiable, "wrt")
    return names


def vjp(
    op: Callable[..., Any], *args: Any, wrt: str | tuple[str, ...] | None = None, **kwargs: Any
) -> tuple[Array, Callable[[Any], Any]]:
    """Run `op`, and return its result with a function that carries a gradient back through it.

    Tied extremes share the gradient equally, products are right at zeros, and dropped rows get 0.
    The pullback may be called any number of times. It has its own copy of the ids and indices, and
    never reads the result, but it does read the values and weights: leave those unchanged.

    Parameters
    ----------
    op : function
        A segment or sparse-segment operation with a floating result, `embedding_lookup_sparse`,
        `scatter_nd`, `gather_nd` or `accumulate_n`.
    *args
        Its arguments. The values must be dense.
    wrt : str or tuple of str, optional
        The arguments to differentiate, which must be real floats. By default the values:
        ``data``, ``updates``, ``params`` or ``inputs``. The others are ``weights`` and
        ``sp_weights``.
    **kwargs
        Its keyword arguments.

    Returns
    -------
    out : ndarray
        The result of `op`.
    pullback : function
        Takes a cotangent of the shape of `out`, and returns the gradient, or a tuple of them if
        `wrt` is a tuple. Each is like its argument: a list for ``inputs``, and a `SparseTensor`
        for ``sp_weights``.

    Examples
    --------
    >>> out, pullback = sk.vjp(sk.segment_max, [7.0, 7.0, 1.0], [0, 0, 0])
    >>> pullback([1.0])
    array([0.5, 0.5, 0. ])
    """
    if not callable(op) or op not in _rules():
        raise TypeError(
            f"op is {getattr(op, '__name__', op)!r}; expected one of "
            + ", ".join(sorted(known.__name__ for known in _rules()))
        )
    rule, differentiable, signature = _rules()[op]
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    is_tuple = isinstance(wrt, tuple | list)
    names = _read_wrt(wrt, differentiable)
    primals = {name: _differentiable(given[name], name) for name in names if name != "inputs"}
    given.update({name: array for name, array in primals.items() if name != "sp_weights"})
    out, backward = rule(given)
    shape, dtype = out.shape, out.dtype
    if family(dtype) != REAL:
        raise TypeError(f"the result has dtype {dtype}; expected real floats to differentiate")

    def like_argument(name: str, gradient: Any) -> Any:
        if name == "inputs":
            return gradient
        primal = primals[name]
        gradient = rounded(np.asarray(gradient), native(primal.dtype)).reshape(primal.shape)
        return given[name].with_values(gradient) if name == "sp_weights" else gradient

    def pullback(cotangent: Any) -> Any:
        grad = as_array(cotangent, "cotangent")
        check_shape(grad, shape, "cotangent", "like the result")
        if family(grad.dtype, "cotangent") > REAL:
            raise TypeError(f"cotangent has dtype {grad.dtype}; expected real values")
        with np.errstate(all="ignore"):
            gradients = backward(rounded(grad, dtype), names)
        results = tuple([like_argument(name, gradients[name]) for name in names])
        return results if is_tuple else results[0]

    return out, pullback
