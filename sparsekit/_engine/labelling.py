"""Number the distinct keys of a column, or the distinct rows of several, in sorted order."""

import math
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsekit._core.dtypes import FLOAT64, UINT64, index_dtype, is_number, native
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import indexes, moving
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.labels import alphabet, counting, hashing
from sparsekit._kernels.move import copying
from sparsekit._kernels.ranking import selection
from sparsekit._kernels.runtime.scratch import empty, zeros

_FIRST_SLOTS = 2**15  # fit the L2 cache, and see enough keys to tell how many more there are
_MAX_LOAD = 5 / 8
_MAX_ATTEMPTS = 64
_SIGN, _MISSING = np.int64(-(2**63)), 2**63 - 1


class Column(NamedTuple):
    """One or more keys as `codes` that sort as they do. A code outside the `span` is missing.

    Labels are codes that are private, from 0 or else -1, and all in use.
    """

    codes: Array
    span: range
    keys_at: Callable[[Any], list[Array]]  # takes places in the span; for labels, None is all
    are_labels: bool = False
    has_missing: bool = True


def coded(codes: Array, keys: Array) -> Column:
    """Return the column of `keys[codes]` for sorted keys. The code -1 is missing."""
    return Column(codes, range(len(keys)), lambda places: [moving.take_rows(keys, places)])


def column_of(keys: Array, name: str) -> Column:
    """Read 1-D keys. Whole numbers in a short range serve as codes, and the rest are hashed."""
    kind, dtype = keys.dtype.kind, native(keys.dtype)
    if kind in "OSTU":
        ids, distinct, has_missing = _label_texts(keys, name)
    elif kind == "c" or not (kind in "mM" or is_number(dtype)):
        raise TypeError(
            f"{name} has dtype {keys.dtype}; expected keys that can be ordered: bools, integers, "
            "floats of up to 64 bits, dates, durations, strings or objects"
        )
    elif kind in "biumM" and (span := counting.span(keys, _most_cells(keys))) is not None:
        low = np.int64(span.start)
        return Column(keys, span, lambda places: [_values_of(places + low, dtype)])
    else:
        ids, ordinals, has_missing = _label_numbers(keys, None if kind in "biu" else _MISSING)
        distinct = _values_of(ordinals, dtype)
    return coded(ids, distinct)._replace(are_labels=True, has_missing=has_missing)


def label(columns: list[Column]) -> Column:
    """Return labels for the distinct rows of the columns."""
    if math.prod(_shape_of(columns)) > _most_cells(columns[0].codes):
        columns = [column if column.are_labels else _merge([column]) for column in columns]
    while len(columns) > 1 or not columns[0].are_labels:
        n = len(columns)
        while n > 2 and not indexes.fits_one_key(_shape_of(columns[:n])):
            n -= 1
        columns = [_merge(columns[:n]), *columns[n:]]
    return columns[0]


def _shape_of(columns: list[Column]) -> Shape:
    return tuple([len(column.span) for column in columns])


def _most_cells(keys: Array) -> int:
    """Return up to how many possible keys a flag and a number for each beat a hash table."""
    return 2 * len(keys) + 4096


def _merge(columns: list[Column]) -> Column:
    """Label the cells in use, in the grid that has an axis for each column."""
    shape, (codes, spans, readers, *_) = _shape_of(columns), map(list, zip(*columns, strict=True))
    size = math.prod(shape)
    ids = empty(len(codes[0]), index_dtype(size))
    if len(columns) > 1 and size > _most_cells(ids):
        counting.mark(codes, spans, ids, None)
        ids, cells, has_missing = _label_numbers(ids, -1)
    else:
        is_used = zeros(1 + size, bool)
        has_missing = counting.mark(codes, spans, ids, is_used)
        (cells,) = moving.compress(is_used[1:], [None])
        if len(cells) < size:
            _renumber(ids, size, cells, np.arange(len(cells), dtype=ids.dtype))

    def keys_at(places: Array | None) -> list[Array]:
        coords, _ = indexes.unflatten(Index(moving.take_rows(cells, places), (size,)), shape)
        return [keys for read, axis in zip(readers, coords, strict=True) for keys in read(axis)]

    return Column(ids, range(len(cells)), keys_at, True, has_missing)


def _values_of(ordinals: Array, dtype: DType) -> Array:
    """Undo the kernels' reading of values as ordered int64."""
    if dtype.kind in "mM":
        return (ordinals + 1).view(dtype)
    if dtype == UINT64:
        return (ordinals ^ _SIGN).view(dtype)
    if dtype.kind not in "biu":
        ordinals = np.where(ordinals < 0, -ordinals | _SIGN, ordinals).view(FLOAT64)
    return ordinals.astype(dtype, copy=False)


def _renumber(ids: Array, n_slots: int, slots: Array, numbers: Array) -> None:
    """Replace the ids, each of which is -1 or one of the `slots`, by the `numbers` of those."""
    table = empty(1 + n_slots, ids.dtype)
    table[0] = -1
    moving.put(table[1:], Index(slots, (n_slots,)), numbers.astype(ids.dtype, copy=False), True)
    counting.renumber(ids, table)


def _cleared(n_slots: int) -> Array:
    """Return zeros in reused memory: fresh pages would all be touched, and cost more."""
    table = empty(n_slots, np.intp)
    copying.clear(table)
    return table


def _hash(keys: Array) -> tuple[Array, int, Array, Array]:
    """Return each key's slot, the number of slots, those in use, and their ordinals or rows."""
    most = 1 << int(len(keys) / _MAX_LOAD + 1).bit_length()
    n_slots, ids = min(_FIRST_SLOTS, most), empty(keys.shape, index_dtype(most))
    for _ in range(_MAX_ATTEMPTS):
        # The result does not depend on the seed, and no input can be slow for a random one.
        seed = int.from_bytes(os.urandom(8)) >> 1 | 1
        table, limit = _cleared(n_slots), int(n_slots * _MAX_LOAD)
        rows = _cleared(n_slots) if keys.dtype.kind in "OSTU" else None
        progress = hashing.insert(keys, ids, table, rows, seed, limit)
        if progress is None:
            is_used = np.not_equal(table, 0, out=empty(n_slots, bool))
            slots, held = moving.compress(is_used, [None, table if rows is None else rows])
            if rows is None:
                held ^= seed
            else:
                held -= 1
            return ids, n_slots, slots, held
        n_read, n_distinct = progress
        if n_distinct > limit:
            # Drawn evenly from d keys, m rows repeat about m * m / 2d times.
            expected = n_read**2 // max(2 * (n_read - n_distinct), 1)
            expected = min(expected, n_distinct * len(keys) // n_read)
            n_slots = min(max(4 * n_slots, 1 << (expected * 7 // 4).bit_length()), most)
    raise RuntimeError("the keys kept changing while they were read")


def _label_numbers(keys: Array, missing: int | None) -> tuple[Array, Array, bool]:
    """Return labels, their ordinals, and whether any key has the `missing` ordinal."""
    ids, n_slots, slots, ordinals = _hash(keys)
    order = selection.order_of(ordinals)
    ordinals, numbers = moving.take_rows(ordinals, order), np.arange(len(order), dtype=ids.dtype)
    if ordinals[:1].tolist() == [missing]:
        ordinals = ordinals[1:]
        numbers -= 1
    elif ordinals[-1:].tolist() == [missing]:
        ordinals, numbers[-1] = ordinals[:-1], -1
    _renumber(ids, n_slots, moving.take_rows(slots, order), numbers)
    return ids, ordinals, len(ordinals) < len(order)


def _label_texts(keys: Array, name: str) -> tuple[Array, Array, bool]:
    """Return labels, their keys, and whether any key is missing."""
    if keys.dtype.kind == "O" and not getattr(sys, "_is_gil_enabled", lambda: True)():
        keys = keys.copy()  # nothing else would keep the objects alive while the workers read them
    if keys.dtype.kind == "O" and _has_an_object_per_row(keys):
        return _label_objects(keys, name)
    keys = keys.astype(native(keys.dtype), copy=False)
    ids, n_slots, slots, rows = _hash(keys)
    order, n_others = alphabet.order_strings(keys, rows)
    rows = moving.take_rows(rows, order)
    if all(map(is_missing, keys[rows[:n_others]])):
        numbers = np.arange(-n_others, len(rows) - n_others, dtype=ids.dtype)
        numbers[:n_others], has_missing = -1, n_others > 0
        distinct = moving.take_rows(keys, rows[n_others:])
    else:
        by_row = rows.argsort()
        numbers, distinct, has_missing = _label_objects(keys[rows[by_row]], name)
        order = order[by_row]
    _renumber(ids, n_slots, moving.take_rows(slots, order), numbers)
    return ids, distinct, has_missing


def _has_an_object_per_row(keys: Array) -> bool:
    """Tell from a sample whether hashing would gain nothing: it knows non-strings by address."""
    sample = keys[:: len(keys) // 1024 + 1]
    others = [key for key in sample if type(key) is not str and not is_missing(key)]
    return 8 * len(others) > len(sample) and len(set(map(id, others))) == len(others)


def is_missing(key: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if key is None or (pandas is not None and key is pandas.NA):
        return True
    differs = key != key
    return differs is True or differs is np.True_


def _label_objects(keys: Array, name: str) -> tuple[Array, Array, bool]:
    """Label by Python's own comparisons. Of equal objects, as 1 and 1.0, the first is the key."""
    try:
        ids, found = hashing.number_objects(keys)
        present = [number for number, key in enumerate(found) if not is_missing(key)]
        present.sort(key=found.__getitem__)
    except TypeError as error:
        raise TypeError(
            f"{name} holds objects that cannot serve as keys ({error}); "
            "expected ones that can be hashed, and ordered among themselves"
        ) from error
    numbers = np.full(1 + len(found), -1, ids.dtype)
    numbers[1:][present] = np.arange(len(present))
    counting.renumber(ids, numbers)
    distinct = np.fromiter(map(found.__getitem__, present), object, len(present))
    return ids, distinct.astype(keys.dtype, copy=False), len(present) < len(found)
