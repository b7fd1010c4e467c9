"""Run an operation, and return a function that carries gradients back through it."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from sparsekit._accumulate.accumulate_n import accumulate_n
from sparsekit._core.arguments import as_array, as_flag, check_choice, check_shape
from sparsekit._core.dtypes import REAL, family, native, rounded
from sparsekit._core.typing import Array, Shape
from sparsekit._engine import layout, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reductions import BY_NAME, Reduction
from sparsekit._gradients import bag_rules, segment_rules
from sparsekit._gradients.language import Bags, By, Library, Like, Operation
from sparsekit._gradients.primitives import as_segments, clip_rows, for_all_pairs
from sparsekit._kernels.access.index import Index
from sparsekit._scatter.arguments import gather_index, read_coordinates
from sparsekit._scatter.gather import gather_nd
from sparsekit._scatter.scatter import scatter_nd
from sparsekit._segment.dense import fill_empty
from sparsekit._segment.embedding import embedding_lookup_sparse, read_bags
from sparsekit._segment.ids import covered_axis, keep
from sparsekit._segment.pairs import Pairs, as_rows, read_pairs, reduce_pairs
from sparsekit._segment.segments import Segments
from sparsekit._segment.slices import IndexedSlices
from sparsekit._tensor.scipy_interop import as_tensor, detached

# A forward pass takes the op's arguments by name. It returns the result, and a function from a
# cotangent and the wanted arguments to their gradients.
Backward = Callable[[Array, Mapping[str, Like]], dict[str, Any]]
Forward = Callable[[dict[str, Any]], tuple[Any, Backward]]

NUMPY = Library()


def _by(groups: Groups, ids_shape: Shape, shape: Shape, axis: int = 0) -> By:
    mode = "drop" if groups.drops else "raise"
    return By(NUMPY, as_segments(groups, ids_shape), groups.size, shape, axis, mode)


def _segment(op: Operation, given: dict[str, Any]) -> tuple[Any, Backward]:
    given["data"] = data = as_array(given["data"], "data")
    segments = Segments(given["segment_ids"], given["num_segments"], mode=given["mode"])
    out = op(**{**given, "segment_ids": segments})
    axis = covered_axis(data.shape, segments._shape, given["axis"])
    if given.get("weights") is not None:
        given["weights"] = as_array(given["weights"], "weights")
    if isinstance(out, tuple):
        given["positions"] = moving.copy(out[1])
    elif segment_rules.reads_result(op):
        given["result"] = moving.copy(out)

    def backward(grad: Array, wanted: Mapping[str, Like]) -> dict[str, Any]:
        by = _by(segments._groups, segments._shape, data.shape, axis)
        return segment_rules.pull_back(op, by, grad, given, wanted)

    return out, backward


def _kept(pairs: Pairs) -> Pairs:
    """Return pairs that hold their own row numbers and ids, each as one flat array."""
    return pairs._replace(rows=keep(pairs.rows), groups=keep(pairs.groups))


def _bag_gradients(
    reduction: Reduction,
    table: Array,
    pairs: Pairs,
    is_sparse: bool,
    grad: Array,
    wanted: Mapping[str, Like],
) -> dict[str, Any]:
    rule, (rows, groups, weights, _) = bag_rules.BY_REDUCTION[reduction], pairs
    if weights is not None and math.prod(weights.shape[1:]) == 1:
        weights = weights.reshape(-1)
    grad, given = grad.reshape(groups.size, *table.shape[1:]), {"data": table, "weights": weights}

    def pull_back(rows: Groups, likes: Mapping[str, Like]) -> dict[str, Any]:
        bags = Bags(NUMPY, as_segments(rows), rows.size, as_segments(groups), groups.size)
        return rule.pull_back(bags, grad, given, likes)

    likes = dict(wanted)
    gradients: dict[str, Any] = {}
    if weights is not None and "weights" in wanted:
        likes["weights"] = wanted["weights"]._replace(shape=weights.shape)
    if is_sparse and "data" in wanted:
        used, slots = rows.used(in_order=True)
        like = likes.pop("data")._replace(shape=(len(used), *table.shape[1:]))
        values = pull_back(slots, {"data": like})["data"]
        gradients["data"] = IndexedSlices._trusted(values, used, table.shape)
    gradients |= pull_back(rows, likes)
    if "weights" in wanted:
        shape = wanted["weights"].shape
        # The pairs that stand in for empty bags come last, and are not the caller's.
        n_given = math.prod(shape) if pairs.kept is None else np.count_nonzero(pairs.kept)
        own = gradients["weights"][:n_given]
        gradients["weights"] = for_all_pairs(own, pairs).reshape(shape)
    return gradients


def _sparse_segment(reduction: Reduction, given: dict[str, Any]) -> tuple[Any, Backward]:
    data = as_rows(given["data"], "data")
    names = ("indices", "segment_ids", "num_segments", "weights", "mode")
    pairs = _kept(read_pairs(data.shape, *[given[name] for name in names]))
    if is_sparse := given.pop("sparse_grad", False):
        bag_rules.check_sparse_grad(reduction)
    out = reduce_pairs(reduction, data, pairs)
    fill_empty(layout.as_table(out), pairs.groups, given["fill_value"])
    return out, functools.partial(_bag_gradients, reduction, data, pairs, is_sparse)


def _clipped_bag_gradients(
    max_norm: float,
    reduction: Reduction,
    table: Array,
    pairs: Pairs,
    is_sparse: bool,
    grad: Array,
    wanted: Mapping[str, Like],
) -> dict[str, Any]:
    """Pull back to the clipped rows that are in use, and from there to the table."""
    used, slots = pairs.rows.used(in_order=True)
    rows = moving.take_rows(table, used)
    likes = {**wanted, "data": Like(rows.shape, rows.dtype)} if "data" in wanted else wanted
    clipped = clip_rows(rows, max_norm=max_norm)
    gradients = _bag_gradients(reduction, clipped, pairs._replace(rows=slots), False, grad, likes)
    if "data" in wanted:
        values = segment_rules.RULES[clip_rows].pull_back(
            By(NUMPY, None, None, rows.shape),
            gradients["data"],
            {"data": rows, "max_norm": max_norm},
            {"data": likes["data"]},
        )
        slices = IndexedSlices._trusted(values["data"], used, table.shape)
        gradients["data"] = slices if is_sparse else slices.to_dense()
    return gradients


def _embedding(given: dict[str, Any]) -> tuple[Any, Backward]:
    is_sparse = given.pop("sparse_grad", False)
    out = embedding_lookup_sparse(**given)
    params, reduction = as_rows(given["params"], "params"), BY_NAME[given["combiner"]]
    names = ("sp_ids", "sp_weights", "combiner", "default_id", "mode")
    pairs = _kept(read_bags(params, *[given[name] for name in names]))
    if is_sparse:
        bag_rules.check_sparse_grad(reduction)
    pull_back: Any = _bag_gradients
    if given["max_norm"] is not None:
        pull_back = functools.partial(_clipped_bag_gradients, float(given["max_norm"]))
    roles = {"params": "data", "sp_weights": "weights"}

    def backward(grad: Array, wanted: Mapping[str, Like]) -> dict[str, Any]:
        likes = {roles[name]: like for name, like in wanted.items()}
        gradients = pull_back(reduction, params, pairs, is_sparse, grad, likes)
        if "weights" in gradients:
            weights = as_tensor(given["sp_weights"], "sp_weights")
            result = weights.with_values(gradients["weights"])
            gradients["weights"] = detached(result, given["sp_weights"])
        return {name: gradients[roles[name]] for name in wanted}

    return out, backward


def _by_cell(index: Index, batch_shape: Shape, shape: Shape) -> By:
    """Return the cells of an array of `shape` that `index` names, as segments of the batch."""
    ids_shape = batch_shape or (1,)
    return _by(keep(Groups(index)), ids_shape, ids_shape + shape[len(index.limits) :])


def _scatter(given: dict[str, Any]) -> tuple[Any, Backward]:
    out, updates = scatter_nd(**given), given["updates"]
    by = _by_cell(*read_coordinates(given["indices"], out.shape, given["mode"], updates), out.shape)
    return out, lambda grad, wanted: segment_rules.SCATTER.pull_back(by, grad, {}, wanted)


def _gather(given: dict[str, Any]) -> tuple[Any, Backward]:
    out, shape = gather_nd(**given), given["params"].shape
    by = _by_cell(*gather_index(shape, given["indices"], given["batch_dims"], given["mode"]), shape)
    return out, lambda grad, wanted: segment_rules.GATHER.pull_back(by, grad, {}, wanted)


def _accumulate(given: dict[str, Any]) -> tuple[Any, Backward]:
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
def _operations() -> dict[Any, tuple[Forward, tuple[str, ...], inspect.Signature]]:
    """Map each operation to its forward pass, its differentiable arguments, and its signature."""
    known: dict[Any, tuple[Forward, tuple[str, ...]]] = {
        embedding_lookup_sparse: (_embedding, ("params", "sp_weights")),
        scatter_nd: (_scatter, ("updates",)),
        gather_nd: (_gather, ("params",)),
        accumulate_n: (_accumulate, ("inputs",)),
    }
    for op, rule in (segment_rules.REDUCING | segment_rules.ROWWISE).items():
        known[op] = (functools.partial(_segment, op), tuple(rule.pullbacks))
    for op, reduction in bag_rules.REDUCTIONS.items():
        known[op] = (functools.partial(_sparse_segment, reduction), ("data", "weights"))
    return {op: (*entry, inspect.signature(op)) for op, entry in known.items()}


def _in_c_order(gradient: Any) -> Any:
    is_array = isinstance(gradient, np.ndarray | np.generic)
    return np.asarray(gradient, order="C") if is_array else gradient


def _differentiable(value: Any, name: str) -> Array:
    if value is None:
        raise ValueError(f"wrt names {name}, which was not given")
    array = as_array(as_tensor(value, name).values if name == "sp_weights" else value, name)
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
    op: Callable[..., Any],
    *args: Any,
    wrt: str | tuple[str, ...] | None = None,
    sparse_grad: bool = False,
    **kwargs: Any,
) -> tuple[Any, Callable[[Any], Any]]:
    """Run `op`, and return its result with a function that carries a gradient back through it.

    Tied extremes share the gradient equally, and products are right at zeros. Dropped rows and
    absent items get 0, and so does whatever has a cotangent of 0, even if its result is NaN.

    The pullback may be called any number of times. It has its own copy of the ids and indices, and
    the result is yours to change, but it reads the values and weights: leave those as they are.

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
    sparse_grad : bool
        Return a table's gradient as `IndexedSlices`, sorted and distinct, at a cost that does not
        depend on its size. For the sum, mean and sqrt_n of ``sparse_segment_*`` and of
        `embedding_lookup_sparse`.
    **kwargs
        Its keyword arguments.

    Returns
    -------
    out : ndarray
        The result of `op`. Of `segment_topk`'s two, the values take the cotangent.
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
    if not callable(op) or op not in _operations():
        raise TypeError(
            f"op is {getattr(op, '__name__', op)!r}; expected one of "
            + ", ".join(sorted(known.__name__ for known in _operations()))
        )
    forward, differentiable, signature = _operations()[op]
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    if as_flag(sparse_grad, "sparse_grad"):
        if op is not embedding_lookup_sparse and op not in bag_rules.REDUCTIONS:
            raise ValueError(
                f"sparse_grad is True for {op.__name__}; expected an operation that reads rows of "
                "a table, such as sparse_segment_sum"
            )
        given["sparse_grad"] = True
    is_tuple = isinstance(wrt, tuple | list)
    names = _read_wrt(wrt, differentiable)
    primals = {name: _differentiable(given[name], name) for name in names if name != "inputs"}
    wanted = {name: Like(array.shape, native(array.dtype)) for name, array in primals.items()}
    given.update({name: array for name, array in primals.items() if name != "sp_weights"})
    out, backward = forward(given)
    values = out[0] if isinstance(out, tuple) else out
    shape, dtype = values.shape, values.dtype
    if family(dtype) != REAL:
        raise TypeError(f"the result has dtype {dtype}; expected real floats to differentiate")

    def pullback(cotangent: Any) -> Any:
        grad = as_array(cotangent, "cotangent")
        check_shape(grad, shape, "cotangent", "like the result")
        if family(grad.dtype, "cotangent") > REAL:
            raise TypeError(f"cotangent has dtype {grad.dtype}; expected real values")
        with np.errstate(all="ignore"):
            gradients = backward(rounded(grad, dtype), wanted)
        results = tuple([_in_c_order(gradients[name]) for name in names])
        return results if is_tuple else results[0]

    return out, pullback
