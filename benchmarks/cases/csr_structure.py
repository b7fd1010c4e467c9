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


def case(builder, op=None, **params):
    return cases_of("csr", builder)(op or f"csr_{builder.__name__}", **params)


CASES = [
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
