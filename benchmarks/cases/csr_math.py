"""Products and statistics of SciPy CSR matrices, and the whole jobs that rest on products."""

import functools

import numpy as np
import scipy.sparse

from ..agreement import Sparse
from ..case import K, M, Race, cases_of
from ..inputs import make_ids, make_values, nbytes, widen
from .operands import MATRIX, make_operand


def _csr(rng, **params):
    return make_operand(rng, **params).csr(scipy.sparse)


def _exact(matrix):
    return matrix.astype(widen(matrix.data[:0]).dtype)


def _bytes_of(matrix):
    return nbytes(matrix.data, matrix.indices, matrix.indptr)


def _ours(sk, matrix):
    return sk.SparseTensor.from_scipy(matrix, copy=False)


def _graphblas(gb, matrix):
    return gb.io.from_scipy_sparse(matrix)


def _torch(torch, matrix):
    parts = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*parts, matrix.shape)


def _from_torch(matrix):
    parts = matrix.values(), matrix.col_indices(), matrix.crow_indices()
    return scipy.sparse.csr_array(tuple(part.numpy() for part in parts), matrix.shape)


def _sorted(matrix):
    """Our results are canonical, so the peers' must be too."""
    matrix.sort_indices()
    return matrix


def sparse_product(rng, op, **params):
    """From CSR in to canonical CSR out."""
    a = _csr(rng, **params)
    if a.dtype.kind == "f":
        a = abs(a)  # or whether terms cancel to an exact zero would depend on rounding

    def second(x):
        return x.T if op == "gram" else x

    def ours(sk):
        st = _ours(sk, a)
        return (st @ second(st)).to_scipy("csr", copy=False)

    def with_graphblas(gb):
        x = _graphblas(gb, a)
        return _sorted(gb.io.to_scipy_sparse((x @ second(x)).new(), "csr"))

    def with_torch(torch):
        return _sorted(_from_torch(_torch(torch, a) @ _torch(torch, second(a).tocsr())))

    race = Race(lambda: _exact(a) @ second(_exact(a)), _bytes_of(a))
    race.add("sparsekit", ours)
    race.add("graphblas mxm", with_graphblas)
    race.add("scipy csr @", lambda _: _sorted(a @ second(a)))
    race.add("torch csr @", with_torch)
    return race


def _race_prepared(reference, reads, function, a, *args):
    """A race in which each library has the matrix in its own form already."""
    race = Race(reference, reads)
    race.add("sparsekit", function, lambda sk: _ours(sk, a), *args)
    race.add("scipy csr", function, a, *args)
    return race


def one_row_product(rng, op, **params):
    a = _csr(rng, **params)
    return _race_prepared(lambda: _exact(a)[9:10] @ _exact(a), 0, lambda _, a: a[9:10] @ a, a)


def vector_product(rng, op, **params):
    """As in a solver, which converts once and multiplies many times."""
    a = _csr(rng, **params)
    is_left = op == "vector_matrix"
    v = make_values(rng, (a.shape[not is_left],)).astype(a.dtype)

    def product(_, a, v):
        return v @ a if is_left else a @ v

    race = _race_prepared(lambda: product(None, _exact(a), widen(v)), _bytes_of(a), product, a, v)
    race.add(
        "graphblas",
        lambda gb, a, v: product(gb, a, gb.Vector.from_dense(v)).new().to_dense(0),
        lambda gb: _graphblas(gb, a),
        v,
    )
    if not is_left:
        race.add("torch csr", product, lambda torch: _torch(torch, a), v)
    return race


def variance(rng, op, axis, **params):
    """The peers have none, so they subtract the squared mean from the mean square, in float64."""
    a = _csr(rng, **params)
    n = a.shape[axis]

    def from_sums(sums, squares):
        return squares / n - (sums / n) ** 2

    def with_scipy(sparse):
        values, ones = widen(a.data), np.ones(n)
        x = sparse.csr_array((values, a.indices, a.indptr), a.shape)
        sums = x @ ones if axis else ones @ x
        values *= values
        return from_sums(sums, x @ ones if axis else ones @ x)

    def with_graphblas(gb):
        x, ones = _graphblas(gb, a).dup(float), gb.Vector.from_scalar(1.0, n)
        sums = ((x @ ones if axis else ones @ x).new() for x in (x, (x * x).new()))
        return from_sums(*[total.to_dense(0) for total in sums])

    race = Race(lambda: with_scipy(scipy.sparse), nbytes(a.data, a.indptr if axis else a.indices))
    race.add("sparsekit", lambda sk: _ours(sk, a).var(axis=axis))
    race.add("scipy csr @ ones", with_scipy)
    race.add("graphblas", with_graphblas)
    return race


@functools.cache
def _kernels(numba):
    @numba.njit(fastmath=True)
    def fused(target, j, k, m, values, b, c, d, out):
        for entry in range(len(values)):
            row, value = out[target[entry]], values[entry]
            x, y, z = b[j[entry]], c[k[entry]], d[m[entry]]
            for r in range(len(row)):
                row[r] += value * x[r] * y[r] * z[r]

    @numba.njit(parallel=True)
    def threaded(target, j, k, m, values, b, c, d, outs):
        for piece in numba.prange(len(outs)):
            at = slice(len(values) * piece // len(outs), len(values) * (piece + 1) // len(outs))
            fused(target[at], j[at], k[at], m[at], values[at], b, c, d, outs[piece])

    return fused, threaded


def _numba_mttkrp(numba, a, factors, mode, is_threaded):
    others = [axis for axis in range(4) if axis != mode]
    arguments = *[a.coords[axis] for axis in (mode, *others)], a.values
    shape = (numba.get_num_threads(),) * is_threaded + factors[mode].shape
    out = np.zeros(shape, a.values.dtype)
    _kernels(numba)[is_threaded](*arguments, *[factors[axis] for axis in others], out)
    return out.sum(axis=0) if is_threaded else out


def _our_mttkrp(sk, st, factors, mode):
    terms = [f"{letter}r" for letter in "ijkl"]
    result = terms.pop(mode)
    return sk.einsum(f"ijkl,{','.join(terms)}->{result}", st, *factors[:mode], *factors[mode + 1 :])


def _numpy_mttkrp(a, factors, mode):
    others = [axis for axis in range(4) if axis != mode]
    out = np.empty(factors[mode].shape)
    for r, columns in enumerate(zip(*[widen(factors[axis].T) for axis in others], strict=True)):
        terms = widen(a.values)
        for axis, column in zip(others, columns, strict=True):
            terms *= column.take(a.coords[axis])
        out[:, r] = np.bincount(a.coords[mode], terms, a.shape[mode])
    return out


def _four_way(rng, n, rank, dtype):
    """Events by user, item, place and hour, and a factor for each axis."""
    a = make_operand(rng, n, (n // 50, n // 200, 500, 24), dtype=dtype)
    return a, tuple(make_values(rng, (length, rank), dtype) for length in a.shape)


def _add_numba(race, job):
    race.add("numba prange", functools.partial(job, is_threaded=True))
    race.add("numba fused loop", functools.partial(job, is_threaded=False))


def mttkrp(rng, op, n, rank, mode, dtype="f64"):
    a, factors = _four_way(rng, n, rank, dtype)
    race = Race(lambda: _numpy_mttkrp(a, factors, mode), a.nbytes, tolerance=1e-4)
    race.add("sparsekit", lambda sk, st: _our_mttkrp(sk, st, factors, mode), a.sparsekit)
    _add_numba(race, functools.partial(_numba_mttkrp, a=a, factors=factors, mode=mode))
    return race


def cp_sweeps(rng, op, n, rank, sweeps=3):
    """Alternating least squares, from coordinate columns to factors."""
    a, start = _four_way(rng, n, rank, "f64")

    def decompose(product):
        factors = list(start)
        grams = [factor.T @ factor for factor in factors]
        for mode in [0, 1, 2, 3] * sweeps:
            normal = np.prod(grams[:mode] + grams[mode + 1 :], axis=0)
            factors[mode] = product(factors, mode) @ np.linalg.inv(normal)
            grams[mode] = factors[mode].T @ factors[mode]
        return factors

    def ours(sk):
        st = sk.SparseTensor(a.coords, a.values, a.shape, copy=False)
        return decompose(functools.partial(_our_mttkrp, sk, st))

    def with_numba(numba, is_threaded):
        return decompose(functools.partial(_numba_mttkrp, numba, a, is_threaded=is_threaded))

    def with_scipy(factors, mode):
        terms = functools.reduce(
            np.multiply, [factors[m].take(a.coords[m], axis=0) for m in range(4) if m != mode]
        )
        nnz = len(a.values)
        parts = a.values, a.coords[mode], np.arange(nnz + 1)
        return scipy.sparse.csc_array(parts, (a.shape[mode], nnz)) @ terms

    race = Race(lambda: decompose(with_scipy), a.nbytes, tolerance=1e-4)
    race.add("sparsekit", ours)
    _add_numba(race, with_numba)
    return race


def _documents(rng, n):
    """TF-IDF rows of unit length. Word frequencies follow Zipf's law, less the stop words."""
    n_documents, n_words, n_stop_words = n // 40, 50 * K, 200
    words = (n_stop_words * (n_words / n_stop_words) ** rng.random(n)).astype(np.int32)
    cells = make_ids(rng, n, n_documents, dtype="i32"), words
    x = scipy.sparse.csr_array((make_values(rng, (n,), "f64"), cells), (n_documents, n_words))
    x.data *= np.log(n_documents / np.bincount(x.indices)[x.indices])
    x.data /= np.repeat(np.sqrt((x * x).sum(axis=1)), np.diff(x.indptr))
    return x


def nearest_documents(rng, op, n):
    """The five most similar to each document, itself included, from CSR in to CSR out."""
    x = _documents(rng, n)

    def ours(sk):
        st = _ours(sk, x)
        return (st @ st.T).topk(5).to_scipy("csr", copy=False)

    def with_scipy(_):
        scores, best = x @ x.T, []
        for start, stop in zip(scores.indptr[:-1], scores.indptr[1:], strict=True):
            row = scores.data[start:stop]
            best.append(start + row.argpartition(max(len(row) - 5, 0))[-5:])
        rows, best = np.repeat(np.arange(len(best)), list(map(len, best))), np.concatenate(best)
        return Sparse((rows, scores.indices[best]), scores.data[best], scores.shape)

    def with_graphblas(gb):
        a = _graphblas(gb, x)
        scores, columns = (part[:, :5].new() for part in (a @ a.T).new().ss.sort(gb.binary.gt))
        rows, _, best = scores.to_coo()
        return Sparse((rows.astype(int), columns.to_coo()[2].astype(int)), best, (a.nrows,) * 2)

    race = Race(lambda: with_scipy(None), _bytes_of(x))
    race.add("sparsekit", ours)
    race.add("scipy @, argpartition", with_scipy)
    race.add("graphblas mxm, sort", with_graphblas)
    return race


def _mesh(n):
    """About `n` tetrahedra that fill a cube, six to a cell, and the number of nodes."""
    side = round((n / 6) ** (1 / 3)) + 1
    nodes = np.arange(side**3, dtype=np.int32).reshape(side, side, side)
    steps = np.array([[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]])
    corners = np.pad((side**steps).cumsum(axis=1), [(0, 0), (1, 0)]).astype(np.int32)
    return (nodes[:-1, :-1, :-1].reshape(-1, 1, 1) + corners).reshape(-1, 4), side**3


def mesh_solve(rng, op, n):
    """Assemble one implicit step of heat flow from element matrices, and solve it by CG."""
    from scipy.sparse.linalg import cg

    elements, n_nodes = _mesh(n)
    gradients = np.diff(np.eye(4), axis=0)
    stiffness, mass = gradients.T @ gradients, (1 + np.eye(4)) / 20
    local = (make_values(rng, (len(elements), 1, 1), "f64") * stiffness + mass / 20).reshape(-1)
    rows, columns = np.repeat(elements, 4), np.tile(elements, 4).reshape(-1)
    shape, load = (n_nodes, n_nodes), make_values(rng, (n_nodes,), "f64")

    def ours(sk):
        matrix = sk.SparseTensor((rows, columns), local, shape, copy=False).coalesce()
        return cg(matrix, load, rtol=1e-8)[0]

    def with_scipy(sparse):
        return cg(sparse.coo_array((local, (rows, columns)), shape).tocsr(), load, rtol=1e-8)[0]

    race = Race(lambda: with_scipy(scipy.sparse), nbytes(rows, columns, local), tolerance=1e-4)
    race.add("sparsekit", ours)
    race.add("scipy tocsr, cg", with_scipy)
    return race


def _case(builder, op=None, family="csr", **params):
    return cases_of(family, builder)(op or builder.__name__, **params)


_SQUARE = {"n": 2 * M, "shape": (100 * K, 100 * K)}

CASES = [
    _case(cp_sweeps, family="jobs", n=500 * K, rank=16),
    _case(nearest_documents, family="jobs", n=240 * K),
    _case(mesh_solve, family="jobs", n=400 * K),
    _case(sparse_product, "square", n=300 * K, shape=(50 * K, 50 * K)),
    _case(sparse_product, "square", matrix="bcsstk13"),
    _case(sparse_product, "gram", n=100 * K, shape=(2 * K, 5 * K), dtype="f64"),
    _case(one_row_product, **_SQUARE),
    _case(vector_product, "matrix_vector", **MATRIX, dtype="f64"),
    _case(vector_product, "vector_matrix", **MATRIX, dtype="f64"),
    _case(vector_product, "matrix_vector", **MATRIX, dtype="c64"),
    _case(variance, **MATRIX, axis=0),
    _case(variance, **MATRIX, axis=1),
    _case(mttkrp, n=1 * M, rank=16, mode=0),
    _case(mttkrp, n=1 * M, rank=10, mode=1),
    _case(mttkrp, n=1 * M, rank=32, mode=2, dtype="f32", full=True),
    _case(sparse_product, "square", matrix="ca-GrQc", full=True),
    _case(sparse_product, "square", n=400 * K, shape=(20 * K, 20 * K), full=True),
    _case(sparse_product, "square", matrix="mhd1280b", full=True),
    _case(vector_product, "vector_matrix", **MATRIX, dtype="c64", full=True),
    _case(vector_product, "matrix_vector", matrix="bcsstk33", full=True),
    _case(vector_product, "vector_matrix", matrix="bcsstk33", full=True),
]
