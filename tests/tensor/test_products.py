"""Products against dense NumPy, in every storage form."""

import contextlib
import functools
import string
import threading

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal
from tensor_forms import FORMS, random_form
from tensor_helpers import (
    BFLOAT16,
    NUMBER_DTYPES,
    assert_canonical,
    assert_matches,
    cells_of,
    dense_of,
    random_values,
)

import sparsekit as sk

from_dense = sk.SparseTensor.from_dense


def product_dtype(arrays):
    dtypes = [array.dtype for array in arrays]
    if BFLOAT16 in dtypes and set(dtypes) - {BFLOAT16}:
        return None  # NumPy promotes it with only some others
    return np.zeros(0, functools.reduce(np.promote_types, dtypes)).sum().dtype


def exactly(function, arrays):
    """Apply a NumPy product to small whole numbers, and round once to the dtype that we promise."""
    dtype = product_dtype(arrays)
    wide = complex if dtype.kind == "c" else float
    with np.errstate(over="ignore"):
        return np.asarray(function(*[array.astype(wide) for array in arrays])).astype(dtype)


def random_dtypes(rng, n):
    while True:
        dtypes = rng.choice(np.array(NUMBER_DTYPES, object), 1 if rng.random() < 0.6 else n)
        dtypes = list(np.resize(dtypes, n))
        if product_dtype([np.zeros(0, dtype) for dtype in dtypes]) is not None:
            return dtypes


def random_operands(rng, shapes):
    """Return operands of which some are tensors, and their dense arrays."""
    is_sparse = rng.random(len(shapes)) < 0.35
    is_sparse[rng.integers(len(shapes))] = True
    operands, arrays = [], []
    for shape, dtype, sparse in zip(
        shapes, random_dtypes(rng, len(shapes)), is_sparse, strict=True
    ):
        if sparse:
            operands.append(random_form(rng, shape, dtype))
            arrays.append(dense_of(operands[-1]))
        else:
            arrays.append(np.array(random_values(rng, shape, dtype), order=rng.choice(["C", "F"])))
            operands.append(arrays[-1])
    return operands, arrays


def is_tensor(value):
    return isinstance(value, sk.SparseTensor)


def random_expression(rng):
    letters = list(string.ascii_letters[23 : 23 + rng.integers(1, 7)])
    lengths = {
        c: rng.choice([0, 1, 2, 3, 5, 9], p=[0.02, 0.1, 0.3, 0.3, 0.2, 0.08]) for c in letters
    }
    terms = []
    for _ in range(rng.integers(1, 5)):
        repeats = rng.random() < 0.15
        rank = rng.integers(0, 4)
        terms.append(rng.choice(letters, rank if repeats else min(rank, len(letters)), repeats))
    shapes = []
    for term in terms:
        own = {c: 1 if rng.random() < 0.05 else lengths[c] for c in term}
        shapes.append(tuple([int(own[c]) for c in term]))
    used = sorted({c for term in terms for c in term})
    output = rng.permutation(used)[: rng.integers(0, len(used) + 1)]
    return ["".join(term) for term in terms], "".join(output), shapes


@pytest.mark.parametrize("seed", range(12))
def test_random_einsum_expressions(seed):
    rng = np.random.default_rng(seed)
    for _ in range(120):
        terms, output, shapes = random_expression(rng)
        operands, arrays = random_operands(rng, shapes)
        subscripts, sparse = f"{','.join(terms)}->{output}", rng.random() < 0.3
        result = sk.einsum(subscripts, *operands, sparse=sparse)
        assert_matches(result, exactly(functools.partial(np.einsum, subscripts), arrays))
        sparse_terms = [set(term) for term, x in zip(terms, operands, strict=True) if is_tensor(x)]
        stays_sparse = len(sparse_terms) == len(terms) or set(output) in sparse_terms
        assert is_tensor(result) == (sparse or bool(output and stays_sparse))
        if is_tensor(result) and sparse_terms != [set(output)]:
            assert_canonical(result)


LENGTHS = {"i": 300, "j": 40, "k": 7, "r": 31, "s": 5, "t": 6, "w": 531}


@pytest.mark.parametrize(
    "subscripts",
    [
        "ijk,jr,kr->ir",
        "ijk,ir,kr->jr",
        "ijk,ir,jr->kr",
        "jki,jr,kr->ri",
        "ijk,ir,jr,kr->ijk",
        "ijk,ir,jr,kr,r->",
        "ijk,ir,jr,kr,r->r",
        "ijk,j,k->i",
        "ijk,jr,ks->irs",
        "ijk,ir,js,kt->rst",
        "ijk,jkr->ir",
        "ij,ir,jr->ij",
        "ij,isr,jsr->ijs",
        "ij,ir,rs,js->ij",
        "ij,jr,rs->is",
        "ij,jr->ijr",
        "ijk,ir,jr,kr,jkr,k->jr",
        "ij,jw,iw->ij",
        "ij,jw,jw->iw",
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "c16"])
def test_a_tensor_with_dense_factors_in_many_pieces(subscripts, dtype):
    rng = np.random.default_rng(0)
    shapes = [[LENGTHS[c] for c in term] for term in subscripts.split("->")[0].split(",")]
    factors = [random_values(rng, shape, dtype) for shape in shapes[1:]]
    for form, nnz in ("canonical", 15_000), ("repeated", 15_000), ("repeated", 3_000):
        st = random_form(rng, shapes[0], dtype, form, nnz)
        reference = functools.partial(np.einsum, subscripts, optimize=True)
        assert_matches(
            sk.einsum(subscripts, st, *factors), exactly(reference, [dense_of(st), *factors])
        )


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("kj,jI", [(2, 3), (3, 4)]),
        ("ii", [(3, 3)]),
        (" b a ", [(2, 3)]),
        ("...j,...j", [(2, 1, 3), (4, 3)]),
        ("i...,...i->i...", [(2, 3, 4), (4, 2)]),
        ("i...i->...", [(2, 3, 2)]),
        ("...,...->...", [(), (2, 3)]),
        ("i...->i", [(3,)]),
    ],
)
def test_implicit_results_and_ellipses(subscripts, shapes):
    rng = np.random.default_rng(1)
    for _ in range(10):
        operands, arrays = random_operands(rng, shapes)
        expected = exactly(functools.partial(np.einsum, subscripts), arrays)
        assert_matches(sk.einsum(subscripts, *operands), expected)


def test_matmul_at_any_rank():
    rng = np.random.default_rng(2)
    for _ in range(500):
        *batch, m, k, n = rng.choice([0, 1, 2, 3, 6], 5, p=[0.03, 0.17, 0.3, 0.3, 0.2]).tolist()
        first, second = ([1 if rng.random() < 0.3 else b for b in batch] for _ in range(2))
        left = (*first, m, k)[-rng.integers(1, 5) :]
        right = (k,) if rng.random() < 0.25 else (*second, k, n)[-rng.integers(2, 5) :]
        (a, b), arrays = random_operands(rng, [left, right])
        result = a @ b
        assert_matches(result, exactly(np.matmul, arrays))
        assert is_tensor(result) == (is_tensor(a) and is_tensor(b) and len(left + right) > 2)
        if is_tensor(result):
            assert_canonical(result)


def test_tensordot():
    rng = np.random.default_rng(3)
    for _ in range(300):
        left, right = (rng.integers(1, 5, rng.integers(0, 4)) for _ in range(2))
        axes = n = int(rng.integers(min(len(left), len(right)) + 1))
        ours, theirs = range(len(left) - n, len(left)), range(n)
        if rng.random() < 0.7:
            axes = ours, theirs = (
                rng.permutation(len(left))[:n] - len(left),
                rng.permutation(len(right))[:n],
            )
        right[theirs] = left[ours]
        operands, arrays = random_operands(rng, [tuple(left.tolist()), tuple(right.tolist())])
        expected = exactly(functools.partial(np.tensordot, axes=axes), arrays)
        assert_matches(sk.tensordot(*operands, axes), expected)
        assert_matches(sk.tensordot(*operands, axes, sparse=True).to_dense(), expected)


@pytest.mark.parametrize("n_columns", [30, 3_000, 200_000, 10**7])
@pytest.mark.parametrize("dtype", ["f4", "i4", "c16"])
def test_rows_of_every_length_come_out_sorted(n_columns, dtype):
    rng = np.random.default_rng(4)
    rows = np.repeat(np.arange(120), np.arange(120) ** 2 // 100)
    a = sk.SparseTensor((rows, rng.integers(0, 500, len(rows))), 1, (120, 500)).astype(dtype)
    b = random_form(rng, (500, n_columns), dtype, "repeated", 6_000)
    b = b.with_values(abs(b.values.real) + 1).astype(dtype)  # SciPy would drop what cancels
    expected = a.to_scipy("csr") @ b.to_scipy("csr")
    expected.sort_indices()
    for rows in slice(None), slice(20, 21):
        result = a[rows] @ b
        assert_canonical(result)
        assert_array_equal(result.coords, expected[rows].tocoo().coords)
        assert_array_equal(result.values, expected[rows].data)


def test_more_rows_than_there_are_stamps():
    n = 70_000
    st = sk.SparseTensor((np.arange(n), np.arange(n) % 65_535), np.arange(n), (n, n))
    with sk.num_threads(1):
        result = st @ sk.eye(n, dtype=int)
    assert_array_equal(result.indices, st.indices)
    assert_array_equal(result.values, st.values)


def test_products_cost_by_entries_in_any_shape():
    n = 10**12
    st = sk.SparseTensor([[5, n - 1, 7], [6, n - 1, 7], [n - 1, 5, 7]], [2, 3, 4], (n, n, n))
    gram = {(5, 5): 4, (5, 6): 6, (6, 5): 6, (6, 6): 9, (n - 1, n - 1): 16}
    assert cells_of(sk.einsum("ijk,ljk->il", st, st)) == gram
    assert cells_of(sk.tensordot(st, st, ([1, 2], [1, 2]))) == gram
    assert cells_of(sk.einsum("ijk,jik->ijk", st, st)) == {(5, n - 1, 7): 8, (n - 1, 5, 7): 8}
    assert sk.einsum("ijk,ijk", st, st) == 29
    factor = np.broadcast_to(np.int8([1, 10]), (n, 2))
    rows = sk.einsum("ijk,jr,kr->ir", st[5:7], factor, factor)
    assert_array_equal(rows, [[2, 200], [3, 300]])
    assert sk.einsum("ijk,jr,kr->ir", st, factor, factor, sparse=True).nnz == 6
    with pytest.raises(MemoryError, match="dense result"):
        sk.einsum("ijk,kr->ijr", st, factor)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "dok"])
def test_scipy_operands_are_taken_and_never_aliased(format):
    dense = np.arange(12.0).reshape(3, 4) % 5
    matrix, st = scipy.sparse.coo_array(dense).asformat(format), from_dense(dense.T)
    assert_matches(st @ matrix, dense.T @ dense)
    assert_matches(sk.tensordot(matrix, dense), np.tensordot(dense, dense))
    results = sk.einsum("ij->ji", matrix), sk.sampled_matmul(matrix, dense, np.eye(4))
    if format != "dok":
        matrix.data[:] = 7
        (matrix.coords[1] if format == "coo" else matrix.indices)[:] = 0
    assert_matches(results[0], dense.T)
    assert_matches(results[1], dense)


@pytest.mark.parametrize("bad", [-1, 4, 2**31 - 1])
def test_shared_columns_that_went_bad_are_refused(bad):
    matrix = scipy.sparse.csr_array(np.ones((4, 4)))
    st, good, dense = sk.SparseTensor.from_scipy(matrix, copy=False), sk.eye(4), np.ones((4, 3))
    matrix.indices[5] = bad
    for call in [
        lambda: st @ good,
        lambda: good @ st,
        lambda: sk.einsum("ij,ir,jr->ij", st, dense, dense),
        lambda: sk.einsum("ij,ir,ir->jr", st, dense, dense),
    ]:
        with pytest.raises(IndexError):
            call()


def test_shared_columns_that_change_during_a_call_do_no_harm():
    rng = np.random.default_rng(8)
    matrix = scipy.sparse.random_array((400, 400), density=0.05, format="csr", rng=rng)
    st, dense = sk.SparseTensor.from_scipy(matrix, copy=False), np.ones((400, 5))
    versions = [rng.integers(0, 400, st.nnz), rng.integers(0, 9, st.nnz), matrix.indices * 2**15]
    is_done = threading.Event()

    def scribble():
        while not is_done.wait(1e-4):
            matrix.indices[:] = versions[rng.integers(3)]

    thread = threading.Thread(target=scribble)
    thread.start()
    try:
        for _ in range(40):
            with contextlib.suppress(IndexError):
                assert_canonical(st @ st)
            with contextlib.suppress(IndexError):
                assert sk.einsum("ij,ir,jr->jr", st, dense, dense).shape == dense.shape
    finally:
        is_done.set()
        thread.join()


def test_float32_sums_are_accurate_and_do_not_overflow_on_the_way():
    n = 200_000
    st = sk.SparseTensor((np.zeros(n, int), np.arange(n)), np.float32(0.1), (1, n))
    factor = np.ones((n, 2), np.float32)
    assert_allclose(sk.einsum("ij,jr,jr->ir", st, factor, factor), [[n / 10] * 2], 1e-6)
    assert_allclose((st @ st.T).values, [n / 100], 1e-6)
    large, signs = from_dense(np.float32([[3e30, 3e30]])), np.float32([[1e10], [-1e10]])
    assert_array_equal((large @ from_dense(signs)).to_dense(), [[0]])
    assert_array_equal(sk.einsum("ij,jr,jr->ir", large, signs, abs(signs)), [[0]])


def test_implicit_zeros_stay_zero_against_nan():
    assert sk.einsum("i,i", from_dense([np.nan, 2]), from_dense([0, 3])) == 6
    st = sk.SparseTensor((np.arange(400) % 20, np.arange(400) // 20), 1.0, (21, 20))
    factor = np.ones((21, 8))
    factor[20] = np.nan
    assert_array_equal(sk.einsum("ij,ir,js->rs", st, factor, factor[:20]), np.full((8, 8), 400))


def test_bits_do_not_depend_on_threads():
    rng = np.random.default_rng(5)
    st = random_form(rng, (300, 40, 3000), float, "canonical", 60_000)
    st = st.with_values(rng.normal(size=st.nnz))
    a, b, c = (rng.normal(size=(n, 12)) for n in st.shape)

    def products():
        return [
            sk.einsum("ijk,jr,kr->ir", st, b, c),
            sk.einsum("ijk,ir,kr->jr", st, a, c),
            sk.einsum("ijk,ir,jr->kr", st, a, b),
            sk.einsum("ijk,ljk->il", st, st).values,
        ]

    with sk.num_threads(1):
        expected = products()
    with sk.num_threads(5):
        for result, same in zip(products(), expected, strict=True):
            assert_array_equal(result, same)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [float, complex])
def test_the_linear_operator_methods(form, dtype):
    rng = np.random.default_rng(6)
    st = random_form(rng, (5, 4), dtype, form)
    dense, operator = dense_of(st), scipy.sparse.linalg.aslinearoperator(st)
    x, y = random_values(rng, (4, 3), complex), random_values(rng, (5, 3), complex)
    assert_matches(operator @ x, dense @ x)
    assert_matches(operator.H @ y, dense.conj().T @ y)
    assert_matches(st.matmat(x), dense @ x)
    assert_matches(st.rmatvec(y[:, 0].real), dense.conj().T @ y[:, 0].real)


@pytest.mark.parametrize("dtype", [float, complex])
def test_scipys_solvers(dtype):
    rng = np.random.default_rng(7)
    st = random_form(rng, (40, 30), dtype, "repeated", 200)
    dense = dense_of(st)
    singular_values = scipy.sparse.linalg.svds(st, 3, return_singular_vectors=False, rng=0)
    assert_allclose(np.sort(singular_values), np.linalg.svdvals(dense)[2::-1])
    gram = dense.conj().T @ dense + np.eye(30)
    solution, info = scipy.sparse.linalg.cg(from_dense(gram), np.ones(30), rtol=1e-10)
    assert info == 0
    assert_allclose(solution, np.linalg.solve(gram, np.ones(30)), atol=1e-7)
    largest = scipy.sparse.linalg.eigsh(from_dense(gram), 2, v0=np.ones(30))[0]
    assert_allclose(np.sort(largest), np.linalg.eigvalsh(gram)[-2:])


EYE = sk.eye(3)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "subscripts is a", lambda: sk.einsum(EYE, [0, 1])),
        (TypeError, "all operands are dense", lambda: sk.einsum("i", [1])),
        (TypeError, r"operands\[1\] has dtype", lambda: sk.einsum("ij,j", EYE, ["a"] * 3)),
        (ValueError, "for 2 operands", lambda: sk.einsum("ij,j", EYE)),
        (ValueError, "at most 64", lambda: sk.einsum(",".join(["ij"] * 65), *[EYE] * 65)),
        (ValueError, "'1' in 'i1'", lambda: sk.einsum("i1", EYE)),
        (ValueError, "at most one", lambda: sk.einsum("......", EYE)),
        (ValueError, "of rank 2", lambda: sk.einsum("ijk", EYE)),
        (ValueError, "for the result", lambda: sk.einsum("ij->k", EYE)),
        (ValueError, "for the result", lambda: sk.einsum("ij->ii", EYE)),
        (ValueError, "for the result", lambda: sk.einsum("i...->i", EYE)),
        (ValueError, "'j' has the lengths 3 and 2", lambda: sk.einsum("ij,j", EYE, [1, 2])),
        (ValueError, "'i' has the lengths", lambda: sk.einsum("ii", EYE[:1])),
        (ValueError, "from 0 to 2", lambda: sk.tensordot(EYE, EYE, 3)),
        (ValueError, "lengths agree", lambda: sk.tensordot(EYE, EYE[:1], 1)),
        (ValueError, "lengths agree", lambda: sk.tensordot(EYE, EYE, ([0, 1], [0]))),
        (ValueError, "twice", lambda: sk.tensordot(EYE, EYE, ([0, 0], [0, 1]))),
        (ValueError, "at least one axis", lambda: EYE @ 2),
        (ValueError, "inner lengths", lambda: EYE @ np.ones((1, 3))),
        (ValueError, "a broadcast axis", lambda: sk.stack([EYE] * 2) @ np.ones((4, 3, 3))),
        (ValueError, "each of its columns", lambda: EYE.matvec([1, 2])),
        (ValueError, "expected a matrix", lambda: EYE[None].rmatvec([1])),
    ],
)
def test_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("step", [1, 2])
def test_a_tall_matrix_times_a_vector(dtype, step, rng):
    def draw(*shape):
        parts = rng.integers(-9, 10, (2, *shape))
        return (parts[0] + 1j * parts[1] if dtype[0] == "c" else parts[0]).astype(dtype)

    dense, vector = draw(3000, 40) * (rng.random((3000, 40)) < 0.6), draw(40 * step)[::step]
    dense[::7] = 0
    result = sk.SparseTensor.from_dense(dense) @ vector
    np.testing.assert_array_equal(result, dense @ vector, strict=True)
