"""Cases drawn at random, to find the cliffs between the shapes that the kernels were tuned on.

Run ``python -m benchmarks --sweep 300 --seed 7``. A seed always draws the same cases, so ``-k``
can pick one of them out again.
"""

import math
import random

from .case import K, M
from .cases import (
    accumulate,
    bags,
    operands,
    scatter,
    segment,
    tensor_conversion,
    tensor_math,
    tensor_structure,
)

_FLOATS = ("f32", "f32", "f64")
_ITEMS = 100 * K, 4 * M  # in a case's largest array
_SAFE_RUN = 50, 1000  # items per segment that leave none empty, and overflow no float16 sum


class _Dice(random.Random):
    def size(self, low, high):
        """Uniform in its logarithm, and rounded to two digits."""
        size = math.exp(self.uniform(math.log(low), math.log(max(low, high))))
        return max(1, int(float(f"{size:.2g}")))

    def rows(self):
        """A number of rows, and their width."""
        width = self.choice([1, 1, self.size(2, 16), self.size(16, 300)])
        return self.size(_ITEMS[0] / width, _ITEMS[1] / width), width

    def ids(self):
        distribution = self.choice(["uniform", "uniform", "zipf", "sorted", "nearly"])
        return {"ids": distribution, "index": self.choice(["i64", "i32"])}

    def layout(self):
        return self.choice(["C"] * 5 + ["F", "strided", "swapped"])


def _segment(dice):
    op, dtypes = dice.choice(
        [
            *[("sum", (*_FLOATS, "f16", "c64", "i32", "i64"))] * 3,
            ("mean", (*_FLOATS, "f16", "c64")),
            *[(op, (*_FLOATS, "i8", "u8", "i32", "i64")) for op in ("min", "max", "argmax")],
            *[(op, _FLOATS) for op in ("var", "logsumexp", "softmax", "cumsum")],
        ]
    )
    (n, width), dtype, ids = dice.rows(), dice.choice(dtypes), dice.ids()
    k = dice.size(1, 2 * n)
    if dtype == "f16" or (dtype[0] in "iu" and op != "sum"):
        k = dice.size(n / _SAFE_RUN[1], n / _SAFE_RUN[0])
        ids["ids"] = dice.choice(["uniform", "sorted"])
    options = {"dtype": dtype, "layout": dice.layout(), "prebuilt": dice.random() < 0.2}
    return segment.case(f"segment_{op}", n=n, k=k, width=width, **ids, **options)


def _bag(dice):
    op, (n, width) = dice.choice(["sum", "sum", "mean", "max"]), dice.rows()
    return bags.case(
        f"sparse_segment_{op}",
        n=n,
        k=dice.size(n / 1000, n),
        rows=dice.size(100, _ITEMS[1] / width),
        width=width,
        **dice.ids(),
        dtype=dice.choice(_FLOATS),
        weights=op == "sum" and dice.random() < 0.5,
        prebuilt=dice.random() < 0.3,
    )


def _scatter(dice):
    (n, width), depth = dice.rows(), dice.choice([1, 1, 2, 3])
    side = max(2, round(dice.size(100, _ITEMS[1] / width) ** (1 / depth)))
    shape = (side,) * depth + (width,) * (width > 1)
    params = {"n": n, "shape": shape, "depth": depth, **dice.ids()}
    op = dice.choice(["", "_add", "_add", "_max", "_update", "gather", "gather"])
    only_moves = op in ("_max", "_update", "gather")
    params["dtype"] = dice.choice([*_FLOATS, "i64", *["u8"] * only_moves])
    if not op:
        return scatter.new_case("scatter_nd", **params)
    if op == "gather":
        return scatter.gather_case("gather_nd", **params, layout=dice.layout())
    return scatter.in_place_case(f"scatter_nd{op}", **params, layout=dice.layout())


def _tensor(dice):
    n, axis = dice.size(_ITEMS[0], _ITEMS[1] / 2), dice.randrange(2)
    rows = dice.size(100, n)
    shape = rows, dice.size(max(100, 10 * n / rows), n)
    width = dice.choice([1, dice.size(2, 16 * M / max(shape) / 4)])
    builder, op, params = dice.choice(
        [
            (tensor_conversion.construct, "construct_coalesce", {}),
            (tensor_structure.transpose, "transpose_reorder", {}),
            (tensor_structure.boolean_mask, None, {"axis": axis, "compact": True}),
            (tensor_structure.retain, None, {"keep": dice.choice([0.05, 0.5, 0.95])}),
            (tensor_structure.slicing, "getitem", {"axis": axis}),
            (tensor_structure.take, None, {"axis": axis}),
            (tensor_math.reduction, "sum", {"axis": axis}),
            (tensor_math.elementwise, dice.choice(["add", "multiply"]), {}),
            (tensor_math.scale_columns, None, {}),
            (tensor_math.matmul, "sparse_matmul_dense", {"width": min(width, 64)}),
            (tensor_math.matmul, "dense_matmul_sparse", {"width": min(width, 64)}),
        ]
    )
    dtype = dice.choice([*_FLOATS, "c64"])
    return operands.case(builder, op, n=n, shape=shape, **params, dtype=dtype)


def _accumulate(dice):
    n = dice.size(2, 200)
    size = dice.size(_ITEMS[0] / n, 2 * _ITEMS[1] / n)
    return accumulate.list_case(
        "accumulate_n", n=n, size=size, dtype=dice.choice([*_FLOATS, "i32"])
    )


def draw(count, seed):
    dice = _Dice(seed)
    kinds = [_segment, _bag, _scatter, _tensor, _accumulate]
    return [dice.choices(kinds, [8, 3, 4, 4, 1])[0](dice) for _ in range(count)]
