"""SparseTensor: reductions, arithmetic and products."""

import math
import operator

import numpy as np
import scipy.sparse

from ..agreement import Sparse
from ..case import K, M
from ..inputs import make_ids, make_values, rows_of, widen
from . import recipes
from .csr_peers import add_csr_peers, linear_weights
from .operands import (
    CUBE,
    HUGE,
    MATRIX,
    Operand,
    case,
    make_operand,
    same,
    select,
    tensor_race,
    without_axis,
)

_OPERATORS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_TENSORFLOW_OPS = {"add", "maximum", "minimum"}


def _slots(a, axis):
    """Each entry's flat position in a reduction's result, and the result's shape."""
    coords, shape = without_axis(a.coords, axis), without_axis(a.shape, axis)
    return coords[0] if len(coords) == 1 else np.ravel_multi_index(coords, shape), shape


def reduction(rng, op, axis, **params):
    """To a dense result."""
    a = make_operand(rng, **params)
    if op == "min":  # or the implicit zeros would always win
        a = a._replace(values=-a.values)

    def with_numpy(np, a):
        slots, shape = _slots(a, axis)
        size = math.prod(shape)
        if op == "count_nonzero":
            return np.bincount(slots[a.values != 0], minlength=size).reshape(shape)
        out = np.zeros(size, a.values.dtype)
        recipes.UFUNCS.get(op, np.add).at(out, slots, a.values)
        return (out / a.shape[axis] if op == "mean" else out).reshape(shape)

    def method(_, a):
        out = getattr(a, op)(axis=axis)
        return out.todense() if hasattr(out, "todense") else out

    def by_product(_, x):
        ones = np.ones(a.shape[axis], x.dtype)
        return x @ ones if axis else ones @ x

    race = tensor_race(
        lambda: with_numpy(np, a.entries(values=widen(a.values))),
        a,
        reads=a.values.nbytes + sum(c.nbytes for c in without_axis(a.coords, axis)[axis > 0 :]),
        **same(method, "sparsekit", "csr"),
        columns=with_numpy,
        pydata=op != "count_nonzero" and method,
        torch_coo=op == "sum" and (lambda torch, a: torch.sparse.sum(a, axis).to_dense()),
        tensorflow=op == "sum" and (lambda tf, a: tf.sparse.reduce_sum(a, axis)),
    )
    if op == "sum" and len(a.shape) == 2:
        race.add("scipy csr @ ones", by_product, a.csr)
    return race


def relabel(rng, op, k, **params):
    """Merge rows by id."""
    a = make_operand(rng, **params)
    ids, n_rows = make_ids(rng, a.shape[0], k), a.shape[0]
    kind = op.split("_")[1]
    weights = linear_weights(kind, ids, k, None, a.values.dtype)
    rows, columns = a.coords

    def by_product(sparse, a, ids):
        values = linear_weights(kind, ids, k, None, a.dtype)
        out = sparse.csr_array((values, (ids, np.arange(n_rows))), shape=(k, n_rows)) @ a
        out.sort_indices()
        return out

    return tensor_race(
        lambda: Sparse((ids[rows], columns), widen(a.values) * weights[rows], (k, a.shape[1])),
        a,
        ids,
        sparsekit=lambda sk, a, ids: getattr(sk, f"segment_{kind}")(a, ids, k),
        csr=by_product,
    )


def elementwise(rng, op, **params):
    """Two operands that share a third of their entries' places."""
    whole = make_operand(rng, **params)
    side = rng.integers(0, 3, len(whole.values))
    in_a, in_b = side != 0, side != 1
    other = whole._replace(values=whole.values + 1)
    a, b = Operand(*select(whole, in_a)), Operand(*select(other, in_b))

    def function(library, a, b):
        return _OPERATORS[op](a, b) if op in _OPERATORS else getattr(library, op)(a, b)

    def with_scipy(_, a, b):
        return _OPERATORS[op](a, b) if op in _OPERATORS else getattr(a, op)(b)

    return tensor_race(
        lambda: whole.entries(values=getattr(np, op)(whole.values * in_a, other.values * in_b)),
        a,
        b,
        sparsekit=function,
        csr=with_scipy,
        coo=len(a.shape) > 2 and op in ("add", "subtract") and with_scipy,
        pydata=lambda _, a, b: getattr(np, op)(a, b),
        torch_coo=op in _OPERATORS and function,
        torch_csr=op in ("add", "multiply") and function,
        tensorflow=op in _TENSORFLOW_OPS and (lambda tf, a, b: getattr(tf.sparse, op)(a, b)),
    )


def unary(rng, op, **params):
    """Operations on the values alone. Everyone may share the coordinates with the source."""
    a = make_operand(rng, **params)
    change, ours = {
        "negative": (np.negative, operator.neg),
        "abs": (np.abs, abs),
        "astype": (widen, lambda a: a.astype(np.float64)),
        "map_values": (np.sqrt, lambda a: a.map_values(np.sqrt)),
        "with_values": (np.sqrt, lambda a: a.with_values(np.sqrt(a.values))),
    }[op]
    return tensor_race(
        lambda: a.entries(values=change(a.values)),
        a,
        reads=0,
        sparsekit=lambda _, a: ours(a),
        csr=lambda _, a: type(a)((change(a.data), a.indices, a.indptr), shape=a.shape),
    )


def scale_columns(rng, op, **params):
    a = make_operand(rng, **params)
    factors = make_values(rng, a.shape[-1:])

    def with_numpy(_, a, factors):
        return a._replace(values=a.values * factors.take(a.coords[-1]))

    return tensor_race(
        lambda: with_numpy(np, a.entries(), factors),
        a,
        factors,
        reads=0,
        **same(lambda _, a, factors: a * factors, "sparsekit", "csr", "tensorflow"),
        columns=with_numpy,
    )


def softmax(rng, op, **params):
    a = make_operand(rng, **params)
    rows, k = a.coords[0], a.shape[0]

    def with_numpy(np, a):
        return a._replace(values=recipes.NUMPY_AT.apply(np, "softmax", a.values, rows, k))

    return tensor_race(
        lambda: a.entries(values=recipes.reference("softmax", a.values, rows, k)),
        a,
        reads=0,
        sparsekit=lambda _, a: a.softmax(),
        columns=with_numpy,
        torch_coo=lambda torch, a: torch.sparse.softmax(a, 1),
    )


def _exact_csr(a):
    return a._replace(values=widen(a.values)).csr(scipy.sparse)


def matmul(rng, op, width, **params):
    a = make_operand(rng, **params)
    on_left = op == "dense_matmul_sparse"
    x = make_values(rng, rows_of(a.shape[0 if on_left else 1], width)).astype(a.values.dtype)
    x = np.ascontiguousarray(x.T) if on_left else x
    is_bag_sum = not on_left and x.dtype.kind == "f"

    def product(_, a, x):
        return x @ a if on_left else a @ x

    def tensorflow(tf, a, x):
        return tf.sparse.sparse_dense_matmul(*((x, a) if on_left else (a, x)))

    race = tensor_race(
        lambda: product(None, _exact_csr(a), widen(x)),
        a,
        x,
        **same(product, "sparsekit", *([] if is_bag_sum else ["csr", "torch_csr"])),
        tensorflow=width > 1 and tensorflow,
    )
    if is_bag_sum:  # which gives the peers more ways than @
        add_csr_peers(race, "sum", x, a.coords[1], a.coords[0], a.shape[0], a.values)
    return race


def sparse_matmul_sparse(rng, op, **params):
    a = make_operand(rng, **params)

    def with_scipy(_, a):
        out = a @ a
        out.sort_indices()  # our result is canonical
        return out

    return tensor_race(
        lambda: with_scipy(None, _exact_csr(a)),
        a,
        sparsekit=lambda _, a: a @ a,
        csr=with_scipy,
        torch_coo=lambda _, a: (a @ a).coalesce(),
    )


def sampled_matmul(rng, op, width, **params):
    a = make_operand(rng, **params)
    left, right = make_values(rng, (a.shape[0], width)), make_values(rng, (a.shape[1], width))

    def with_numpy(np, a, left, right):
        rows, columns = left.take(a.coords[0], axis=0), right.T.take(a.coords[1], axis=0)
        return a._replace(values=np.einsum("nd,nd->n", rows, columns))

    return tensor_race(
        lambda: with_numpy(np, a.entries(), widen(left), widen(right).T),
        a,
        left,
        right.T,
        sparsekit=lambda sk, a, left, right: sk.sampled_matmul(a, left, right),
        columns=with_numpy,
        torch_csr=lambda torch, a, left, right: torch.sparse.sampled_addmm(a, left, right, beta=0),
    )


CASES = [
    case(reduction, "sum", **MATRIX, axis=0),
    case(reduction, "sum", **MATRIX, axis=1),
    case(reduction, "sum", **CUBE, axis=1),
    case(reduction, "max", **MATRIX, axis=0),
    case(reduction, "mean", matrix="bcsstk33", axis=1),
    case(relabel, "segment_mean_sparse", n=1 * M, shape=(50 * K, 2 * K), k=30),
    case(elementwise, "add", **MATRIX),
    case(elementwise, "add", **CUBE),
    case(elementwise, "multiply", **MATRIX),
    case(elementwise, "maximum", n=1 * M, shape=(10 * K, 10 * K), dtype="f64"),
    case(scale_columns, **MATRIX),
    case(softmax, **MATRIX),
    case(matmul, "sparse_matmul_dense", **MATRIX, width=1),
    case(matmul, "sparse_matmul_dense", **MATRIX, width=20),
    case(matmul, "sparse_matmul_dense", matrix="bcsstk33", width=1),
    case(matmul, "sparse_matmul_dense", matrix="mhd1280b", width=8),
    case(matmul, "dense_matmul_sparse", **MATRIX, width=8),
    case(sparse_matmul_sparse, matrix="ca-GrQc"),
    case(sampled_matmul, n=300 * K, shape=(20 * K, 20 * K), width=64),
    *(
        case(unary, op, **MATRIX, full=True)
        for op in ("negative", "abs", "astype", "map_values", "with_values")
    ),
    case(reduction, "min", **CUBE, axis=0, full=True),
    case(reduction, "count_nonzero", **MATRIX, axis=0, full=True),
    case(reduction, "sum", matrix="farm", axis=0, full=True),
    case(relabel, "segment_sum_sparse", **MATRIX, k=10 * K, full=True),
    case(elementwise, "subtract", **MATRIX, dtype="i64", full=True),
    case(elementwise, "minimum", **CUBE, full=True),
    case(elementwise, "add", n=10 * M, shape=(1 * M, 1 * M), full=True),
    case(matmul, "dense_matmul_sparse", **MATRIX, width=1, full=True),
    case(matmul, "sparse_matmul_dense", **MATRIX, width=100, full=True),
    case(matmul, "sparse_matmul_dense", **HUGE, width=1, dtype="f64", full=True),
    case(sparse_matmul_sparse, n=500 * K, shape=(100 * K, 100 * K), full=True),
]
