"""SparseTensor: construction, ordering, conversion and files."""

import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse

from ..agreement import Sparse
from ..case import K, M, Race, cases_of
from ..inputs import nbytes
from .operands import CUBE, HUGE, MATRIX, case, make_operand, same, tensor_race


def construct(rng, op, **params):
    """From shuffled coordinates with repeats to a canonical tensor."""
    a = make_operand(rng, **params).shuffled(rng, repeats=0.25)
    shape = a.shape

    def with_scipy(sparse, indices, values):
        array = sparse.coo_array((values, tuple(indices.T)), shape=shape)
        if len(shape) == 2:
            return array.tocsr()
        array.sum_duplicates()
        return array

    indices = a.indices
    race = Race(a.entries, nbytes(indices, a.values))
    for label, function in {
        "sparsekit": lambda sk, i, v: sk.SparseTensor(i, v, shape).coalesce(),
        "scipy coo_array": with_scipy,
        "torch coalesce": lambda torch, i, v: torch.sparse_coo_tensor(i.T, v, shape).coalesce(),
        "pydata COO": lambda sparse, i, v: sparse.COO(i.T, v, shape),
    }.items():
        race.add(label, function, indices, a.values)
    return race


def build(rng, op, **params):
    """From coordinates to a tensor that has checked them."""
    a = make_operand(rng, **params).shuffled(rng)
    shape, indices = a.shape, a.indices
    race = Race(a.entries, nbytes(indices, a.values))
    for label, function in {
        "sparsekit": lambda sk, i, v: sk.SparseTensor(i, v, shape),
        "torch": lambda torch, i, v: torch.sparse_coo_tensor(i.T, v, shape, check_invariants=True),
        "scipy coo_array": lambda sparse, i, v: sparse.coo_array((v, tuple(i.T)), shape=shape),
    }.items():
        race.add(label, function, indices, a.values)
    return race


def reorder(rng, op, **params):
    a = make_operand(rng, **params).shuffled(rng)
    return tensor_race(
        a.entries,
        a,
        sparsekit=lambda _, a: a.reorder(),
        coo=len(a.shape) == 2 and (lambda _, a: a.tocsr()),
        torch_coo=lambda _, a: a.coalesce(),
        tensorflow=lambda tf, a: tf.sparse.reorder(a),
    )


def to_scipy(rng, op, **params):
    """To CSR. Peers start from sorted coordinates, since from CSR there is nothing to convert."""
    a = make_operand(rng, **params)
    return tensor_race(
        a.entries,
        a,
        sparsekit=lambda _, a: a.to_scipy("csr"),
        coo=lambda _, a: a.tocsr(),
        # PyTorch and pydata would share the source's arrays, which is no fresh result.
        torch_coo=lambda _, a: a.to_sparse_csr().clone(),
        pydata=lambda _, a: a.tocsr().copy(),
    )


def from_scipy(rng, op, **params):
    a = make_operand(rng, **params)
    csr = a.csr(scipy.sparse)
    race = Race(a.entries, nbytes(csr.data, csr.indices))
    race.add("sparsekit", lambda sk: sk.SparseTensor.from_scipy(csr))
    race.add("scipy tocoo", lambda _: csr.tocoo(copy=True))
    return race


def _dense(a):
    out = np.zeros(a.shape, a.values.dtype)
    out[a.coords] = a.values
    return out


def to_dense(rng, op, **params):
    a = make_operand(rng, **params)
    return tensor_race(
        lambda: _dense(a),
        a,
        **same(lambda _, a: a.to_dense(), "sparsekit", "torch_coo", "torch_csr"),
        **same(lambda _, a: a.todense(), "csr", "coo", "pydata"),
        columns=lambda _, a: _dense(a),
        tensorflow=lambda tf, a: tf.sparse.to_dense(a, validate_indices=False),
    )


def from_dense(rng, op, **params):
    a = make_operand(rng, **params)

    def with_numpy(np, x):
        found = np.flatnonzero(x != 0)
        return Sparse(np.unravel_index(found, x.shape), x.ravel()[found], x.shape)

    return tensor_race(
        a.entries,
        _dense(a),
        sparsekit=lambda sk, x: sk.SparseTensor.from_dense(x),
        columns=with_numpy,
        coo=lambda sparse, x: sparse.coo_array(x),
        torch_coo=lambda _, x: x.to_sparse(),
        tensorflow=lambda tf, x: tf.sparse.from_dense(x),
        pydata=lambda sparse, x: sparse.COO.from_numpy(x),
    )


def eye(rng, op, n):
    return tensor_race(
        lambda: Sparse((np.arange(n),) * 2, np.ones(n), (n, n)),
        **same(lambda library: library.eye(n), "sparsekit", "pydata"),
        csr=lambda sparse: sparse.eye_array(n, format="csr"),
        tensorflow=lambda tf: tf.sparse.eye(n, dtype=tf.float64),
    )


def to_indicator(rng, op, vocabulary, **params):
    a = make_operand(rng, **params)
    a = a._replace(values=rng.integers(0, vocabulary, len(a.values)))

    def with_numpy(np, a):
        out = np.zeros((a.shape[0], vocabulary), bool)
        out[a.coords[0], a.values] = True
        return out

    return tensor_race(
        lambda: with_numpy(np, a),
        a,
        sparsekit=lambda _, a: a.to_indicator(vocabulary),
        columns=with_numpy,
        tensorflow=lambda tf, a: tf.sparse.to_indicator(a, vocabulary),
    )


def round_trip(rng, op, **params):
    """Write a file and read it back."""
    a = make_operand(rng, **params)
    folder = tempfile.TemporaryDirectory()  # removed when the race, which refers to it, is freed

    def through(write, read):
        def call(library, a):
            path = Path(folder.name, "tensor.npz" if op == "save_load" else "tensor.tns")
            write(library, path, a)
            return read(library, path)

        return call

    def read_text(np, path):
        table = np.loadtxt(path, [("at", np.int64, len(a.shape)), ("value", a.values.dtype)])
        return Sparse(table["at"].T - 1, table["value"], a.shape)

    def write_text(np, path, a):
        table = np.column_stack([*(column + 1 for column in a.coords), a.values])
        np.savetxt(path, table, ["%d"] * len(a.shape) + ["%.17g"])

    if op == "save_load":
        forms = same(
            through(lambda lib, p, a: lib.save_npz(p, a, False), lambda lib, p: lib.load_npz(p)),
            "csr",
            "coo",
            "pydata",
        )
        ours = through(lambda sk, p, a: sk.save(p, a), lambda sk, p: sk.load(p))
    else:
        forms = {"columns": through(write_text, read_text)}
        ours = through(lambda sk, p, a: sk.write_tns(p, a), lambda sk, p: sk.read_tns(p))
    return tensor_race(a.entries, a, sparsekit=ours, **forms)


file_case = cases_of("other", round_trip)

CASES = [
    case(build, n=100, shape=(50, 50)),
    case(build, n=12 * K, shape=(100, 100, 100), full=True),
    case(construct, "construct_coalesce", n=200, shape=(50, 50)),
    case(construct, "construct_coalesce", n=100, shape=(1 * K, 1 * K), full=True),
    case(construct, "construct_coalesce", n=1500, shape=(300, 300), full=True),
    case(construct, "construct_coalesce", n=10 * K, shape=(1 * K, 1 * K), full=True),
    case(construct, "construct_coalesce", **MATRIX),
    case(construct, "construct_coalesce", **CUBE),
    case(construct, "construct_coalesce", matrix="bcsstk33"),
    case(reorder, n=1 * M, shape=(10 * K, 1 * M)),
    case(to_scipy, **MATRIX),
    case(from_scipy, **MATRIX),
    case(to_dense, n=1 * M, shape=(3 * K, 3 * K)),
    case(from_dense, n=500 * K, shape=(200, 200, 200)),
    case(eye, n=1 * M, full=True),
    case(to_indicator, n=1 * M, shape=(20 * K, 500), vocabulary=1 * K, full=True),
    file_case("save_load", **MATRIX),
    file_case("write_read_tns", n=50 * K, shape=(2 * K, 1 * K, 500), dtype="f64"),
    case(construct, "construct_coalesce", **HUGE, full=True),
    case(construct, "construct_coalesce", n=4 * M, shape=(100,) * 5, dtype="i64", full=True),
]
