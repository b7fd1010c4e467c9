"""Elementwise operations, reductions and products."""

import operator

import numpy as np
import pytest
from tensor_forms import random_form
from tensor_helpers import (
    NUMBER_DTYPES,
    assert_matches,
    dense_of,
    random_values,
)

import sparsekit as sk
from tensor_checks.registry import (
    MATRIX,
    REAL_DTYPES,
    SCIPY_DTYPES,
    SIGNED_DTYPES,
    SOME_AXIS,
    any_axis,
    canonical,
    mean_dtype,
    operation,
    partner,
    partner_dtype,
    pick,
    same_places,
    stored_cells,
    sum_dtype,
    widened,
)


@operation(NUMBER_DTYPES)
def map_values(rng, st, dense):
    return same_places(st.map_values(lambda values: values * values), st), dense * dense


@operation(REAL_DTYPES)
def astype(rng, st, dense):
    dtype = pick(rng, [bool, np.int16, np.int64, np.float32, np.complex128])
    return same_places(st.astype(dtype), st), dense.astype(dtype)


@operation(SIGNED_DTYPES)
def negate_or_abs(rng, st, dense):
    function = pick(rng, [operator.neg, abs])
    return same_places(function(st), st, function is operator.neg), function(dense)


@operation(REAL_DTYPES, SOME_AXIS)
def softmax(rng, st, dense):
    axis, logits = any_axis(rng, st.ndim), np.where(stored_cells(st), dense.astype(float), -np.inf)
    powers = np.exp(logits - logits.max(axis, keepdims=True, initial=-1e300))
    expected = powers / np.maximum(powers.sum(axis, keepdims=True), 1)
    return same_places(st.softmax(axis), st), expected.astype(mean_dtype(st.dtype))


def reduce_at_random(rng, st, name, **options):
    """Return a reduction's result, and the arguments that NumPy needs for the same."""
    several = tuple(rng.permutation(st.ndim)[: rng.integers(st.ndim + 1)].tolist())
    axis = pick(rng, [None, several, any_axis(rng, st.ndim) if st.ndim else ()])
    arguments = {"axis": axis, "keepdims": bool(rng.integers(2))}
    sparse = bool(rng.integers(2))
    result = getattr(st, name)(**arguments, **options, sparse=sparse)
    assert isinstance(result, sk.SparseTensor) == sparse
    return canonical(result) if sparse else result, arguments


@operation(NUMBER_DTYPES)
def total(rng, st, dense):
    result, arguments = reduce_at_random(rng, st, "sum")
    return result, widened(dense).sum(**arguments).astype(sum_dtype(st.dtype))


@operation()
def count_nonzero(rng, st, dense):
    result, arguments = reduce_at_random(rng, st, "count_nonzero")
    is_nonzero = np.zeros(dense.size, bool)
    is_nonzero[np.flatnonzero(dense)] = True
    return result, is_nonzero.reshape(st.shape).sum(**arguments)


@operation(NUMBER_DTYPES)
def mean(rng, st, dense):
    explicit = not dense.size or bool(rng.integers(2))
    result, arguments = reduce_at_random(rng, st, "mean", explicit=explicit)
    counts = (stored_cells(st) | (not explicit)).sum(**arguments)
    expected = widened(dense).sum(**arguments) / np.maximum(counts, 1)
    return result, expected.astype(mean_dtype(st.dtype))


@operation(REAL_DTYPES)
def min_or_max(rng, st, dense):
    name, start = pick(rng, [("min", dense.max(initial=0)), ("max", dense.min(initial=0))])
    explicit = not dense.size or bool(rng.integers(2))
    result, arguments = reduce_at_random(rng, st, name, explicit=explicit)
    counted = stored_cells(st) | (not explicit)
    expected = getattr(dense, name)(**arguments, where=counted, initial=start)
    return result, np.where(counted.any(**arguments), expected, np.zeros((), st.dtype))


@operation(NUMBER_DTYPES, SOME_AXIS)
def segments(rng, st, dense):
    axis, size = rng.integers(st.ndim), int(rng.integers(1, 5))
    end = rng.integers(axis, st.ndim) + 1
    mode = pick(rng, ["raise", "drop"])
    ids = rng.integers(-(mode == "drop"), size + (mode == "drop"), st.shape[axis:end])
    members = [widened(dense)[(*[slice(None)] * axis, ids == i)] for i in range(size)]
    if rng.integers(2):
        result = sk.segment_sum(st, ids, size, axis=axis, mode=mode)
        expected = np.stack([m.sum(axis) for m in members], axis).astype(sum_dtype(st.dtype))
    else:
        result = sk.segment_mean(st, ids, size, axis=axis, mode=mode)
        means = [m.sum(axis) / max(m.shape[axis], 1) for m in members]
        expected = np.stack(means, axis).astype(mean_dtype(st.dtype))
    return canonical(result), expected


@operation(NUMBER_DTYPES)
def with_tensor(rng, st, dense):
    other = partner(rng, st, dtype=partner_dtype(rng, st.dtype))
    other = pick(rng, [other, other, st])
    functions = [(operator.add, np.add), (operator.mul, np.multiply)]
    if st.dtype != bool:
        functions.append((operator.sub, np.subtract))
    if st.dtype in REAL_DTYPES and other.dtype in REAL_DTYPES:
        functions += [(sk.maximum, np.maximum), (sk.minimum, np.minimum)]
    function, ufunc = pick(rng, functions)
    return canonical(function(st, other)), ufunc(dense, dense_of(other))


def dense_operand(rng, st, least_rank):
    shape = [pick(rng, [n, n, 1]) for n in st.shape[rng.integers(st.ndim + 1 - least_rank) :]]
    return random_values(rng, shape, partner_dtype(rng, st.dtype))


@operation(SIGNED_DTYPES, SOME_AXIS)
def add_dense(rng, st, dense):
    other, function = dense_operand(rng, st, 1), pick(rng, [operator.add, operator.sub])
    result, expected = pick(
        rng,
        [
            (function(st, other), function(dense, other)),
            (function(other, st), function(other, dense)),
        ],
    )
    assert type(result) is np.ndarray
    return result, expected


@operation(NUMBER_DTYPES)
def multiply_dense(rng, st, dense):
    other = pick(rng, [dense_operand(rng, st, 0), 2, 0.5, np.float32(3)])
    return same_places(st * other if rng.integers(2) else other * st, st, True), dense * other


@operation(NUMBER_DTYPES)
def divide_dense(rng, st, dense):
    other = dense_operand(rng, st, 0)
    other = pick(rng, [np.where(other == 0, np.ones_like(other), other), 2])
    return same_places(st / other, st, True), dense / other


def product_of(left, right):
    dtype = np.dtype(sum_dtype(np.result_type(left, right)))
    wide = widened(np.zeros((), dtype)).dtype
    return np.asarray(left.astype(wide) @ right.astype(wide)).astype(dtype)


@operation(NUMBER_DTYPES, MATRIX)
def matmul(rng, st, dense):
    outer, dtype = pick(rng, [(), (0,), (1,), (3,), (9,)]), partner_dtype(rng, st.dtype)
    is_left = rng.integers(2)
    shape = (st.shape[-1], *outer) if is_left else (*outer, st.shape[0])
    tensor = random_form(rng, shape, dtype)
    array = np.array(dense_of(tensor), order=pick(rng, "CF"))
    other = pick(rng, [tensor, array, array])
    result = st @ other if is_left else other @ st
    expected = product_of(dense, array) if is_left else product_of(array, dense)
    return canonical(result) if other is tensor and expected.ndim else result, expected


@operation(NUMBER_DTYPES, [2])
def sampled_matmul(rng, st, dense):
    inner = pick(rng, [0, 1, 5])
    a = random_values(rng, (st.shape[0], inner), st.dtype)
    b = random_values(rng, (inner, st.shape[1]), partner_dtype(rng, st.dtype))
    expected = product_of(a, b)
    expected[~stored_cells(st)] = 0
    return same_places(sk.sampled_matmul(st, a, b), st), expected


UFUNCS = sorted(
    {
        f
        for f in vars(np).values()
        if isinstance(f, np.ufunc) and not f.signature and f is not np.isnat
    },
    key=repr,
)


def check_ufunc(ufunc, *operands):
    """Expect NumPy's result, or a refusal if that is not 0 where the tensors have no entries."""
    is_tensor = [isinstance(x, sk.SparseTensor) for x in operands]
    dense = [dense_of(x) if flag else x for x, flag in zip(operands, is_tensor, strict=True)]
    zeros = [
        np.zeros((), x.dtype) if flag else x for x, flag in zip(operands, is_tensor, strict=True)
    ]
    with np.errstate(all="ignore"):
        try:
            expected, background = ufunc(*dense), ufunc(*zeros)
        except (TypeError, ValueError, OverflowError):
            return None
        if np.count_nonzero(background):
            with pytest.raises(TypeError, match=r"would fill|implicit zeros"):
                ufunc(*operands)
            return None
        result = ufunc(*operands)
    if ufunc.nout > 1:
        assert_matches(result[1], expected[1])
        return result[0], expected[0]
    return result, expected


@operation(NUMBER_DTYPES)
def unary_ufunc(rng, st, dense):
    return check_ufunc(pick(rng, [f for f in UFUNCS if f.nin == 1]), st)


@operation(NUMBER_DTYPES)
def ufunc_of_tensors(rng, st, dense):
    other = pick(rng, [st, *[partner(rng, st, dtype=partner_dtype(rng, st.dtype))] * 3])
    return check_ufunc(pick(rng, [f for f in UFUNCS if f.nin == 2]), st, other)


@operation(NUMBER_DTYPES)
def ufunc_with_dense(rng, st, dense):
    ufunc = pick(
        rng, [f for f in UFUNCS if f.nin == 2 and f not in (np.add, np.subtract, np.divide)]
    )
    array = dense_operand(rng, st, 0)
    other = pick(rng, [array, abs(array) + True, 0, 2, -1, 300, 1.5, True, np.float32(2)])
    return check_ufunc(ufunc, *pick(rng, [(st, other), (other, st)]))


@operation(SCIPY_DTYPES, [2])
def with_scipy(rng, st, dense):
    other = partner(rng, st)
    matrix = other.to_scipy(pick(rng, ["csr", "csc", "coo", "lil"]))
    function = pick(rng, [operator.add, operator.mul, operator.ne, np.add])
    return canonical(function(st, matrix)), function(dense, dense_of(other))


@operation(SCIPY_DTYPES)
def parts_and_rounding(rng, st, dense):
    functions = [np.real, np.imag, lambda a: a.conj()]
    functions += [lambda a: np.round(a * 0.375, 1)]
    if st.dtype.kind != "c":
        functions += [lambda a: np.clip(a, -1, 2), lambda a: a.clip(max=1)]
    function = pick(rng, functions)
    return function(st), function(dense)


@operation(SCIPY_DTYPES)
def where(rng, st, dense):
    flags, other = (
        partner(rng, st, dtype=bool),
        partner(rng, st, dtype=partner_dtype(rng, st.dtype)),
    )
    array = dense_operand(rng, st, 0)
    operands = pick(
        rng,
        [
            (flags, st, other),
            (flags, st, 0),
            (st, 0, other),
            (flags, array, st),
            (st, 2.5, 0),
            (array, st, other),
            (array != 0, 0, st),
        ],
    )
    expected = np.where(*[dense_of(x) if isinstance(x, sk.SparseTensor) else x for x in operands])
    return np.where(*operands), expected


@operation(SCIPY_DTYPES, SOME_AXIS)
def statistic(rng, st, dense):
    if not dense.size:
        return None
    names = ["any", "all"] + ["var", "std", "argmin", "argmax"] * (st.dtype.kind != "c")
    name, axis = pick(rng, names), any_axis(rng, st.ndim)
    expected = getattr(np, name)(widened(dense), axis)
    is_spread = name in ("var", "std")
    return getattr(np, name)(st, axis), expected.astype(
        mean_dtype(st.dtype)
    ) if is_spread else expected
