"""A call of every public name, each with the same computation in plain NumPy."""

import operator
import tempfile
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import numpy as np
import scipy.sparse
from argument_kinds import (
    ANY_DTYPE,
    AXIS,
    FILL,
    FUNCTION_TYPES,
    MODE,
    ORDERED,
    Elements,
    Ids,
    Length,
    Mask,
    Offsets,
    Option,
    Self,
    Target,
    Tensor,
    Values,
    choice,
    dtype_option,
)
from oracles import BAG_OPS, ORDERING_OPS, SEGMENT_OPS, bag_loop, segment_loop, widened
from sampling import BFLOAT16, FLOATS, INTEGERS, NUMBERS, inside
from tensor_helpers import dense_of

import sparsekit as sk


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
    arguments = {"data": Values("nd", dtypes=numbers(op)), **IDS, **options}
    add(f"segment_{op}", partial(by_segment, op), **arguments, axis=AXIS, mode=MODE)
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
add("gather_nd", gathered, params=Values("rcd", dtypes=ANY_DTYPE), **LOOK_UP)
add("gather_nd of a tensor", on_dense(gathered), params=Self("rc", ANY_DTYPE), **LOOK_UP)

# SparseTensor

SCIPY_DTYPES = [dtype for dtype in NUMBERS if dtype not in (BFLOAT16, np.float16)]
AXES = Option((1, 0), ((0, 0),), ("ab",))


def softmax(dense, axis):
    powers = np.exp(widened(dense)) * (dense != 0)
    return powers / np.maximum(powers.sum(axis, keepdims=True), 1)


def along_axis(name, dense, axis):
    return getattr(widened(dense), name)(axis)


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
    values=Values("n", dtypes=ANY_DTYPE),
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
for name in ("sum", "mean", "min", "max"):
    member(name, partial(along_axis, name), numbers(name), axis=AXIS)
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
        other=Values("cd" if is_product else "rc", may_be_scalar),
    )
    if name != "truediv":
        member(
            f"__r{name}__",
            lambda x, other, apply=apply: apply(other, x),
            other=Values("dr" if is_product else "rc", may_be_scalar),
        )
        member(f"__{name}__ of tensors", apply, other=Self("cd" if is_product else "rc"))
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
for op in ("sum", "mean"):
    add(
        f"segment_{op} of a tensor",
        on_dense(partial(by_segment, op)),
        data=Self("rc"),
        segment_ids=Ids("r"),
        num_segments=Length("k"),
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
    "nnz": np.count_nonzero,
}.items():
    member(name, reference, ANY_DTYPE, lambda self, name=name: getattr(self, name))
