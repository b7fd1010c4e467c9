"""Every kind of sum keeps the accuracy rule, however many terms it has."""

import numpy as np
import pytest
from sampling import BFLOAT16

import sparsekit as sk


def zeros(terms):
    return np.zeros(len(terms), np.int8)


def rows_of(terms):
    return sk.IndexedSlices(terms, zeros(terms), (1, *terms.shape[1:]))


def in_place(scatter, terms):
    return scatter(np.zeros((1, *terms.shape[1:]), terms.dtype), zeros(terms)[:, None], terms)


def bag(terms, **options):
    return sk.sparse_segment_sum(terms, np.arange(len(terms)), zeros(terms), **options)


# Each sums its terms along the first axis, into one row.
SUMS = {
    "segment": lambda x: sk.segment_sum(x, zeros(x)),
    "offsets": lambda x: sk.segment_sum(x, sk.Segments.from_lengths([len(x)])),
    "last axis": lambda x: sk.segment_sum(x.T.copy(), zeros(x), axis=-1).T,
    "cumsum": lambda x: sk.segment_cumsum(x, zeros(x))[-1:],
    "bag": bag,
    "weighted bag": lambda x: bag(x, weights=np.ones(len(x), "f4")),
    "table gradient": lambda x: sk.sparse_segment_sum_grad(x, zeros(x), np.arange(len(x)), 1),
    "scatter": lambda x: sk.scatter_nd(zeros(x)[:, None], x, (1, *x.shape[1:])),
    "scatter add": lambda x: in_place(sk.scatter_nd_add, x),
    "scatter sub": lambda x: -in_place(sk.scatter_nd_sub, x),
    "to_dense": lambda x: rows_of(x).to_dense(),
    "coalesce": lambda x: rows_of(x).coalesce().values,
}


def pooled(terms):
    accumulator = sk.ConditionalAccumulator(terms.dtype, reduction_type="sum")
    for term in terms:
        accumulator.apply_grad(term)
    return accumulator.take_grad(1)


def pooled_rows(terms):
    accumulator = sk.SparseConditionalAccumulator(terms.dtype, reduction_type="sum")
    for term in terms:
        accumulator.apply_grad(rows_of(term[None]))
    return accumulator.take_grad(1).values[0]


# These take their terms one at a time.
STREAMS = {
    "list": lambda x: sk.accumulate_n(list(x)),
    "generator": lambda x: sk.accumulate_n(iter(x)),
    "slices": lambda x: sk.accumulate_n(rows_of(term[None]) for term in x).values[0],
    "tensors": lambda x: sk.accumulate_n(map(sk.SparseTensor.from_dense, x)).to_dense(),
    "accumulator": pooled,
    "sparse accumulator": pooled_rows,
}


def hard_terms(shape, dtype):
    """Yield terms whose rounding errors all point one way."""
    unit = 1 + 1j if np.dtype(dtype).kind == "c" else 1
    yield np.full(shape, 0.1 * unit, dtype)
    absorbed = np.full(shape, 2.0**-24 * unit, dtype)  # 1 + this is 1 in float32
    absorbed[0] = unit
    yield absorbed


def assert_accurate(total, terms):
    assert total.dtype == terms.dtype
    exact = terms.sum(0, dtype=complex)
    assert (abs(total - exact) <= 4e-6 * abs(exact)).all()


@pytest.mark.parametrize("kind", SUMS)
def test_single_precision(kind, each_fold_strategy):
    shapes = [(60,), (512,), (50_000,), (60, 9), (69, 9), (4000, 3), (4000, 20)]
    for shape, dtype in [*[(shape, "f4") for shape in shapes], ((4000,), "c8")]:
        for terms in hard_terms(shape, dtype):
            assert_accurate(SUMS[kind](terms), terms)


@pytest.mark.parametrize("kind", STREAMS)
def test_single_precision_streams(kind):
    for terms in hard_terms((2100, 2), "f4"):
        assert_accurate(STREAMS[kind](terms), terms)


@pytest.mark.parametrize("kind", ["segment", "scatter", "scatter add"])
def test_a_million_tenths(kind):
    terms = np.full(10**6, 0.1, "f4")
    assert_accurate(SUMS[kind](terms), terms)


def test_float32_does_not_stall_at_2_to_the_24():
    ones, ids = np.broadcast_to(np.float32(1), 2**25), np.broadcast_to(np.int32(0), 2**25)
    assert sk.segment_sum(ones, ids, 1) == 2**25
    assert sk.scatter_nd(ids[:, None], np.float32(1), (1,)) == 2**25


@pytest.mark.parametrize("kind", SUMS | STREAMS)
def test_halves_are_summed_wider_and_rounded_once(kind):
    for dtype, large in [("f2", 2048), (BFLOAT16, 256)][: 1 if "accumulator" in kind else 2]:
        for width in (1, 9):
            terms = np.repeat([[large], [1], [1], [1], [1]], width, 1).astype(dtype)
            total = (SUMS | STREAMS)[kind](terms)
            assert total.dtype == dtype and (total == large + 4).all()


@pytest.mark.parametrize("kind", SUMS | STREAMS)
def test_float64_keeps_all_its_bits(kind):
    assert (SUMS | STREAMS)[kind](np.array([[1], [2.0**-50], [2.0**-51]])) == 1 + 3 * 2.0**-51


def test_a_long_run_among_empty_segments_keeps_short_chains():
    values = np.full(500, 2**-24 * 0.999, "f4")  # each is lost if it is added to 1
    values[:8] = 1
    total = sk.segment_sum(values, sk.Segments.from_lengths([0] * 100 + [500] + [0] * 100))[100]
    np.testing.assert_allclose(total, values.sum(dtype=float), rtol=3e-6)
