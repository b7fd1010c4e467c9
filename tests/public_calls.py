"""A call of every public name, each with the same computation in plain NumPy."""

import operator
import tempfile
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import numpy as np
import scipy.sparse
import scipy.stats
from argument_kinds import (
    ANY_DTYPE,
    AXIS,
    FILL,
    FLAG,
    FUNCTION_TYPES,
    MODE,
    ORDERED,
    SIZES,
    Elements,
    Ids,
    Length,
    Mask,
    Offsets,
    Option,
    Self,
    Target,
    Tensor,
    UfuncOperand,
    Values,
    choice,
    dtype_option,
)
from oracles import BAG_OPS, ORDERING_OPS, REDUCTIONS, SEGMENT_OPS, bag_loop, segment_loop, widened
from sampling import BFLOAT16, FLOATS, INTEGERS, NUMBERS, inside
from tensor_helpers import dense_of

import sparsekit as sk

TEXT = [np.dtype(code) for code in ("U3", "S3", "T", "O")]


@dataclass
class Call:
    """`run` takes the arguments by name, and `reference` the leading ones by position."""

    name: str
    reference: object
    arguments: dict
    run: object


CALLS = []


def add(name, reference, /, run=None, **arguments):
    run = run or operator.attrgetter(name.split()[0])(sk)
    CALLS.append(Call(name, reference, arguments, run))


def member(name, reference, /, dtypes=NUMBERS, run=None, **arguments):
    """Add a member of SparseTensor, whose reference takes the dense array."""
    add(f"SparseTensor.{name}", on_dense(reference), run, self=Self("rc", dtypes), **arguments)


def on_dense(reference):
    return lambda *given: reference(*[dense_of(x) if hasattr(x, "nnz") else x for x in given])


def with_entries(st, values):
    dense = np.zeros(st.shape, values.dtype)
    dense[st.coords] = values
    return dense


def numbers(op):
    return ORDERED if op in ORDERING_OPS else NUMBERS


# Segments

IDS = {"segment_ids": Ids("n"), "num_segments": Length("k", sizes_result=True)}
PAIRS = {"indices": Ids("n", limits="r"), "segment_ids": Ids("n")}
ALONG = {"axis": AXIS, "skipna": FLAG, "mode": MODE}
OF_TENSORS = ("sum", "prod", "mean", "sqrt_n", "min", "max", "var", "std", "any", "all", "median")


def rows(dtypes, op=None):
    return Values("nd", dtypes=dtypes, may_be_sparse=op in OF_TENSORS)


def counted(ids, n_segments, *_):
    return np.array([(ids == segment).sum() for segment in range(n_segments)])


def by_segment(op, data, ids, n_segments, *_):
    return segment_loop(op, data, ids, n_segments)


def by_bag(op, data, indices, ids, n_segments, weights, *_):
    return bag_loop(op, data, indices, ids, n_segments, weights)


def bag_gradient(op, grad, indices, ids, n_rows, weights, *_):
    return bag_loop(op, np.eye(n_rows), indices, ids, len(grad), weights).T @ widened(grad)


def looked_up(params, sp_ids, sp_weights, combiner):
    bags = sp_ids.coords[0]
    return bag_loop(combiner, params, sp_ids.values, bags, sp_ids.shape[0], sp_weights.values)


for op in SEGMENT_OPS:
    options = {"fill_value": FILL}
    if op in ("softmax", "cumsum"):
        options = {"num_segments": Length("k")}
    elif op in ("sum", "prod", "mean"):
        options["dtype"] = dtype_option()
    elif op in ("var", "std"):
        options["ddof"] = Option(0, wrong_types=("1", None, 1j))
    arguments = {"data": rows(numbers(op), op), **IDS, **options, **ALONG}
    add(f"segment_{op}", partial(by_segment, op), **arguments)
for op in BAG_OPS:
    arguments = {"data": Values("rd", dtypes=numbers(op)), **PAIRS, **IDS}
    arguments |= {"weights": Values("n", dtypes=ORDERED), "mode": MODE}
    add(f"sparse_segment_{op}", partial(by_bag, op), **arguments, fill_value=FILL)
for op in ("sum", "mean", "sqrt_n"):
    arguments = {"grad": Values("kd"), **PAIRS, "output_dim0": Length("r", sizes_result=True)}
    arguments |= {"weights": Values("n", dtypes=ORDERED), "mode": MODE}
    add(f"sparse_segment_{op}_grad", partial(bag_gradient, op), **arguments)
add("segment_count", counted, **IDS, mode=MODE)
add("Segments", counted, lambda **given: sk.Segments(**given).counts, **IDS, mode=MODE)
add(
    "Segments.from_offsets",
    np.diff,
    lambda offsets: sk.Segments.from_offsets(offsets).counts,
    offsets=Offsets("k"),
)
add(
    "Segments.from_lengths",
    lambda lengths: np.repeat(np.arange(len(lengths)), lengths.astype(int)),
    lambda lengths: sk.Segments.from_lengths(lengths).ids,
    lengths=Offsets("k"),
)
add(
    "embedding_lookup_sparse",
    looked_up,
    params=Values("rd"),
    sp_ids=Tensor("kc", INTEGERS, int),
    sp_weights=Tensor("kc", ORDERED),
    combiner=choice("mean"),
)
add(
    "IndexedSlices",
    lambda values, indices, shape: segment_loop(
        "sum", values, indices, shape[0], dtype=values.dtype
    ),
    values=Values("nd"),
    indices=Ids("n"),
    dense_shape=Length("kd"),
)
add(
    "vjp",
    lambda data, ids, n, cotangent, *_: (ids[:, None] == np.arange(n)) @ widened(cotangent),
    lambda cotangent, **given: sk.vjp(sk.segment_sum, **given)[1](cotangent),
    data=Values("nd", dtypes=FLOATS),
    **IDS,
    cotangent=Values("kd", dtypes=ORDERED),
    wrt=Option("data", ("segment_ids", ())),
    mode=MODE,
)

# Group-by. The references take one column of one segment at a time.


def per_segment(reduce_items, data, ids, n_segments, *_, empty=0):
    items = widened(data) if data.dtype in NUMBERS else data
    out = np.full((n_segments, data.shape[1], *np.shape(empty)), empty, object)
    for segment, column in np.ndindex(out.shape[:2]):
        if (ids == segment).any():
            out[segment, column] = reduce_items(items[ids == segment, column])
    return out.astype(complex) if data.dtype in NUMBERS else out


def per_row(map_items, data, ids, n_segments, *_, dropped=0):
    out = np.full(data.shape, dropped, complex)
    for segment, column in np.ndindex(n_segments, data.shape[1]):
        out[ids == segment, column] = map_items(widened(data)[ids == segment, column])
    return out


def picked(end, data, ids, n_segments, *_):
    out = np.zeros((n_segments, data.shape[1]), data.dtype)
    if data.dtype.kind in "fcM" or data.dtype == BFLOAT16:
        out[...] = "NaT" if data.dtype.kind == "M" else np.nan
    for segment in set(ids.tolist()) & set(range(n_segments)):
        out[segment] = data[ids == segment][end]
    return out


def top_two(data, ids, n_segments, *_):
    values = np.zeros((n_segments, 2, data.shape[1]))
    positions = np.zeros(values.shape, int)
    for segment, column in np.ndindex(n_segments, data.shape[1]):
        members = np.flatnonzero(ids == segment)
        best = members[np.argsort(-data[members, column].astype(float), kind="stable")[:2]]
        values[segment, : len(best), column] = data[best, column]
        positions[segment, :, column] = [*best, len(ids), len(ids)][:2]
    return values, positions


def weighted(op, data, ids, n_segments, weights, *_):
    sums = segment_loop("sum", widened(data) * widened(weights)[:, None], ids, n_segments)
    totals = segment_loop("sum", widened(weights), ids, n_segments)[:, None]
    return sums / np.maximum(totals, 1) if op == "mean" else sums


def keyed(keys):
    segments = sk.Segments.from_keys(keys)
    return *segments.keys, segments.ids


ZERO = Option(0, ([1, 2],), ("a",))
for op, dtypes, reduce_items, empty in [
    ("any", NUMBERS, np.any, False),
    ("all", NUMBERS, np.all, True),
    ("nunique", [*ORDERED, *TEXT], lambda items: len(set(items)), 0),
    ("median", ORDERED, np.median, np.nan),
]:
    reference = partial(per_segment, reduce_items, empty=empty)
    add(f"segment_{op}", reference, data=rows(dtypes, op), **IDS, fill_value=FILL, **ALONG)
for op, end in ("first", 0), ("last", -1):
    add(f"segment_{op}", partial(picked, end), data=rows(ANY_DTYPE), **IDS, **ALONG)
for op, ufunc in ("cumprod", np.multiply), ("cummin", np.minimum), ("cummax", np.maximum):
    arguments = {"data": rows(numbers(op[3:])), **IDS, "num_segments": Length("k"), **ALONG}
    add(f"segment_{op}", partial(per_row, ufunc.accumulate), **arguments)
add(
    "segment_rank",
    partial(per_row, scipy.stats.rankdata, dropped=np.nan),
    data=rows(ORDERED),
    **IDS | {"num_segments": Length("k")},
    method=choice("average"),
    **ALONG,
)
add(
    "segment_quantile",
    partial(per_segment, partial(np.quantile, q=0.25), empty=np.nan),
    data=rows(ORDERED, "median"),
    **IDS,
    q=Option(0.25, (1.5, -0.5), ("a", 1j)),
    method=choice("linear"),
    fill_value=FILL,
    **ALONG,
)
add(
    "segment_topk",
    top_two,
    data=rows(ORDERED),
    **IDS | {"num_segments": Length("k")},
    k=Option(2, (-1,), (2.0, "2", None)),
    largest=Option(True, wrong_types=("yes", None)),
    fill_value=ZERO,
    **ALONG,
)
add(
    "segment_stats",
    lambda *given: [per_segment(f, *given) for f in (np.max, len, np.median, np.var)],
    lambda **given: list(sk.segment_stats(**given).values()),
    data=rows(ORDERED),
    **IDS,
    stats=Option(("max", "count", "median", "var"), wrong_types=(None,)),
    fill_value=ZERO,
    **ALONG,
)
for op in REDUCTIONS:
    add(
        f"segment_{op} that skips",
        lambda data, ids, n, *_, op=op: segment_loop(op, data, ids, n, fill_value=0),
        data=rows(numbers(op), op),
        **IDS,
        skipna=Option(True),
        fill_value=ZERO,
        mode=MODE,
    )
for op in ("sum", "mean"):
    arguments = {"data": rows(NUMBERS, op), **IDS, "weights": Values("n", dtypes=ORDERED)}
    add(f"segment_{op} with weights", partial(weighted, op), **arguments, mode=MODE)
add(
    "Segments.expand",
    lambda values: values[::-1],
    lambda values: sk.Segments(np.arange(SIZES["k"])[::-1]).expand(values),
    values=Values("kd", dtypes=ANY_DTYPE),
)
add(
    "Segments.from_keys",
    partial(np.unique, return_inverse=True),
    keyed,
    keys=Values("n", dtypes=[dtype for dtype in ANY_DTYPE if dtype.kind != "c"]),
)
add(
    "Segments.from_bins",
    lambda samples: np.histogram(samples.astype(float), [0, 1, 1.5, 2])[0],
    lambda samples: sk.Segments.from_bins(samples, edges=[[0, 1, 1.5, 2]]).counts,
    samples=Values("n", dtypes=ORDERED),
)

# Scatter and gather

COORDINATES = Ids("n2", limits="rc")
UFUNCS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "min": np.minimum}
UFUNCS |= {"max": np.maximum, "update": lambda held, update: update}


def scattered(op, target, indices, updates, *_):
    out = target.copy()
    for position in np.flatnonzero(inside(indices, target.shape)):
        cell = tuple(indices[position])
        out[cell] = UFUNCS[op](out[cell], updates[position])
    return out


def scattered_anew(indices, updates, shape, *_):
    return scattered("add", np.zeros(shape, updates.dtype), indices, updates)


def gathered(params, indices, *_):
    kept = inside(indices, params.shape)
    out = np.zeros((len(indices), *params.shape[2:]), params.dtype)
    out[kept] = params[tuple(indices[kept].T)]
    return out


for op in UFUNCS:
    add(
        f"scatter_nd_{op}",
        partial(scattered, op),
        target=Target("rcd", dtypes=[*FLOATS, *([] if op in ORDERING_OPS else NUMBERS[-2:])]),
        indices=COORDINATES,
        updates=Values("nd", may_be_scalar=True, dtypes=ORDERED),
        mode=MODE,
    )
add(
    "scatter_nd",
    scattered_anew,
    indices=COORDINATES,
    updates=Values("nd", may_be_scalar=True),
    shape=Length("rcd", sizes_result=True),
    mode=MODE,
)
LOOK_UP = {"indices": COORDINATES, "batch_dims": Option(0, (-1, 3), (0.5,)), "mode": MODE}
add("gather_nd", gathered, params=Values("rcd", dtypes=ANY_DTYPE, may_be_sparse=True), **LOOK_UP)
add("gather_nd of a tensor", on_dense(gathered), params=Self("rc", ANY_DTYPE), **LOOK_UP)

# SparseTensor

SCIPY_DTYPES = [dtype for dtype in NUMBERS if dtype not in (BFLOAT16, np.float16)]
AXES = Option((1, 0), ((0, 0),), ("ab",))


def softmax(dense, axis):
    powers = np.exp(widened(dense)) * (dense != 0)
    return powers / np.maximum(powers.sum(axis, keepdims=True), 1)


def along_axis(name, dense, axis, _):
    return getattr(widened(dense), name)(axis)


def adjoint_product(a, x):
    return widened(a).conj().T @ widened(x)


def rows_filled(dense, value):
    out, was_empty = dense.copy(), ~dense.astype(bool).any(1)
    out[was_empty, :1] = value
    return out, was_empty


def through_file(write, read, st):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "tensor"), st)
        return read(Path(folder, "tensor"))


add(
    "SparseTensor",
    lambda indices, values, shape: scattered(
        "update", np.zeros(shape, values.dtype), indices, values
    ),
    lambda **given: sk.SparseTensor(**given).coalesce("last"),
    indices=COORDINATES,
    values=Values("n", may_be_scalar=True, dtypes=ANY_DTYPE),
    dense_shape=Length("rc"),
)
add("SparseTensor.from_dense", np.copy, array=Values("rc", may_be_scalar=True, dtypes=ANY_DTYPE))
add(
    "SparseTensor.from_scipy",
    lambda matrix: matrix.toarray(),
    matrix=Option(scipy.sparse.eye_array(3), wrong_types=(np.eye(3), sk.eye(3))),
)
add(
    "SparseTensor.retain",
    lambda st, keep: with_entries(st, np.where(keep, st.values, np.zeros((), st.dtype))),
    self=Self("rc", ANY_DTYPE),
    keep=Mask("n"),
)
add(
    "SparseTensor.with_values",
    with_entries,
    self=Self("rc", ANY_DTYPE),
    values=Values("n", dtypes=ANY_DTYPE),
)
member("to_dense", lambda x, _: x, ANY_DTYPE, default_value=Option(None, ([1, 2],), ("a",)))
member(
    "to_scipy",
    lambda x, _: x,
    SCIPY_DTYPES,
    lambda self, format: self.to_scipy(format).toarray(),
    format=choice("csr"),
)
for name in ("reorder", "eliminate_zeros"):
    member(name, np.copy, ANY_DTYPE)
member("coalesce", lambda x, _: x, ANY_DTYPE, reduce=choice("sum"))
member(
    "boolean_mask",
    lambda x, mask, *_: x[mask],
    ANY_DTYPE,
    mask=Mask("r"),
    axis=AXIS,
    compact=Option(True),
)
member("take", np.take, ANY_DTYPE, indices=Ids("d", True, limits="r"), axis=AXIS)
member("map_values", lambda x, fn: fn(x), ANY_DTYPE, fn=Option(np.copy, (), FUNCTION_TYPES))
member("astype", np.ndarray.astype, ANY_DTYPE, dtype=dtype_option(bool))
member("softmax", softmax, ORDERED, axis=AXIS)
member("transpose", np.transpose, ANY_DTYPE, axes=AXES)
member("T", np.transpose, ANY_DTYPE, lambda self: self.T)
member("reshape", np.reshape, ANY_DTYPE, shape=Length("cr"))
member("reset_shape", lambda x, _: x, ANY_DTYPE, shape=Length("rc"))
member("expand_dims", np.expand_dims, ANY_DTYPE, axis=AXIS)
add("SparseTensor.squeeze", on_dense(np.squeeze), self=Self("1rc", ANY_DTYPE), axis=AXIS)
for name in ("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all"):
    member(name, partial(along_axis, name), numbers(name), axis=AXIS, skipna=FLAG)
add("SparseTensor.real", on_dense(np.real), lambda self: self.real, self=UfuncOperand("rc"))
member("imag", np.imag, run=lambda self: self.imag)
member("conj", np.conj)
member("round", np.round, NUMBERS[1:], decimals=Option(1, wrong_types=(0.5, "1")))
member("clip", np.clip, ORDERED, min=Option(0), max=Option(1))
member("diagonal", np.diagonal, ANY_DTYPE, offset=Option(-1, wrong_types=(0.5, "1")))
member("topk", lambda x, *_: x, ORDERED, k=Option(5, (-1,), (2.0, None)), axis=AXIS)
for name, letters in {"matvec": "c", "matmat": "cd", "rmatvec": "r", "rmatmat": "rd"}.items():
    product = adjoint_product if name[0] == "r" else lambda a, x: widened(a) @ widened(x)
    member(name, product, x=Values(letters, may_be_sparse=True))
member("count_nonzero", np.count_nonzero, ANY_DTYPE, axis=AXIS)
member("fill_empty_rows", rows_filled, ANY_DTYPE, default_value=Option(1, ([1, 2],), ("a",)))
add(
    "SparseTensor.to_indicator",
    on_dense(lambda x, size: (x[..., None] == np.arange(size)).any(1) & (np.arange(size) > 0)),
    self=Self("rc", INTEGERS, int),
    vocab_size=Length("k", sizes_result=True),
)
member("__getitem__", lambda x: x[::-2, None], ANY_DTYPE, lambda self: self[::-2, None])
member("__iter__", list, ANY_DTYPE, lambda self: list(self))
member("__abs__", np.abs, run=lambda self: abs(self))
member("__neg__", np.negative, NUMBERS[1:], lambda self: -self)
for name in ("add", "sub", "mul", "truediv", "matmul"):
    apply = getattr(operator, name)
    is_product, may_be_scalar = name == "matmul", name != "matmul"
    member(
        f"__{name}__",
        apply,
        run=lambda self, other, apply=apply: apply(self, other),
        other=Values("cd" if is_product else "rc", may_be_scalar, may_be_sparse=True),
    )
    if name != "truediv":
        member(
            f"__r{name}__",
            lambda x, other, apply=apply: apply(other, x),
            other=Values("dr" if is_product else "rc", may_be_scalar, may_be_sparse=True),
        )
        member(
            f"__{name}__ of tensors",
            apply,
            run=lambda self, other, apply=apply: apply(self, other),
            other=Self("cd" if is_product else "rc"),
        )
for name, dtypes, other in [
    ("ne", NUMBERS, 0),
    *[(name, ORDERED, 0) for name in ("lt", "gt")],
    ("le", ORDERED, -1.0),
    ("ge", ORDERED, 2),
    ("eq", NUMBERS, 2),
    ("pow", NUMBERS, 3),
    *[(name, ORDERED, 2) for name in ("floordiv", "mod", "divmod")],
    *[(name, INTEGERS, 1) for name in ("and", "lshift", "rshift")],
    *[(name, INTEGERS, 0) for name in ("or", "xor")],
]:
    apply = divmod if name == "divmod" else getattr(operator, f"__{name}__")
    add(
        f"SparseTensor.__{name}__",
        on_dense(lambda x, apply=apply, other=other: apply(x, other)),
        lambda self, apply=apply, other=other: apply(self, other),
        self=UfuncOperand("rc", dtypes, int),
    )
member("__pos__", np.positive, NUMBERS[1:], lambda self: +self)
add(
    "tensordot",
    on_dense(lambda a, b, axes: np.tensordot(widened(a), widened(b), axes)),
    a=Self("rc"),
    b=Values("cd", may_be_scalar=True, may_be_sparse=True),
    axes=Option(1, (3, -1), (0.5, None)),
)
add(
    "einsum",
    on_dense(lambda st, operands: np.einsum("rc,cd->dr", widened(st), widened(operands))),
    lambda st, operands: sk.einsum("rc,cd->dr", st, operands),
    st=Self("rc"),
    operands=Values("cd", may_be_sparse=True),
)
add(
    "diags",
    np.diag,
    values=Values("r", dtypes=ANY_DTYPE, may_be_sparse=True),
    offset=Option(1, wrong_types=(0.5,)),
)
for name in ("maximum", "minimum"):
    add(name, on_dense(getattr(np, name)), a=Tensor("rc", ORDERED), b=Tensor("rc", ORDERED))
for name, join in (("concat", np.concatenate), ("stack", np.stack)):
    add(
        name,
        on_dense(lambda x, axis, join=join: join([x, x], axis)),
        lambda tensors, axis, name=name: getattr(sk, name)([tensors, tensors], axis),
        tensors=Tensor("rc", ANY_DTYPE),
        axis=AXIS,
    )
add(
    "split",
    on_dense(np.array_split),
    st=Tensor("rc", ANY_DTYPE),
    sections=Option(2, (0, -1), (1.5, [0.5], None)),
    axis=AXIS,
)
add("eye", np.eye, n=Length("r"), m=Length("c"))
add("eye of a dtype", lambda t: np.eye(2, dtype=t), partial(sk.eye, 2), dtype=dtype_option("i1"))
add(
    "sampled_matmul",
    lambda pattern, a, b: with_entries(pattern, (widened(a) @ widened(b))[pattern.coords]),
    pattern=Tensor("rc", ANY_DTYPE),
    a=Values("rd"),
    b=Values("dc"),
)
for op in ("sum", "mean", "min", "max", "var", "std", "any", "median"):
    add(
        f"segment_{op} of a tensor",
        on_dense(partial(per_segment, getattr(np, op))),
        data=Self("rc", ORDERED if op == "median" else numbers(op)),
        segment_ids=Ids("r"),
        num_segments=Length("k"),
        fill_value=ZERO,
        mode=MODE,
    )
add("save load", dense_of, partial(through_file, sk.save, sk.load), st=Tensor("rc", NUMBERS))
add(
    "write_tns read_tns",
    dense_of,
    partial(through_file, sk.write_tns, sk.read_tns),
    st=Tensor("rc", ORDERED),
)

# Sums of many arrays, accumulators and folds


def accumulated(kind, grad, num_required, **options):
    accumulator = kind(**options)
    accumulator.apply_grad(grad)
    return accumulator.take_grad(num_required, timeout=0)


def accumulated_rows(values, indices, dense_shape, **options):
    grad = sk.IndexedSlices(values, indices, dense_shape)
    return accumulated(sk.SparseConditionalAccumulator, grad, **options)


ROUND = {
    "dtype": Option("f8", wrong_types=(int, "(2,)f4", "real")),
    "reduction_type": choice("mean"),
    "num_required": Option(1, (0,), (1.0,)),
}
add(
    "accumulate_n",
    lambda x, *_: x + x,
    lambda inputs, **options: sk.accumulate_n([inputs, inputs], **options),
    inputs=Values("rc", may_be_scalar=True),
    shape=Option(None, ((1, None),), ((0.5, 1),)),
    tensor_dtype=Option(None, wrong_types=("real", "i1")),
)
add(
    "ConditionalAccumulator",
    lambda grad, *_: grad,
    partial(accumulated, sk.ConditionalAccumulator),
    grad=Values("rc", may_be_scalar=True, dtypes=ORDERED),
    **ROUND,
)
add(
    "SparseConditionalAccumulator",
    lambda values, indices, shape, *_: segment_loop("sum", values, indices, shape[0]),
    accumulated_rows,
    values=Values("nd", dtypes=ORDERED),
    indices=Ids("n"),
    dense_shape=Length("kd"),
    **ROUND,
)
FOLD = {"fn": Option(np.add, (), FUNCTION_TYPES), "elems": Elements("nd")}
add("foldl", reduce, **FOLD)
add("foldr", lambda fn, elems: reduce(fn, elems[::-1]), **FOLD)
add("scan", lambda fn, elems: fn.accumulate(elems, dtype=elems.dtype), **FOLD)
add("map_fn", lambda fn, elems: fn(elems), **FOLD | {"fn": Option(np.square, (), FUNCTION_TYPES)})

# Settings


def threads_within(n):
    with sk.num_threads(n):
        return sk.get_num_threads()


def threads_after(n):
    before = sk.get_num_threads()
    try:
        sk.set_num_threads(n)
        return sk.get_num_threads()
    finally:
        sk.set_num_threads(before)


THREADS = Option(3, (0, -1, 2**64), (2.0, "2", None, True))
add("num_threads", int, threads_within, n=THREADS)
add("set_num_threads get_num_threads", int, threads_after, n=THREADS)

for name, reference in {
    "shape": np.shape,
    "dense_shape": np.shape,
    "ndim": np.ndim,
    "size": np.size,
    "nnz": np.count_nonzero,
}.items():
    member(name, reference, ANY_DTYPE, lambda self, name=name: getattr(self, name))
