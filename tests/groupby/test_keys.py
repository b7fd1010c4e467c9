"""Segments from keys are the groups of pandas, and `expand` leads back to the rows."""

import datetime
import pickle

import numpy as np
import pytest
import sampling
from groupby_helpers import ORDERED, assert_same, gappy_values, is_missing, missing_of
from sampling import pick

import sparsekit as sk
from sparsekit._engine import labelling

WORDS = [
    "",
    "a",
    "ab",
    "\u6261",
    "a\0b",
    "é",
    "Zürich",
    "x" * 8,
    "x" * 9,
    "x" * 30 + "🙂",
    "x" * 31,
]


def draw_keys(rng, n):
    """Return keys of any type, and the same as Python objects with None for a missing one."""
    if rng.random() < 0.6:
        keys = gappy_values(rng, n, pick(rng, ORDERED))
        if keys.dtype.kind in "iu" and rng.random() < 0.5:
            limits = np.iinfo(keys.dtype)
            keys = rng.choice(np.array([limits.min, 1, limits.max - 1, limits.max], keys.dtype), n)
        plain = keys.view("i8") if keys.dtype.kind in "mM" else keys
        return keys, np.where(is_missing(keys), None, plain.astype(object)).tolist()
    words = rng.choice(WORDS, n)
    dtype = pick(rng, ["U", "S", "T", object, np.dtypes.StringDType(na_object=None)])
    keys = np.strings.encode(words) if dtype == "S" else words.astype(dtype)
    if not isinstance(dtype, str):
        keys[rng.random(n) < 0.2] = None
    return keys, keys.tolist()


def assert_groups(segments, columns, plain):
    rows = list(zip(*plain, strict=True))
    distinct = sorted({row for row in rows if None not in row})
    numbers = {row: number for number, row in enumerate(distinct)}
    ids = np.array([numbers.get(row, -1) for row in rows], np.int64)
    assert segments.num_segments == len(distinct)
    assert_same(segments.ids.reshape(-1), ids)
    for keys, column in zip(segments.keys, columns, strict=True):
        assert len(keys) == len(distinct)
        assert_same(keys[ids[ids >= 0]], column[ids >= 0])


def test_keys_of_every_type(rng):
    for _ in range(300):
        n = pick(rng, [0, 1, 12, 600])
        columns, plain = zip(
            *[draw_keys(rng, n) for _ in range(pick(rng, [1, 1, 2, 3]))], strict=True
        )
        shape = pick(rng, [(n,), (n // 3, 3)]) if n % 3 == 0 else (n,)
        given = [sampling.disguised(rng, column.reshape(shape)) for column in columns]
        segments = sk.Segments.from_keys(*given)
        assert segments.ids.shape == shape
        assert_groups(segments, columns, plain)


N = 150_000
MANY = {
    "high bits": lambda rng: rng.integers(-(2**15), 2**15, N) << 48,
    "all distinct": lambda rng: rng.permutation(N) * 0.1,
    "new keys at the end": lambda rng: np.r_[np.zeros(N // 2, int), np.arange(N // 2) * 2**33],
    "dense with holes": lambda rng: rng.integers(-N // 2, N // 2, N),
    "strings": lambda rng: rng.integers(0, 40_000, N).astype("U9"),
    "distinct strings": lambda rng: np.strings.add(
        "prefix-", rng.permutation(N).astype("S6").astype("U6")
    ),
    "nested prefixes": lambda rng: np.array(
        ["é" * n + "\0" * (n % 2) for n in rng.permutation(900)], object
    ),
    "objects": lambda rng: rng.integers(0, 25_000, N).astype("U9").astype(object),
    "variable strings": lambda rng: np.strings.zfill(rng.integers(0, 900, N).astype("T"), 20),
}


@pytest.mark.parametrize("name", MANY)
def test_many_keys(rng, name):
    keys = MANY[name](rng)
    segments = sk.Segments.from_keys(keys)
    (distinct,) = segments.keys
    assert (distinct[1:] > distinct[:-1]).all()
    assert segments.counts.all()
    assert_same(distinct[segments.ids], keys)


def test_more_combinations_than_a_key_can_number(rng):
    columns = [rng.integers(0, 3000, 4000).repeat(2) for _ in range(7)]
    columns[-1] = np.where(rng.random(8000) < 0.1, np.nan, columns[-1])
    plain = [np.where(is_missing(column), None, column).tolist() for column in columns]
    assert_groups(sk.Segments.from_keys(*columns), columns, plain)


@pytest.mark.parametrize("dtype", ["i8", "S16"])
def test_an_unlucky_seed_is_replaced(monkeypatch, dtype):
    """Under the seed 1, the key 1 looks like a free slot, and texts with one sum collide."""
    words = [2**60, 1, 2**60] if dtype == "i8" else [[2, 1], [1, 2], [2, 1]]
    keys = np.array(words, "i8").view(dtype).reshape(3)
    seeds = [b"12345678", bytes(8)]
    monkeypatch.setattr(labelling.os, "urandom", lambda _: seeds.pop())
    assert sk.Segments.from_keys(keys).ids.tolist() == [1, 0, 1]
    assert not seeds


@pytest.mark.parametrize("n_copies", [1, 3])
def test_objects_are_equal_as_in_python(n_copies):
    keys = np.array([2.0, 1, None, True, 2, float("nan"), 2**70] * n_copies, object)
    segments = sk.Segments.from_keys(keys)
    assert segments.ids.tolist() == [1, 0, -1, 0, 1, -1, 2] * n_copies
    assert repr(segments.keys[0].tolist()) == repr([1, 2.0, 2**70])
    days = [datetime.date(2020, 1, day) for day in (9, 3, 9)]
    assert sk.Segments.from_keys(days).ids.tolist() == [1, 0, 1]
    assert sk.Segments.from_keys([0.0, -0.0]).num_segments == 1


def test_lists_that_numpy_would_misread():
    assert sk.Segments.from_keys(["nan", np.nan]).ids.tolist() == [0, -1]
    assert sk.Segments.from_keys([2**63 + 1, -1, 2**63]).ids.tolist() == [2, 0, 1]


def test_series_of_every_kind_match_pandas(rng):
    pd = pytest.importorskip("pandas")
    numbers = pd.Series(rng.integers(0, 4, 200), dtype="Int64").mask(rng.random(200) < 0.1)
    words = numbers.astype("string")
    frame = {
        "nullable": numbers + 2**60,
        "flag": numbers > 1,
        "string": words,
        "str": words.astype("str"),
        "object": words.astype(object),
        "category": words.astype(pd.CategoricalDtype(["3", "9", "0", "2", "1"])),
        "date": pd.to_datetime(numbers, unit="D"),
        "zoned": pd.to_datetime(numbers, unit="D", utc=True),
        "cut": pd.cut(numbers.astype(float), [-1, 1, 2, 7, 9]),
    }
    frame = pd.DataFrame({name: rng.permutation(200) for name in frame}).apply(
        lambda order: frame[order.name].iloc[order].reset_index(drop=True)
    )
    for names in [[name] for name in frame] + [["category", "nullable", "str"]]:
        segments = sk.Segments.from_keys(*[frame[name] for name in names])
        grouped = frame.groupby(names, observed=True)
        assert segments.ids.tolist() == grouped.ngroup().fillna(-1).tolist()
        index = grouped.size().index
        for level, keys in enumerate(segments.keys):
            assert (index.get_level_values(level) == keys).all()


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ((), TypeError, "no keys were given"),
        ((3,), ValueError, r"keys\[0\] is a scalar"),
        (([1, 2], [1, 2, 3]), ValueError, r"keys\[1\] has shape \(3,\); expected \(2,\)"),
        (([1j],), TypeError, r"keys\[0\] has dtype complex128; expected keys that can be ordered"),
        (([0, 0], [1, "a"]), TypeError, r"keys\[1\] holds objects .*'<' not supported"),
        (([{}, {}],), TypeError, r"keys\[0\] holds objects .*unhashable"),
    ],
)
def test_bad_keys(keys, error, message):
    with pytest.raises(error, match=message):
        sk.Segments.from_keys(*keys)


def test_keys_are_private_and_survive_pickling():
    given = np.array([5.0, np.nan, 3.0])
    segments = sk.Segments.from_keys(given, ["b", "b", "a"])
    given[:] = 0
    for copy in segments, pickle.loads(pickle.dumps(segments)), sk.Segments(segments):
        assert [keys.tolist() for keys in copy.keys] == [[3, 5], ["a", "b"]]
        assert copy.ids.tolist() == [1, -1, 0]
        with pytest.raises(ValueError, match="read-only"):
            copy.keys[0][0] = 1
    assert sk.Segments([0]).keys is sk.Segments.from_lengths([1]).keys is None


@pytest.mark.parametrize("dtype", ["?", "i2", "f4", "c16", "M8[s]", "U3", "T", "O"])
def test_expand(rng, dtype):
    for _ in range(20):
        before, after = pick(rng, [(), (3,), (2, 0), (70,)]), pick(rng, [(), (2,), (3, 5)])
        ids = sampling.ids(rng, pick(rng, [(0,), (700,), (4, 5)]), 6, stray=rng.random() < 0.5)
        values = sampling.movable(rng, (*before, 6, *after), dtype)
        is_kept = (ids >= 0) & (ids < 6)
        expected = values.take(np.where(is_kept, ids, 0).astype(int), len(before))
        fill = pick(rng, [None, sampling.movable(rng, (), dtype)[()]])
        gap = missing_of(values.dtype) if values.dtype.kind in "fcM" else np.zeros((), dtype)
        expected[(slice(None),) * len(before) + (~is_kept,)] = gap if fill is None else fill
        actual = sk.Segments(ids, 6, mode="drop").expand(
            sampling.disguised(rng, values), axis=-len(after) - 1, fill_value=fill
        )
        assert_same(actual, expected)


def test_expand_by_offsets_and_at_length(rng):
    lengths, values = rng.integers(0, 9, 30_000), rng.random((2, 30_000))
    assert_same(sk.Segments.from_lengths(lengths).expand(values, axis=1), values.repeat(lengths, 1))


def test_bad_values_to_expand():
    segments = sk.Segments([0, 1, 1])
    with pytest.raises(ValueError, match=r"values has shape \(3,\); expected 2 items along axis 0"):
        segments.expand([1, 2, 3])
    with pytest.raises(ValueError, match="values is a scalar"):
        segments.expand(1)
    with pytest.raises(ValueError, match="fill_value is nan, which does not fit"):
        segments.expand([1, 2], fill_value=np.nan)
