"""The tasks of a reduction whose blocks are SparseTensors or SciPy matrices.

States are kept only for the cells of the result that have entries. The implicit zeros are added
at the end, when the size of each segment is known.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsekit._core.dtypes import INT64
from sparsekit._core.typing import Array, Shape
from sparsekit._engine import indexes
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count, reduce
from sparsekit._engine.reductions import SUM
from sparsekit._kernels.access.index import Index
from sparsekit._tensor.by_segment import void_segments
from sparsekit._tensor.lines import Lines
from sparsekit._tensor.order import without_repeats
from sparsekit._tensor.pattern import Pattern, replace_axes
from sparsekit._tensor.scipy_interop import as_tensor
from sparsekit._tensor.tensor import SparseTensor
from sparsekit.dask._reducer import Reducer, compact


class SparsePartial(NamedTuple):
    shape: Shape  # of the block of the result
    coords: Sequence[Array]  # of its cells that have entries, in canonical order
    n_entries: Array  # of each such cell
    states: list[Array]
    segments: Array  # rising
    sizes: Array  # of each of those


class SparseReducer(Reducer):
    def metas(self, ndim: int) -> list[Any]:
        return [SparseTensor.from_dense(meta) for meta in super().metas(ndim)]

    def cuts(self, other_lengths: Sequence[int]) -> Shape:
        return self.cells  # a block is no larger than the partial result that it comes from

    def start(self, ranges: list[range], groups: Groups, data: Any, weights: Any = None) -> Any:
        tensor = without_repeats(as_tensor(data, "data"))
        coords, n_axes = tensor.coords, len(self.covered)
        ids = indexes.flatten(groups.index).reshape(tensor.shape[self.axis :][:n_axes])
        labels = ids[coords[self.axis :][:n_axes]]
        is_kept = labels >= 0
        shape = replace_axes(tensor.shape, self.axis, n_axes, self.size)
        columns = [column[is_kept] for column in replace_axes(coords, self.axis, n_axes, labels)]
        cells, entries = _by_cell(columns, shape)
        states = self.partials().start(tensor.values[is_kept, None], entries)
        segments, rows = compact(groups)
        return SparsePartial(shape, cells, count(entries), states, segments, count(rows))

    def merge(self, partials: Sequence[Any]) -> Any:
        (shape, *_), coords, n_entries, _, ids, sizes = zip(*partials, strict=True)
        cells, entries = _by_cell(list(map(np.concatenate, zip(*coords, strict=True))), shape)
        segments, rows = compact(Groups(Index(np.concatenate(ids), (self.size,))))
        return SparsePartial(
            shape,
            cells,
            reduce(SUM, np.concatenate(n_entries), entries, INT64),
            self.merge_states(partials, entries),
            segments,
            reduce(SUM, np.concatenate(sizes), rows, INT64),
        )

    def finish(self, ranges: list[range], total: Any) -> tuple[Any, ...]:
        def evaluate(lines: Lines) -> list[Array]:
            options: dict[str, Any] = {"skipna": False, "dtype": None, **self.options}
            return lines.reduce(self.reductions, **options)

        names, fill = [r.name for r in self.reductions], self.options.get("fill_value")
        limits = void_segments(names, total.sizes, self.size, self.source, evaluate, fill)
        sizes = total.sizes[total.segments.searchsorted(total.coords[self.axis])]
        tables = self.partials().finish(total.states, 1, sizes - total.n_entries)
        for table, limit in zip(tables, limits, strict=True):
            table[sizes <= limit] = 0
        cells = Pattern.canonical(total.coords, total.shape, len(sizes))
        return tuple([SparseTensor._new(cells, table[:, 0]) for table in tables])


def _by_cell(columns: list[Array], shape: Shape) -> tuple[Sequence[Array], Groups]:
    cells, groups = Pattern.of(columns, shape, len(columns[0])).by_used_cell()
    return cells.coords, groups
