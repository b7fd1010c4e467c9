"""Each group-by operation in plain NumPy, for reference, and as each peer spells it.

Peers are given their own kind of table beforehand, and need not sort their groups.
"""

import numpy as np

QUARTILES = [0.25, 0.5, 0.75]
TOP = 3
RUNNING = ("cummax", "cummin", "cumprod", "cumsum", "rank")  # these have a result per row


class Padded:
    """The items that are present, as a row per segment that NaN fills up."""

    def __init__(self, x, ids, k):
        self.n = len(x)
        present = np.flatnonzero((x == x) & (ids >= 0))
        self.order = present[np.argsort(ids[present], kind="stable")]
        self.counts = np.bincount(ids[present], minlength=k)
        self.is_item = np.arange(max(self.counts.max(), TOP)) < self.counts[:, None]
        self.rows = np.full(self.is_item.shape, np.nan)
        self.rows[self.is_item] = x[self.order]

    def at(self, rows, places):
        return rows[np.arange(len(rows)), np.maximum(places, 0).astype(int)]

    def quantile(self, *levels):
        ordered, places = np.sort(self.rows), np.outer(levels, self.counts - 1)
        sides = [(self.at(ordered, np.floor(p)), self.at(ordered, np.ceil(p))) for p in places]
        return [low + (high - low) * (p % 1) for (low, high), p in zip(sides, places, strict=True)]

    def per_item(self, rows):
        out = np.full(self.n, np.nan)
        out[self.order] = rows[self.is_item]
        return out

    def compute(self, kind):
        rows, counts = self.rows, self.counts
        recipes = {
            "count": lambda: counts,
            "sum": lambda: np.nansum(rows, 1),
            "mean": lambda: self.compute("sum") / counts,
            "var": lambda: np.nansum((rows - self.compute("mean")[:, None]) ** 2, 1) / counts,
            "std": lambda: np.sqrt(self.compute("var")),
            "min": lambda: np.fmin.reduce(rows, 1),
            "max": lambda: np.fmax.reduce(rows, 1),
            "first": lambda: rows[:, 0],
            "last": lambda: self.at(rows, counts - 1),
            "any": lambda: (rows > 0).any(1),
            "all": lambda: (rows != 0).all(1),
            "median": lambda: self.quantile(0.5)[0],
            "quantile": lambda: self.quantile(*QUARTILES),
            "nunique": lambda: (counts > 0) + (np.diff(np.sort(rows)) > 0).sum(1),
            "topk": lambda: np.nan_to_num(-np.sort(-rows)[:, :TOP], nan=-np.inf),
            "rank": lambda: self.per_item(rows.argsort().argsort() + 1.0),
            "cummax": lambda: self.per_item(np.maximum.accumulate(rows, 1)),
            "cummin": lambda: self.per_item(np.minimum.accumulate(rows, 1)),
            "cumsum": lambda: self.per_item(rows.cumsum(1)),
            "cumprod": lambda: self.per_item(rows.cumprod(1)),
        }
        with np.errstate(all="ignore"):
            return recipes[kind]()


def by_id(ids, columns, k):
    """Spread the results of the groups that occur over all `k` segments."""
    outs = [np.zeros((k, *np.shape(column)[1:]), np.asarray(column).dtype) for column in columns]
    for out, column in zip(outs, columns, strict=True):
        out[np.asarray(ids)] = column
    return outs


def polars_frame(**columns):
    return lambda pl: pl.DataFrame(columns, nan_to_null=True)


def pandas_frame(**columns):
    return lambda pd: pd.DataFrame(columns)


def polars_expressions(pl, kinds, has_gaps):
    x = pl.col("x")
    present = x.drop_nulls() if has_gaps else x
    special = {
        "var": lambda: [x.var(ddof=0)],
        "std": lambda: [x.std(ddof=0)],
        "first": lambda: [x.first(ignore_nulls=has_gaps)],
        "last": lambda: [x.last(ignore_nulls=has_gaps)],
        "quantile": lambda: [x.quantile(q, "linear") for q in QUARTILES],
        "nunique": lambda: [present.n_unique()],
        "topk": lambda: [x.top_k(TOP)],
    }
    expressions = []
    for kind in kinds:
        usual = getattr(x, kind.replace("cum", "cum_"), None)
        expressions += special[kind]() if kind in special else [usual()]
    return [expression.alias(f"x{number}") for number, expression in enumerate(expressions)]


def add_polars(race, kinds, x, ids, k, has_gaps):
    def aggregate(pl, frame):
        expressions = polars_expressions(pl, kinds, has_gaps)
        if kinds[0] in RUNNING:
            return frame.select(expressions[0].over("id")).to_series()
        return frame.group_by("id").agg(expressions)

    def spread(frame):
        ids, *columns = frame.get_columns()
        if kinds == ["topk"]:
            best = [columns[0].list.get(place, null_on_oob=True) for place in range(TOP)]
            columns = [np.nan_to_num(-np.sort(-np.column_stack(best)), nan=-np.inf)]
        return by_id(ids, columns, k)

    compared = None if kinds[0] in RUNNING else spread
    race.add("polars", aggregate, polars_frame(id=ids, x=x), compared=compared)


def add_pandas(race, kinds, x, ids, k):
    def aggregate(_, frame):
        grouped = frame.groupby("id", sort=False)["x"]
        if kinds == ["quantile"]:
            return [grouped.quantile(QUARTILES)]
        options = {"var": {"ddof": 0}, "std": {"ddof": 0}}
        return [getattr(grouped, kind)(**options.get(kind, {})) for kind in kinds]

    def spread(results):
        if kinds == ["quantile"]:
            results = [results[0].xs(q, level=1) for q in QUARTILES]
        return by_id(results[0].index, results, k)

    compared = None if kinds[0] in RUNNING else spread
    race.add("pandas", aggregate, pandas_frame(id=ids, x=x), compared=compared)


ONE_PASS = {"sum", "mean", "var", "std", "min", "max", "first", "last", "any", "all", "count"}


def numbagg_reduce(numbagg, kind, x, ids, k):
    options = {"ddof": 0} if kind in ("var", "std") else {}
    return getattr(numbagg, f"group_nan{kind}")(x, ids, num_labels=k, axis=-1, **options)


def flox_reduce(flox, kind, x, ids, k, has_gaps):
    name = f"nan{kind}" if has_gaps else kind
    options = {"finalize_kwargs": {"q": QUARTILES}} if kind == "quantile" else {}
    result, _ = flox.groupby_reduce(
        x, ids, func=name, expected_groups=np.arange(k), fill_value=np.nan, **options
    )
    return list(result) if kind == "quantile" else result


def groupies_reduce(npg, kind, x, ids, k, has_gaps):
    name = ("nan" if has_gaps else "") + ("len" if kind == "count" else kind)
    return npg.aggregate(ids, x, name, size=k)


def add_peers(race, kinds, x, ids, k, has_gaps):
    """Enter each peer that has all of these operations."""
    is_number = x.dtype.kind != "M"

    def add(label, reduce, *options):
        def each(library, x, ids):
            return [reduce(library, kind, x, ids, k, *options) for kind in kinds]

        race.add(label, each, x, ids)

    if is_number and ONE_PASS.issuperset(kinds):
        add("numbagg", numbagg_reduce)
    if is_number and (ONE_PASS | {"cummax", "cummin", "cumprod"}).issuperset(kinds):
        add("groupies", groupies_reduce, has_gaps)
    add_polars(race, kinds, x, ids, k, has_gaps)
    if kinds != ["topk"]:  # nlargest runs Python code for each group
        add_pandas(race, kinds, x, ids, k)
    if is_number and kinds[0] in ("median", "quantile"):  # for the rest, flox calls numbagg
        add("flox", flox_reduce, has_gaps)
