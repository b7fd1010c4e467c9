"""N-dimensional scatter and gather. ``depth`` axes of ``shape`` are indexed; by default, all."""

import math
from functools import partial

import numpy as np

from ..case import K, M, Race, cases_of
from ..inputs import make_ids, make_values, nbytes, touched_bytes, widen
from . import recipes

_UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}
_JAX_NAMES = {"sub": "subtract", "update": "set"}


class Grid:
    """Coordinates into an array. Peers that need flat indices compute them on the clock."""

    def __init__(self, rng, n, shape, depth, ids, index):
        self.indexed, self.slice = shape[:depth], shape[depth or len(shape) :]
        self.size = math.prod(self.indexed)
        self.flat = make_ids(rng, n, self.size, ids, index)
        self.indices = np.stack(np.unravel_index(self.flat, self.indexed), axis=1)
        self.indices = self.indices.astype(self.flat.dtype)

    def flatten(self, indices):
        flat = indices[:, 0]
        for axis, length in enumerate(self.indexed[1:], 1):
            flat = flat * length + indices[:, axis]
        return flat

    def rows(self, array):
        return array.reshape(self.size, *self.slice)


def scatter_new(rng, op, n, shape, depth=None, ids="uniform", dtype="f32", index="i64"):
    grid = Grid(rng, n, shape, depth, ids, index)
    updates = make_values(rng, (n, *grid.slice), dtype)
    args = grid.indices, updates

    def flat_sum(recipe, library, indices, updates):
        ids = grid.flatten(indices)
        return recipe.apply(library, "sum", updates, ids, grid.size).reshape(shape)

    race = Race(
        lambda: recipes.reference("sum", updates, grid.flat, grid.size).reshape(shape),
        nbytes(*args),
    )
    race.add("sparsekit", lambda sk, i, u: sk.scatter_nd(i, u, shape), *args)
    race.add("tensorflow scatter_nd", lambda tf, i, u: tf.scatter_nd(i, u, shape), *args)
    for recipe in recipes.recipes_for("sum", updates, grid.flat, grid.size):
        if not recipe.label.startswith("tensorflow"):
            race.add(recipe.label, partial(flat_sum, recipe), *args)
    return race


def scatter_in_place(
    rng, op, n, shape, depth=None, ids="uniform", dtype="f32", index="i64", layout="C"
):
    kind = op.removeprefix("scatter_nd_")
    grid, target = Grid(rng, n, shape, depth, ids, index), make_values(rng, shape, dtype, layout)
    updates = make_values(rng, (n, *grid.slice), dtype)
    if kind == "mul":  # or repeated calls would run off to infinity and denormals
        updates = np.sign(updates - 1.01)
    if kind == "update":  # repeats carry equal values, because peers do not say which one wins
        updates = make_values(rng, (grid.size, *grid.slice), dtype)[grid.flat]
    args = target, grid.indices, updates

    def numpy_at(_, target, indices, updates):
        # ufunc.at is only fast on one axis, which a C-ordered target can be viewed as.
        if target.flags.c_contiguous:
            view, where = grid.rows(target), grid.flatten(indices)
        else:
            view, where = target, tuple(indices.T)
        if kind == "update":
            view[where] = updates
        else:
            _UFUNCS[kind].at(view, where, updates)
        return target

    def jax_at(_, target, indices, updates):
        return getattr(target.at[tuple(indices.T)], _JAX_NAMES.get(kind, kind))(updates)

    def tensorflow(_, target, indices, updates):
        getattr(target, op)(indices, updates)
        return target

    def torch_flat(method, _, target, indices, updates):
        method(kind, grid.rows(target), grid.flatten(indices).long(), updates)
        return target

    def torch_put(_, target, indices, updates):
        return target.index_put_(tuple(indices.T), updates, accumulate=kind == "add")

    race = Race(
        lambda: numpy_at(np, widen(target), grid.indices, widen(updates)),
        reads=nbytes(grid.indices, updates)
        + touched_bytes(grid.rows(target), grid.flat) * (1 if kind == "update" else 2),
        in_place=True,
    )
    race.add("sparsekit", lambda sk, t, i, u: getattr(sk, op)(t, i, u), *args)
    race.add("numpy assignment" if kind == "update" else "numpy ufunc.at", numpy_at, *args)
    if kind in ("add", "update"):
        race.add("torch index_put_", torch_put, *args)
    if layout == "C":  # JAX and TensorFlow cannot write through strides
        race.add("jax at", jax_at, *args)
        race.add("torch index_*_", partial(torch_flat, _torch_index), *args)
        if kind != "sub":
            race.add("torch scatter_reduce_", partial(torch_flat, _torch_scatter), *args)
        if kind != "mul":
            race.add("tensorflow Variable.scatter_nd", tensorflow, *args)
    return race


def _torch_name(kind):
    return recipes.TORCH_NAMES[{"add": "sum", "mul": "prod"}.get(kind, kind)]


def _torch_index(kind, rows, flat, updates):
    if kind == "update":
        rows.index_copy_(0, flat, updates)
    elif kind in ("add", "sub"):
        rows.index_add_(0, flat, updates, alpha=1 if kind == "add" else -1)
    else:
        rows.index_reduce_(0, flat, updates, _torch_name(kind))


def _torch_scatter(kind, rows, flat, updates):
    index = recipes.torch_expand(flat, updates)
    if kind == "update":
        rows.scatter_(0, index, updates)
    else:
        rows.scatter_reduce_(0, index, updates, _torch_name(kind))


def gather(rng, op, n, shape, depth=None, ids="uniform", dtype="f32", index="i64", layout="C"):
    grid, params = Grid(rng, n, shape, depth, ids, index), make_values(rng, shape, dtype, layout)
    race = Race(
        lambda: params[tuple(grid.indices.T)],
        grid.indices.nbytes + touched_bytes(grid.rows(params), grid.flat),
    )
    forms = {
        "sparsekit": lambda sk, p, i: sk.gather_nd(p, i),
        "numpy indexing": lambda _, p, i: p[tuple(i.T)],
        "torch indexing": lambda _, p, i: p[tuple(i.T)],
    }
    if layout == "C":
        forms |= {
            "numpy take": lambda _, p, i: grid.rows(p).take(grid.flatten(i), axis=0),
            "torch index_select": lambda _, p, i: grid.rows(p).index_select(0, grid.flatten(i)),
            "jax indexing": lambda _, p, i: p[tuple(i.T)],
            "tensorflow gather_nd": lambda tf, p, i: tf.gather_nd(p, i),
        }
    for label, function in forms.items():
        race.add(label, function, params, grid.indices)
    return race


def batched_gather(rng, op, n, shape, batch_dims):
    params = make_values(rng, shape)
    indices = make_ids(rng, (shape[0], n // shape[0], 1), shape[1])
    race = Race(lambda: np.take_along_axis(params, indices, axis=1), indices.nbytes)
    for label, function in {
        "sparsekit": lambda sk, p, i: sk.gather_nd(p, i, batch_dims=batch_dims),
        "numpy indexing": lambda np, p, i: p[np.arange(len(p))[:, None], i[..., 0]],
        "torch gather": lambda _, p, i: p.gather(1, i.expand(-1, -1, shape[2])),
        "jax take_along_axis": lambda jax, p, i: jax.numpy.take_along_axis(p, i, axis=1),
        "tensorflow gather": lambda tf, p, i: tf.gather(p, i[..., 0], batch_dims=batch_dims),
    }.items():
        race.add(label, function, params, indices)
    return race


new_case = cases_of("scatter", scatter_new)
in_place_case = cases_of("scatter", scatter_in_place)
gather_case = cases_of("scatter", gather)

CASES = [
    new_case("scatter_nd", n=100, shape=(20, 20)),
    new_case("scatter_nd", n=2 * M, shape=(256, 256)),
    new_case("scatter_nd", n=2 * M, shape=(230, 230, 230)),
    new_case("scatter_nd", n=2 * M, shape=(1 * K, 1 * K), ids="zipf", dtype="i32", index="i32"),
    new_case("scatter_nd", n=100 * K, shape=(100, 100, 64), depth=2),
    in_place_case("scatter_nd_add", n=100, shape=(1 * K, 8), depth=1),
    in_place_case("scatter_nd_add", n=2 * M, shape=(50 * K,), dtype="f64"),
    in_place_case("scatter_nd_add", n=2 * M, shape=(3 * K, 4 * K)),
    in_place_case("scatter_nd_add", n=1 * M, shape=(1 * K, 1 * K), layout="F"),
    in_place_case("scatter_nd_add", n=100 * K, shape=(200 * K, 64), depth=1, ids="zipf"),
    in_place_case("scatter_nd_add", n=8 * K, shape=(50 * K, 6), depth=1, ids="zipf"),
    in_place_case("scatter_nd_add", n=60 * K, shape=(400 * K, 32), depth=1),
    in_place_case("scatter_nd_sub", n=500 * K, shape=(100 * K, 3), depth=1, dtype="f64"),
    in_place_case("scatter_nd_mul", n=1 * M, shape=(500, 500), ids="sorted"),
    in_place_case("scatter_nd_min", n=200 * K, shape=(10 * K, 20), depth=1),
    in_place_case("scatter_nd_max", n=2 * M, shape=(100, 100, 100), index="i32"),
    in_place_case("scatter_nd_update", n=2 * M, shape=(2 * K, 2 * K)),
    in_place_case("scatter_nd_update", n=50 * K, shape=(50 * K, 100), depth=1),
    gather_case("gather_nd", n=100, shape=(100, 100)),
    gather_case("gather_nd", n=2 * M, shape=(256, 256), index="i32"),
    gather_case("gather_nd", n=2 * M, shape=(230, 230, 230)),
    gather_case("gather_nd", n=1 * M, shape=(1 * K, 1 * K), dtype="f64", layout="F"),
    gather_case("gather_nd", n=500 * K, shape=(300, 300, 8), depth=2, ids="zipf"),
    gather_case("gather_nd", n=100 * K, shape=(200 * K, 64), depth=1),
    cases_of("scatter", batched_gather)(
        "gather_nd", n=256 * K, shape=(64, 2 * K, 20), batch_dims=1
    ),
    *(
        declare(op, full=True, **params)
        for declare, op in [
            (new_case, "scatter_nd"),
            (in_place_case, "scatter_nd_add"),
            (gather_case, "gather_nd"),
        ]
        for params in [
            {"n": 30 * M, "shape": (5 * K, 5 * K), "index": "i32"},
            {"n": 10 * M, "shape": (100, 100, 100), "ids": "nearly", "dtype": "f64"},
            {"n": 100 * K, "shape": (40 * K, 300), "depth": 1},
            {"n": 1 * M, "shape": (100 * K, 20), "depth": 1, "dtype": "f16"},
        ]
    ),
]
