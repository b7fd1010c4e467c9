"""Masks, arithmetic and queries, from SciPy CSR to CSR.

Our conversions in both directions are on the clock. GraphBLAS starts from and ends with a matrix
of its own, which it holds by rows.
"""

import numpy as np
import scipy.sparse

from ..case import K, M, Race, cases_of
from .operands import MATRIX, make_operand

WIDE = {"n": 4 * M, "shape": (5 * K, 20 * K)}
THIN = {"n": 2 * M, "shape": (500 * K, 500 * K), "dtype": "f64"}


def _matrix(rng, **params):
    return make_operand(rng, **params).csr(scipy.sparse)


def _with_data(matrix, data):
    return scipy.sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _race(matrices, ours, with_scipy, with_graphblas):
    def from_csr_to_csr(sk):
        tensors = [sk.SparseTensor.from_scipy(matrix, copy=False) for matrix in matrices]
        return ours(*tensors).to_scipy("csr", copy=False)

    reads = sum(matrix.data.nbytes + matrix.indices.nbytes for matrix in matrices)
    race = Race(lambda: with_scipy(*matrices), reads)
    race.add("sparsekit", from_csr_to_csr)
    race.add("scipy csr", lambda _: with_scipy(*matrices))
    imports = [lambda gb, matrix=matrix: gb.io.from_scipy_sparse(matrix) for matrix in matrices]
    race.add("graphblas", lambda gb, *own: with_graphblas(gb, *own).new(), *imports)
    return race


def mask(rng, op, axis, **params):
    a = _matrix(rng, **params)
    flags = rng.random(a.shape[axis]) < 0.7
    before = (slice(None),) * axis
    after = (slice(None),) * (1 - axis)
    return _race(
        [a],
        lambda st: st[(*before, flags)],
        lambda a: a[(*before, flags)],
        lambda _, a: a[(*before, np.flatnonzero(flags), *after)],
    )


def threshold(rng, op, **params):
    a = _matrix(rng, **params)
    level = np.median(a.data[:1000]).clip(0)

    def with_scipy(a):
        out = _with_data(a, a.data * (a.data > level)).copy()
        out.eliminate_zeros()
        return out

    return _race(
        [a], lambda st: st.boolean_mask(st > level), with_scipy, lambda _, a: a.select(">", level)
    )


def add(rng, op, **params):
    matrices = [_matrix(rng, **params), _matrix(rng, **params)]
    return _race(matrices, np.add, lambda a, b: a + b, lambda _, a, b: a.ewise_add(b))


def multiply(rng, op, **params):
    a = _matrix(rng, **params)
    half = _with_data(a, a.data * (rng.random(a.nnz) < 0.5))
    matrices = [a, half + _matrix(rng, **params)]
    return _race(matrices, np.multiply, lambda a, b: a * b, lambda _, a, b: a.ewise_mult(b))


def scale(rng, op, axis, **params):
    a = _matrix(rng, **params)
    factors = (1 + rng.random(a.shape[axis])).astype(a.dtype)

    def with_scipy(a):
        spread = factors.take(a.indices) if axis else factors.repeat(np.diff(a.indptr))
        return _with_data(a, np.multiply(a.data, spread, out=spread))

    def with_graphblas(gb, a):
        diagonal = gb.Vector.from_dense(factors).diag()
        return a @ diagonal if axis else diagonal @ a

    return _race(
        [a], lambda st: st * (factors if axis else factors[:, None]), with_scipy, with_graphblas
    )


def log1p(rng, op, **params):
    a = abs(_matrix(rng, **params))
    return _race(
        [a], np.log1p, lambda a: _with_data(a, np.log1p(a.data)), lambda _, a: a.apply("log1p")
    )


def transpose(rng, op, **params):
    a = _matrix(rng, **params)
    return _race([a], lambda st: st.T, lambda a: a.T.tocsr(), lambda _, a: a.T)


def query(rng, op, **params):
    """Ask a small question of a matrix that each library holds already."""
    a = _matrix(rng, **params)
    rows, columns = [rng.integers(0, length, 20) for length in a.shape]
    key = {
        "query_cell": (int(rows[0]), int(columns[0])),
        "query_cells": (rows, columns),
        "query_row": int(rows[0]),
        "query_every_900th_row": slice(None, None, 900),
        "query_block": (rows, slice(a.shape[1] // 2)),
    }[op]

    def ours(sk, st):
        return sk.gather_nd(st, np.stack(key, 1)) if op == "query_cells" else st[key]

    race = Race(lambda: a[key])
    race.add("sparsekit", ours, lambda sk: sk.SparseTensor.from_scipy(a, copy=False))
    race.add("scipy csr", lambda _: a[key])
    return race


def _counts(rng, n, n_genes=20 * K):
    """Counts of genes in cells. Both differ widely in how many entries they have."""
    sizes = rng.gamma(3, 400, max(n // 1200, 50)).astype(np.int32).clip(1, n_genes // 4)
    # Rising genes with random gaps, which widen so that the later genes are rare.
    steps = np.cumsum(rng.standard_exponential(sizes.sum() + 1))
    offsets = np.r_[0, sizes.cumsum()].astype(np.int32)
    shares = steps[:-1] - np.r_[0, steps][offsets[:-1]].repeat(sizes)
    shares /= np.diff(np.r_[0, steps[offsets[1:]]]).repeat(sizes) + 2
    ranks = np.arange(len(shares)) - offsets[:-1].repeat(sizes)
    genes = (ranks + shares.clip(0, 1) ** 3 * (n_genes - n_genes // 4)).astype(np.int32)
    values = rng.geometric(0.5, len(genes)).astype(np.float32)
    return scipy.sparse.csr_array((values, genes, offsets), (len(sizes), n_genes))


def single_cell(rng, op, n, n_clusters=12):
    """Filter cells and genes, normalise, take logs, and find statistics per gene and cluster."""
    counts = _counts(rng, n)
    labels = rng.permutation(counts.shape[0]) % n_clusters
    min_genes, min_cells = 300, max(counts.shape[0] // 100, 1)

    def ours(sk):
        x = sk.SparseTensor.from_scipy(counts, copy=False)
        cells = x.count_nonzero(axis=1) >= min_genes
        x = x[cells]
        x = x[:, x.count_nonzero(axis=0) >= min_cells]
        x = x * (1e4 / x.sum(axis=1, keepdims=True))
        x = np.log1p(x)
        stats = sk.segment_stats(x, labels[cells], n_clusters, stats=["mean", "var"])
        by_cluster = [stat.to_dense() for stat in stats.values()]
        return x.to_scipy("csr", copy=False), x.var(axis=0), *by_cluster

    def in_place(sparse, dtype=np.float32):
        cells = counts.count_nonzero(axis=1) >= min_genes
        x = counts[cells]
        x = x[:, x.count_nonzero(axis=0) >= min_cells].astype(dtype, copy=False)
        x.data *= (1e4 / x.sum(axis=1)).repeat(np.diff(x.indptr))
        np.log1p(x.data, out=x.data)
        members = np.eye(n_clusters, dtype=dtype)[labels[cells]]
        sizes = members.sum(axis=0)[:, None]
        sums, squares = (x.T @ members).T, (_with_data(x, x.data**2).T @ members).T
        variance = squares.sum(axis=0) / sizes.sum() - (sums.sum(axis=0) / sizes.sum()) ** 2
        return x, variance, sums / sizes, squares / sizes - (sums / sizes) ** 2

    reads = counts.data.nbytes + counts.indices.nbytes
    race = Race(lambda: in_place(scipy.sparse, np.float64), reads, tolerance=1e-3)
    race.add("sparsekit", ours)
    race.add("scipy in place", in_place)
    return race


def case(builder, op=None, **params):
    return cases_of("csr", builder)(op or f"csr_{builder.__name__}", **params)


CASES = [
    cases_of("jobs", single_cell)("single_cell", n=10 * M),
    case(mask, **MATRIX, axis=0),
    case(mask, **WIDE, axis=1),
    case(threshold, **MATRIX),
    case(add, **MATRIX),
    case(scale, **WIDE, axis=0),
    case(scale, **MATRIX, axis=1),
    case(log1p, **WIDE),
    case(transpose, **MATRIX),
    case(query, "query_cell", **MATRIX),
    case(query, "query_cells", **MATRIX),
    case(query, "query_every_900th_row", **MATRIX),
    case(query, "query_block", **MATRIX),
    case(query, "query_row", **MATRIX, full=True),
    case(multiply, **MATRIX, full=True),
    case(mask, **WIDE, axis=0, full=True),
    case(mask, **THIN, axis=0, full=True),
    case(mask, **THIN, axis=1, full=True),
    case(add, **THIN, full=True),
    case(scale, **THIN, axis=0, full=True),
    case(log1p, **THIN, full=True),
    case(transpose, **WIDE, full=True),
    case(transpose, **THIN, full=True),
]
