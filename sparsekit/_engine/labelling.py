"""Number the distinct keys of a column, or the distinct rows of several, in sorted order."""

import itertools
import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsekit._core.dtypes import FLOAT64, INT64, UINT64, index_dtype, is_number, native
from sparsekit._core.typing import Array, DType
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


class Labels(NamedTuple):
    """Private ids, with -1 for a missing key, and the key of each id."""

    ids: Array
    keys: Array
    has_dropped: bool


def label(keys: Array, name: str) -> Labels:
    """Label a 1-D array of keys."""
    kind = keys.dtype.kind
    if kind in "OSTU":
        return _label_texts(keys, name)
    if kind == "c" or not (kind in "mM" or is_number(keys.dtype)):
        raise TypeError(
            f"{name} has dtype {keys.dtype}; expected keys that can be ordered: bools, integers, "
            "floats of up to 64 bits, dates, durations, strings or objects"
        )
    span = counting.span(keys, _longest_span(len(keys))) if kind in "biumM" else None
    labels = _label_by_hashing(keys) if span is None else _label_by_counting(keys, span)
    return labels._replace(keys=_values_of(labels.keys, native(keys.dtype)))


def label_codes(codes: Array, size: int) -> Labels:
    """Label integers below `size`, among which -1 is missing."""
    if size <= _longest_span(len(codes)):
        return _label_by_counting(codes, range(size))
    return _label_by_hashing(codes, missing=-1)


def combine(columns: Sequence[Labels]) -> tuple[Labels, list[Array]]:
    """Label the rows of labelled columns, and return with that each column's key per label."""
    joint, keys, rest = columns[0], [columns[0].keys], list(columns[1:])
    while rest:
        parts = [joint, rest.pop(0)]
        while rest and indexes.fits_one_key(tuple([len(part.keys) for part in (*parts, rest[0])])):
            parts.append(rest.pop(0))
        shape = tuple([len(part.keys) for part in parts])
        cells = Index(tuple([part.ids for part in parts]), shape, any(p.has_dropped for p in parts))
        joint = label_codes(indexes.flatten(cells), cells.size)
        earlier, *later = indexes.unflatten(Index(joint.keys, (cells.size,)), shape)[0]
        keys = [moving.take_rows(column, earlier) for column in keys]
        keys += map(moving.take_rows, [part.keys for part in parts[1:]], later)
    return joint, keys


def _longest_span(n_keys: int) -> int:
    """Return the range up to which a flag and a number per possible key beat a hash table."""
    return n_keys + 4096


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


def _label_by_counting(keys: Array, span: range) -> Labels:
    ids, is_used = empty(keys.shape, index_dtype(len(span))), zeros(1 + len(span), bool)
    counting.mark(keys, span.start, ids, is_used.view(np.uint8))
    (used,) = moving.compress(is_used[1:], [None])
    if len(used) < len(span):
        _renumber(ids, len(span), used, np.arange(len(used), dtype=ids.dtype))
    return Labels(ids, np.add(used, span.start, dtype=INT64), bool(is_used[0]))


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


def _label_by_hashing(keys: Array, missing: int | None = None) -> Labels:
    ids, n_slots, slots, ordinals = _hash(keys)
    order = selection.order_of(ordinals)
    ordinals, numbers = moving.take_rows(ordinals, order), np.arange(len(order), dtype=ids.dtype)
    missing = missing if keys.dtype.kind in "biu" else _MISSING
    if ordinals[:1].tolist() == [missing]:
        ordinals = ordinals[1:]
        numbers -= 1
    elif ordinals[-1:].tolist() == [missing]:
        ordinals, numbers[-1] = ordinals[:-1], -1
    _renumber(ids, n_slots, moving.take_rows(slots, order), numbers)
    return Labels(ids, ordinals, len(ordinals) < len(order))


def _label_texts(keys: Array, name: str) -> Labels:
    if keys.dtype.kind == "O" and not getattr(sys, "_is_gil_enabled", lambda: True)():
        keys = keys.copy()  # nothing else would keep the objects alive while the workers read them
    keys = keys.astype(native(keys.dtype), copy=False)
    ids, n_slots, slots, rows = _hash(keys)
    order, n_others = alphabet.order_strings(keys, rows)
    rows = moving.take_rows(rows, order)
    try:
        if all(map(_is_missing, keys[rows[:n_others]])):
            numbers = np.arange(-n_others, len(rows) - n_others, dtype=ids.dtype)
            numbers[:n_others], distinct = -1, moving.take_rows(keys, rows[n_others:])
        else:
            by_row = rows.argsort()  # of objects that are equal, as 1 and 1.0, the first is the key
            order, (numbers, distinct) = order[by_row], _number_objects(keys[rows[by_row]])
    except TypeError as error:
        raise TypeError(
            f"{name} holds objects that cannot serve as keys ({error}); "
            "expected ones that can be hashed, and ordered among themselves"
        ) from error
    _renumber(ids, n_slots, moving.take_rows(slots, order), numbers)
    return Labels(ids, distinct, bool(numbers.min(initial=0) < 0))


def _is_missing(key: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if key is None or (pandas is not None and key is pandas.NA):
        return True
    differs = key != key
    return differs is True or differs is np.True_


def _number_objects(keys: Array) -> tuple[Array, Array]:
    """Return each key's number, or -1, and the distinct keys in sorted order."""
    objects = keys.tolist()
    distinct = sorted(itertools.filterfalse(_is_missing, dict.fromkeys(objects)))
    number_of = dict(zip(distinct, itertools.count())).get
    numbers = np.fromiter(map(number_of, objects, itertools.repeat(-1)), np.intp, len(objects))
    return numbers, np.fromiter(distinct, object, len(distinct)).astype(keys.dtype, copy=False)
