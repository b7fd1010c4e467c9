"""`accumulate_n` over lists and generators, dense and sparse."""

import weakref

import numpy as np
import pytest
from observing import at_any_thread_count, peak_bytes
from oracles import assert_matches, widened
from sampling import NUMBERS, coordinates, disguised, ids, values

import sparsekit as sk

each_container = pytest.mark.parametrize("container", [list, iter])


def total(arrays, dtype):
    return np.asarray(sum(map(widened, arrays))).astype(dtype)


def test_known_answer():
    a, b = [[1, 2], [3, 4]], [[5, 0], [0, 6]]
    assert_matches(sk.accumulate_n([a, b, a], (None, 2), int), np.array([[7, 4], [6, 14]]))


@each_container
@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_dense_inputs(dtype, container, rng):
    for shape, n in [((), 3), ((5,), 1), ((2, 0), 2), ((3, 4), 49), ((2, 3, 4), 6), ((1031,), 5)]:
        arrays = [values(rng, shape, dtype) for _ in range(n)]
        for given in (arrays, [disguised(rng, array) for array in arrays]):
            actual = sk.accumulate_n(container(given))
            assert_matches(actual, total(arrays, dtype), f"{shape}")
            assert actual.flags.writeable and not np.shares_memory(actual, given[0])


@each_container
@pytest.mark.parametrize(("n", "length"), [(5, 100_003), (700, 301), (130, 1031)])
def test_large_inputs_at_any_thread_count(n, length, container, rng):
    rows = rng.standard_normal((n, length), "f4")
    actual = at_any_thread_count(lambda: sk.accumulate_n(container(rows)))
    assert (abs(actual - rows.sum(0, float)) <= 4e-6 * abs(rows).sum(0)).all()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i4", "u8"])
@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 7, 8, 50, 51, 97])
def test_any_count_and_length(n, dtype, rng):
    for length in (15, 16, 33, 300, 512, 4096, 4131):
        rows = rng.integers(0, 20, (n, length))
        assert_matches(sk.accumulate_n(list(rows.astype(dtype))), rows.sum(0).astype(dtype))


@each_container
def test_float64_is_added_in_order(container, rng):
    rows = rng.standard_normal((11, 1000)) * 10.0 ** rng.integers(-9, 9, (11, 1000))
    assert (sk.accumulate_n(container(rows)) == np.add.accumulate(rows)[-1]).all()


@pytest.mark.parametrize("n", [3, 50, 51, 200])
def test_listed_float32_sums_do_not_overflow_on_the_way(n):
    rows = np.zeros((n, 5000), "f4")
    rows[:, 0], rows[:3, -1] = 1, [3e38, 3e38, -3e38]
    actual = at_any_thread_count(lambda: sk.accumulate_n(list(rows)))
    assert (actual[0], actual[-1]) == (n, np.float32(3e38))


def test_a_streamed_input_is_let_go_before_the_next_is_made():
    made = []

    def make():
        assert all(earlier() is None for earlier in made)
        array = np.ones(3)
        made.append(weakref.ref(array))
        return array

    assert sk.accumulate_n(make() for _ in range(4)).tolist() == [4, 4, 4]


@each_container
@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_sparse_inputs_give_a_coalesced_result(dtype, container, rng):
    cells = [coordinates(rng, (n,), (4, 3)) for n in (5, 0, 9)]
    tensors = [sk.SparseTensor(c, values(rng, len(c), dtype), (4, 3)) for c in cells]
    actual = sk.accumulate_n(container(tensors))
    assert_matches(actual.indices, np.unique(np.concatenate([t.indices for t in tensors]), axis=0))
    assert_matches(actual.to_dense(), total([t.to_dense() for t in tensors], dtype))

    parts = [
        sk.IndexedSlices(values(rng, (n, 2), dtype), ids(rng, n, 9), (9, 2)) for n in (5, 0, 9)
    ]
    actual = sk.accumulate_n(container(parts))
    assert_matches(actual.indices, np.unique(np.concatenate([p.indices for p in parts])))
    assert_matches(actual.to_dense(), total([p.to_dense() for p in parts], dtype))


# Each presents a dense vector as one kind of input, without a copy where that is possible.
KINDS = {
    "dense": lambda vector: vector,
    "slices": lambda vector: sk.IndexedSlices(vector, np.arange(len(vector)), vector.shape),
    "tensor": lambda vector: sk.SparseTensor(
        np.arange(len(vector))[:, None], vector, vector.shape, copy=False
    ),
}


def dense(result):
    return result if isinstance(result, np.ndarray) else result.to_dense()


@pytest.mark.parametrize("kind", KINDS)
def test_a_generator_may_reuse_its_buffer_and_costs_no_memory_per_item(kind):
    buffer = np.empty(20_000 if kind == "dense" else 2000, "f4")

    def stream():
        for number in range(1000):
            buffer[:] = number
            yield KINDS[kind](buffer)

    def run():
        assert (dense(sk.accumulate_n(stream())) == 499_500).all()

    assert peak_bytes(run) < (7 * buffer.nbytes if kind == "dense" else 6e6)


def test_a_generator_may_reuse_the_buffer_of_its_coordinates():
    def stream():
        cell = np.zeros((1, 1), np.int32)
        for number in range(3):
            cell[:] = number
            yield sk.SparseTensor(cell, [number + 1], (3,), copy=False)

    assert sk.accumulate_n(stream()).to_dense().tolist() == [1, 2, 3]


@each_container
@pytest.mark.parametrize("kind", KINDS)
def test_integers_are_exact_and_only_the_final_sum_must_fit(kind, container):
    def add(numbers, dtype):
        inputs = [KINDS[kind](np.full(40_000, number, dtype)) for number in numbers]
        return dense(sk.accumulate_n(container(inputs)))[-1]

    assert add([2**53, 1], "i8") == 2**53 + 1
    assert add([100] * 4 + [-100] * 3, "i1") == 100
    with pytest.raises(OverflowError, match="uint8"):
        add([200, 100], "u1")


@each_container
@pytest.mark.parametrize(
    ("inputs", "options", "error", "message"),
    [
        ([], {}, ValueError, "inputs is empty"),
        ([np.ones(2), np.ones(1)], {}, ValueError, r"inputs\[1\] has shape \(1,\)"),
        ([np.ones((2, 3)), np.ones((3, 2))], {}, ValueError, r"inputs\[1\] has shape"),
        ([np.ones(2), np.ones(2, "i8")], {}, ValueError, r"inputs\[1\] has dtype int64"),
        ([np.ones(2)], {"shape": (3,)}, ValueError, r"expected \(3,\)"),
        ([np.ones(2)], {"shape": (None, None)}, ValueError, "has shape"),
        ([np.ones(2)], {"tensor_dtype": "f4"}, TypeError, "expected float32"),
        ([np.ones(1), np.ma.array([1.0], mask=True)], {}, TypeError, "masked"),
        ([np.ones((2, 2)), sk.eye(2)], {}, TypeError, r"inputs\[1\] is a SparseTensor"),
        ([sk.eye(2), sk.eye(3)], {}, ValueError, r"inputs\[1\] has shape"),
        ([["a"]], {}, TypeError, r"inputs\[0\] has dtype"),
    ],
)
def test_bad_inputs(inputs, options, error, message, container):
    with pytest.raises(error, match=message):
        sk.accumulate_n(container(inputs), **options)


@pytest.mark.parametrize("kind", KINDS)
def test_a_bare_array_is_not_a_list_of_rows(kind):
    with pytest.raises(ValueError, match="single array"):
        sk.accumulate_n(KINDS[kind](np.ones(3)))
