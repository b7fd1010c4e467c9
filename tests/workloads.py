"""A call of every family of operations, on inputs of any length, for tests of the runtime."""

import numpy as np
import scipy.sparse

import sparsekit as sk

WIDTH = 12


class Inputs:
    """Valid arguments with `n` entries. `limits` names those that address memory."""

    def __init__(self, n, index_dtype=np.int64):
        rng = np.random.default_rng(0)
        self.size = size = n // 3 + 1
        self.grid = (size, 4, 2)
        self.limits = {
            "ids": size,
            "rows": size,
            "few": 5,
            "coords": np.array(self.grid),
            "offsets": n + 1,
            "lengths": 4,
        }
        self.ids, self.rows = rng.integers(0, size, (2, n), index_dtype)
        self.few = rng.integers(0, 5, n, index_dtype)
        self.coords = rng.integers(0, self.grid, (n, 3), index_dtype)
        self.lengths = np.bincount(self.ids, minlength=size).astype(index_dtype)
        self.offsets = np.append(0, self.lengths.cumsum()).astype(index_dtype)
        self.keep, self.mask = rng.random(n) < 0.5, rng.random(size) < 0.5
        self.short_mask = rng.random(4) < 0.5
        self.values, self.wide = rng.random(n, "f4"), rng.random((n, WIDTH), "f4")
        self.integers = rng.integers(0, 3, n, "i4")
        self.table = rng.random((size, WIDTH), "f4")
        self.dense = rng.random(self.grid, "f4")
        self.tensor = sk.SparseTensor(self.coords, self.values, self.grid)
        self.ordered = self.tensor.coalesce()
        # These three share memory with the arrays above.
        pairs = np.stack([self.ids, np.arange(n)], axis=1)
        self.bags = sk.SparseTensor(pairs, self.rows, (size, n), copy=False)
        self.csr, self.coo = (
            scipy.sparse.csr_array((size, size)),
            scipy.sparse.coo_array((size, size)),
        )
        self.csr.data, self.csr.indices, self.csr.indptr = self.values, self.rows, self.offsets
        self.coo.data, self.coo.coords = self.values, (self.ids, self.rows)


def pull_back(op, *args, **options):
    out, pullback = sk.vjp(op, *args, **options)
    return pullback(out)


def accumulate_rows(x):
    accumulator = sk.SparseConditionalAccumulator("f4", reduction_type="row_mean")
    accumulator.apply_grad(sk.IndexedSlices(x.wide, x.ids, x.table.shape))
    return accumulator.take_grad(1)


def tensor_arithmetic(x):
    matrix = sk.SparseTensor(x.coords[:, :2], x.values, x.grid[:2])
    return (matrix + matrix.coalesce()).T @ x.table


def shared_matrix(x):
    return sk.SparseTensor.from_scipy(x.csr, copy=False)


# These reach the reduction whose strategy can be forced.
REDUCING = {
    "sum": lambda x: sk.segment_sum(x.values, x.ids, x.size),
    "sum, few segments": lambda x: sk.segment_sum(x.wide, x.few, 5),
    "sum, size inferred": lambda x: sk.segment_sum(x.integers, x.ids),
    "mean of rows": lambda x: sk.segment_mean(x.wide, x.ids, x.size, mode="drop"),
    "max, last axis": lambda x: sk.segment_max(x.wide[:, :3].T, x.ids, x.size, axis=1),
    "min, filled": lambda x: sk.segment_min(x.values, x.ids, x.size, fill_value=0),
    "complex prod": lambda x: sk.segment_prod(x.values * 1j, x.ids, x.size),
    "count": lambda x: sk.segment_count(x.ids, x.size),
    "var": lambda x: sk.segment_var(x.values, x.ids, x.size),
    "argmax": lambda x: sk.segment_argmax(x.values, x.ids, x.size, mode="drop"),
    "softmax": lambda x: sk.segment_softmax(x.values, x.ids, x.size),
    "Segments": lambda x: sk.segment_sum(x.values, sk.Segments(x.ids, x.size)),
    "offsets": lambda x: sk.segment_sum(x.values, sk.Segments.from_offsets(x.offsets)),
    "lengths": lambda x: sk.segment_sum(x.values, sk.Segments.from_lengths(x.lengths)),
    "bags": lambda x: sk.sparse_segment_sum(x.table, x.rows, x.ids, x.size),
    "weighted bags": lambda x: sk.sparse_segment_mean(
        x.table, x.rows, x.ids, x.size, weights=x.values
    ),
    "padded bags": lambda x: sk.sparse_segment_max(x.table[:, 0], x.rows, x.few, 5, mode="drop"),
    "table gradient": lambda x: sk.sparse_segment_mean_grad(x.table, x.rows, x.ids, x.size),
    "sparse table gradient": lambda x: sk.sparse_segment_sum_grad(
        x.table, x.rows, x.ids, x.size, sparse=True
    ),
    "embedding": lambda x: sk.embedding_lookup_sparse(x.table, x.bags),
    "scatter": lambda x: sk.scatter_nd(x.coords, x.values, x.grid),
    "add points": lambda x: sk.scatter_nd_add(np.zeros(x.grid, "i4"), x.coords, x.integers),
    "add rows": lambda x: sk.scatter_nd_add(x.table.copy(), x.ids[:, None], x.wide, mode="drop"),
    "max, byte-swapped": lambda x: sk.scatter_nd_max(x.dense.astype(">f4"), x.coords, x.values),
    "gather gradient": lambda x: pull_back(sk.gather_nd, x.dense, x.coords),
    "max gradient": lambda x: pull_back(sk.segment_max, x.values, x.ids, x.size),
    "statistics": lambda x: sk.segment_stats(
        x.values, x.ids, x.size, stats=["mean", "std", "argmin", "last"], skipna=True
    ),
    "logsumexp": lambda x: sk.segment_logsumexp(x.wide, x.ids, x.size),
    "tensor to dense": lambda x: sk.SparseTensor(x.coords, x.values, x.grid).to_dense(),
}

MOVING = {
    "cumsum": lambda x: sk.segment_cumsum(x.values, x.ids, x.size, mode="drop"),
    "weight gradient": lambda x: pull_back(
        sk.sparse_segment_sum, x.table, x.rows, x.ids, x.size, weights=x.values, wrt="weights"
    ),
    "update points": lambda x: sk.scatter_nd_update(x.dense.copy(), x.coords, x.values),
    "update rows": lambda x: sk.scatter_nd_update(x.table.copy(), x.ids[:, None], x.wide),
    "update, strided": lambda x: sk.scatter_nd_update(
        x.table.copy("F"), x.ids[:, None], x.wide, mode="drop"
    ),
    "gather points": lambda x: sk.gather_nd(x.dense, x.coords),
    "gather rows": lambda x: sk.gather_nd(x.table, x.rows[:, None], mode="drop"),
    "gather, batched": lambda x: sk.gather_nd(x.wide, x.few[:, None], batch_dims=1),
    "accumulate_n": lambda x: sk.accumulate_n([x.wide, x.wide]),
    "accumulate rows": accumulate_rows,
    "coalesce": lambda x: sk.SparseTensor(x.coords, x.values, x.grid).coalesce(),
    "tensor arithmetic": tensor_arithmetic,
    "from CSR": lambda x: sk.SparseTensor.from_scipy(x.csr),
    "from COO": lambda x: sk.SparseTensor.from_scipy(x.coo).reorder(),
    "from dense": lambda x: sk.SparseTensor.from_dense(x.keep),
    "retain": lambda x: x.tensor.retain(x.keep),
    "mask": lambda x: x.tensor.boolean_mask(x.mask),
    "mask, compact": lambda x: x.tensor[x.mask],
    "mask runs": lambda x: x.ordered.transpose([1, 0, 2]).reorder()[x.short_mask],
    "take": lambda x: x.ordered.take(x.rows[::2]),
    "index array": lambda x: x.ordered[x.lengths],
    "look up": lambda x: sk.gather_nd(x.tensor, x.coords),
    "relabel an axis": lambda x: sk.segment_sum(x.tensor, x.ids[: x.size], x.size),
    "indicator": lambda x: x.bags.reshape((1, -1)).to_indicator(x.size),
    "cummax of runs": lambda x: sk.segment_cummax(x.wide, sk.Segments.from_offsets(x.offsets)),
    "median": lambda x: sk.segment_median(x.values, x.ids, x.size),
    "median, few segments": lambda x: sk.segment_median(x.values, x.few, 5),
    "rank": lambda x: sk.segment_rank(x.values, x.ids, x.size, mode="drop"),
    "top k": lambda x: sk.segment_topk(x.values, x.few, 5, k=3),
    "distinct values": lambda x: sk.segment_nunique(x.rows, x.few, 5),
    "keys": lambda x: sk.Segments.from_keys(x.ids, x.few).ids,
    "float keys": lambda x: sk.Segments.from_keys(x.rows / 7).ids,
    "bins": lambda x: sk.Segments.from_bins(x.rows, edges=[[0, 1, 3, 10**6]]).ids,
    "expand": lambda x: sk.Segments(x.ids, x.size).expand(x.table),
    "shared times dense": lambda x: shared_matrix(x) @ x.table,
    "vector times shared": lambda x: x.table[:, 0] @ shared_matrix(x),
    "shared, variance": lambda x: shared_matrix(x).var(axis=0),
    "einsum": lambda x: sk.einsum(
        "ijk,jr,kr->ir", sk.SparseTensor(x.coords, x.values, x.grid), x.wide[:4], x.wide[:2]
    ),
}

# These give a tensor that may lie on the memory of `csr`.
SHARING = {
    "shared times shared": lambda x: shared_matrix(x) @ shared_matrix(x),
    "shared plus transpose": lambda x: shared_matrix(x) + shared_matrix(x).T,
    "shared, masked": lambda x: shared_matrix(x)[x.mask][:, x.mask],
    "shared, compared": lambda x: np.log1p(shared_matrix(x)) > 0.3,
    "shared, top k": lambda x: shared_matrix(x).topk(2),
    "sampled product": lambda x: sk.sampled_matmul(shared_matrix(x), x.table, x.table.T),
}

CALLS = REDUCING | MOVING | SHARING


def bits(result):
    """Return all that a result holds, in a form that compares."""
    if isinstance(result, sk.SparseTensor | sk.IndexedSlices):
        return result.dense_shape, bits(result.indices), bits(result.values)
    if isinstance(result, dict | tuple):
        return tuple(map(bits, result.values() if isinstance(result, dict) else result))
    return result.shape, result.dtype, result.tobytes()
