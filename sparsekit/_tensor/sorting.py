"""Three ways to bring valid coordinates into row-major order. All are stable.

Each also returns a payload in that order, or the order itself if there is none.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from sparsekit._core.dtypes import index_dtype
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array, Shape
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.order import keys
from sparsekit._kernels.runtime.scratch import empty
from sparsekit._kernels.sparse import lines, transposing
from sparsekit._tensor.ufuncs import evaluate

_MIN_MEASURED = 2**18  # entries, from which a sort is shared among many threads


def by_runs(
    coords: Sequence[Array], n_rows: int, payload: Array | None
) -> tuple[Sequence[Array], Array]:
    """Sort by the first axis alone, moving each run of one coordinate as a whole."""
    nnz = len(coords[0])
    is_first = np.ones(nnz + 1, bool)
    lines.scan(None, coords[:1], (n_rows,), nnz, is_first)
    (offsets,) = moving.compress(is_first, [None])
    _, order = indexes.sort(Index(moving.take_rows(coords[0], offsets[:-1]), (n_rows,)))
    starts, joined = lines.pick(offsets, Index(order, (len(order),))) or raise_bad_index()
    *coords, moved = moving.join_ranges(starts, joined, [*coords, payload], nnz)
    return coords, moved


def by_transposing(
    rows: Groups, columns: Groups, payload: Array | None
) -> tuple[Array, Array, Array]:
    """Sort a matrix by its rows alone, and return their offsets and its columns."""
    nnz = rows.length
    is_carried = payload is not None and indexes.can_carry(payload)
    carried = (
        payload if payload is not None and is_carried else np.arange(nnz, dtype=index_dtype(nnz))
    )
    if columns.has_index:
        other = None, columns.index.columns.astype(np.int32, copy=False)
    else:
        other = columns.layout()[0], None  # type: ignore[assignment]
    offsets, column, moved = transposing.transpose(rows.index, *other, carried) or raise_bad_index()
    return (
        offsets,
        column,
        moved if payload is None or is_carried else moving.take_rows(payload, moved),
    )


def _order_by_words(coords: Sequence[Array], shape: Shape) -> Array:
    """Cut the axes into words that each fit a key, and sort by the last word first."""
    cuts = [0]
    for axis in range(len(shape)):
        if not indexes.fits_one_key(shape[cuts[-1] : axis + 1]):
            cuts.append(axis)
    order = None
    for start, stop in reversed([*itertools.pairwise([*cuts, len(shape)])]):
        word = indexes.cell_index(coords[start:stop], shape[start:stop], len(coords[0]))
        if order is not None:
            word = Index(moving.take_rows(indexes.flatten(word), order), (word.size,))
        _, order = indexes.sort(word, order)
    assert order is not None
    return order


def by_keys(
    coords: Sequence[Array], shape: Shape, n_unsorted: int, payload: Array | None
) -> tuple[Sequence[Array], Array, bool | None]:
    """Sort by the first `n_unsorted` axes. Also tell whether the entries are distinct, if seen."""
    # Threads share the range of the keys, so it must be that of the coordinates, not the shape's.
    nnz, low, dtypes = len(coords[0]), 0, list(map(index_dtype, shape))
    if nnz >= _MIN_MEASURED or not indexes.fits_one_key(shape):
        shape = tuple([min(keys.largest(c) + 1, n) for c, n in zip(coords, shape, strict=True)])
        if 2 * int(coords[0][:: nnz // 64 + 1].min()) > shape[0]:  # as times are
            low = int(coords[0].min())
            coords = [evaluate(np.subtract, [coords[0], low], nnz), *coords[1:]]
            shape = (shape[0] - low, *shape[1:])
    # With lengths that are powers of two, keys come apart by shifts, and the bits of axes that
    # are in order already need no sorting.
    bits = [(n - 1).bit_length() for n in shape]
    carried, is_distinct = None, None
    if sum(bits) < 63:
        carried = payload if indexes.can_carry(payload) else None
        limits = (shape[0], *[1 << n for n in bits[1:]])
        index = indexes.cell_index(coords, limits, nnz)
        cells, order = indexes.sort(index, carried, sum(bits[n_unsorted:]))
        coords = tuple([empty(nnz, dtype) for dtype in dtypes])
        status = keys.convert(Index(cells, (index.size,)), Index(coords, limits))
        is_distinct = not status & keys.HAS_REPEATS
    else:
        order = _order_by_words(coords[:n_unsorted], shape[:n_unsorted])
        coords = [moving.take_rows(column, order) for column in coords]
    if payload is not None and carried is None:
        order = moving.take_rows(payload, order)
    if low:
        coords = [evaluate(np.add, [coords[0], low], nnz), *coords[1:]]
    return coords, order, is_distinct
