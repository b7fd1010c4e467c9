"""Segment reductions, softmax and cumsum."""

from functools import partial

import numpy as np

from ..case import K, M, Race, cases_of
from ..inputs import make_ids, make_values, nbytes, our_ids, rows_of
from . import recipes
from .csr_peers import add_csr_peers, add_torch_bags


def reduction(
    rng, op, n, k, width=1, ids="uniform", dtype="f32", index="i64", layout="C", prebuilt=False
):
    kind = op.removeprefix("segment_")
    x = make_values(rng, rows_of(n, width), dtype, layout)
    ids = make_ids(rng, n, k, ids, index)
    if kind in ("softmax", "logsumexp"):  # each segment's logits need a shift of their own
        levels = rng.uniform(-200, 200, k)[ids]
        x *= 8
        x += levels if width == 1 else levels[:, None]
    race = Race(
        lambda: recipes.reference(kind, x, ids, k),
        reads=nbytes(x, None if prebuilt else ids),
        empty=None if kind in ("softmax", "cumsum") else np.bincount(ids, minlength=k) == 0,
    )
    race.add("sparsekit", lambda sk, x, i: getattr(sk, op)(x, i, k), x, our_ids(ids, k, prebuilt))

    def peer(recipe, library, x, ids):
        return recipe.apply(library, kind, x, ids, k)

    for recipe in recipes.recipes_for(kind, x, ids, k):
        race.add(recipe.label, partial(peer, recipe), x, ids)
    if kind == "cumsum":
        race.add("pandas groupby", _pandas_cumsum, x, ids)
    add_torch_bags(race, kind, k, x, np.arange(n, dtype=ids.dtype), ids)
    if prebuilt:
        add_csr_peers(race, kind, x, np.arange(n), ids, k)
    if prebuilt and recipes.is_sorted(ids):
        _add_offset_peers(race, kind, x, recipes.offsets_of(ids, k))
    return race


def _pandas_cumsum(pd, x, ids):
    wrap = pd.Series if x.ndim == 1 else pd.DataFrame
    return wrap(x, copy=False).groupby(ids, sort=False).cumsum()


def _add_offset_peers(race, kind, x, offsets):
    def torch_reduce(torch, x, offsets):
        return torch.segment_reduce(x, kind, offsets=offsets, unsafe=True)

    if kind in recipes.TORCH_NAMES:
        race.add("torch segment_reduce, prebuilt", torch_reduce, x, offsets)
    if kind in recipes.UFUNCS and offsets[-2] < len(x):
        reduceat = recipes.UFUNCS[kind].reduceat
        race.add("numpy reduceat, prebuilt", lambda _, x, at: reduceat(x, at), x, offsets[:-1])


def last_axis(rng, op, n, k, width, axis, ids="uniform"):
    x, ids = make_values(rng, (width, n)), make_ids(rng, n, k, ids)
    race = Race(lambda: recipes.reference("sum", x.T, ids, k).T, nbytes(x, ids))
    for label, function in {
        "sparsekit": lambda sk, x, i: sk.segment_sum(x, i, k, axis=axis),
        "numpy bincount": lambda np, x, i: np.array([np.bincount(i, r, k) for r in x], x.dtype),
        "torch index_add_": lambda _, x, i: x.new_zeros(width, k).index_add_(1, i, x),
        "torch scatter_add_": lambda _, x, i: x.new_zeros(width, k).scatter_add_(
            1, i.expand_as(x), x
        ),
        "jax at.add": lambda jax, x, i: jax.numpy.zeros((width, k), x.dtype).at[:, i].add(x),
        "groupies aggregate": lambda npg, x, i: npg.aggregate(i, x, size=k, axis=1),
    }.items():
        race.add(label, function, x, ids)
    return race


def count(rng, op, n, k, ids="uniform", index="i64"):
    ids = make_ids(rng, n, k, ids, index)
    race = Race(lambda: np.bincount(ids, minlength=k), ids.nbytes)
    race.add("sparsekit", lambda sk, i: sk.segment_count(i, k), ids)
    for library in "numpy", "torch":
        race.add(f"{library} bincount", lambda xp, i: xp.bincount(i, minlength=k), ids)
    race.add("jax bincount", lambda jax, i: jax.numpy.bincount(i, length=k), ids)
    race.add("tensorflow bincount", lambda tf, i: tf.math.bincount(i, minlength=k), ids)
    race.add("groupies aggregate", lambda npg, i: npg.aggregate(i, i, "len", size=k), ids)
    return race


def grouping(rng, op, n, k):
    """Group, then reduce once, so that a lazily built grouping is paid for too."""
    x, ids = make_values(rng, (n, 8)), make_ids(rng, n, k)

    def scipy_csr(sparse, x, ids):
        return sparse.csr_array((np.ones(n, x.dtype), (ids, np.arange(n))), shape=(k, n)) @ x

    race = Race(lambda: recipes.reference("sum", x, ids, k), nbytes(x, ids))
    race.add("sparsekit", lambda sk, x, i: sk.segment_sum(x, sk.Segments(i, k)), x, ids)
    race.add("scipy csr_array", scipy_csr, x, ids)
    return race


case = cases_of("segment", reduction)
last_axis_case = cases_of("segment", last_axis)
count_case = cases_of("segment", count)

CASES = [
    case("segment_sum", n=100, k=10),
    case("segment_sum", n=10 * K, k=100, dtype="f64"),
    case("segment_mean", n=1 * K, k=50, width=20),
    case("segment_max", n=1 * K, k=100, ids="sorted"),
    case("segment_softmax", n=1 * K, k=100),
    case("segment_sum", n=8 * M, k=1),
    case("segment_sum", n=4 * M, k=1 * K),
    case("segment_sum", n=4 * M, k=100 * K, ids="zipf", dtype="f64"),
    case("segment_sum", n=4 * M, k=100 * K, ids="sorted", index="i32"),
    case("segment_sum", n=1 * M, k=4 * M, index="i32"),
    case("segment_sum", n=4 * M, k=10 * K, dtype="i32"),
    case("segment_sum", n=6 * M, k=150 * K, ids="sorted", prebuilt=True),
    case("segment_sum", n=1 * M, k=100 * K, width=3, ids="nearly", dtype="f64"),
    case("segment_sum", n=1 * M, k=1 * K, width=8, layout="F"),
    case("segment_sum", n=300 * K, k=30 * K, width=20, layout="strided"),
    case("segment_sum", n=150 * K, k=15 * K, width=64),
    case("segment_sum", n=250 * K, k=25 * K, width=64, dtype="f16"),
    case("segment_sum", n=250 * K, k=25 * K, width=64, ids="zipf", prebuilt=True),
    case("segment_sum", n=60 * K, k=1 * K, width=300, ids="sorted"),
    last_axis_case("segment_sum", n=100 * K, k=1 * K, width=64, axis=-1),
    case("segment_mean", n=4 * M, k=1 * K, dtype="f64"),
    case("segment_mean", n=80 * K, k=100, width=100, ids="zipf", index="i32"),
    case("segment_sqrt_n", n=300 * K, k=20 * K, width=20, ids="sorted"),
    case("segment_prod", n=2 * M, k=200 * K, dtype="f64"),
    case("segment_max", n=4 * M, k=10 * K),
    case("segment_max", n=250 * K, k=25 * K, width=64, ids="zipf"),
    case("segment_min", n=2 * M, k=100 * K, ids="nearly", dtype="i64"),
    case("segment_min", n=1 * M, k=40 * K, width=8, ids="sorted", prebuilt=True),
    case("segment_var", n=2 * M, k=1 * K, dtype="f64"),
    case("segment_std", n=200 * K, k=5 * K, width=20),
    case("segment_argmax", n=2 * M, k=10 * K),
    case("segment_argmin", n=2 * M, k=50 * K, ids="sorted", dtype="f64"),
    case("segment_logsumexp", n=2 * M, k=50 * K),
    case("segment_cumsum", n=2 * M, k=10 * K, dtype="f64"),
    case("segment_softmax", n=2 * M, k=100 * K),
    case("segment_softmax", n=2 * M, k=20 * K, ids="sorted"),
    case("segment_softmax", n=400 * K, k=40 * K, width=8, ids="zipf"),
    count_case("segment_count", n=4 * M, k=10 * K),
    cases_of("segment", grouping)("Segments", n=1 * M, k=100 * K),
    count_case("segment_count", n=30 * M, k=1 * M, ids="zipf", index="i32", full=True),
    last_axis_case("segment_sum", n=3 * M, k=100 * K, width=3, axis=-1, ids="sorted", full=True),
    case("segment_sum", n=1 * M, k=10 * K, width=8, dtype="c64", full=True),
    case("segment_max", n=1 * M, k=10 * K, width=20, dtype="u8", full=True),
    case("segment_softmax", n=10 * M, k=1 * M, prebuilt=True, full=True),
    *(
        case("segment_sum", n=30 * M, k=k, ids=ids, full=True)
        for k in (100, 1 * M, 40 * M)
        for ids in ("uniform", "zipf", "sorted")
    ),
    *(
        case(op, n=30 * M // width // K * K, k=k, width=width, ids=ids, full=True)
        for width in (3, 8, 20, 64, 100, 300)
        for op, k, ids in [
            ("segment_sum", 50 * K, "uniform"),
            ("segment_mean", 5 * K, "sorted"),
            ("segment_max", 10, "nearly"),
        ]
    ),
]
