"""The tasks of a reduction of dense blocks: start a partial result, merge some, and finish one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.array.core import normalize_chunks

from sparsekit._core.arguments import as_array
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine.groups import Groups
from sparsekit._engine.partials import Partials
from sparsekit._engine.reductions import Reduction
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.reduce.summary import Readout
from sparsekit._kernels.runtime import scratch


class Partial(NamedTuple):
    """The states of some segments, of which there are never more than rows of data."""

    segments: Array  # rising
    states: list[Array]


@dataclass(frozen=True)
class Reducer:
    """Reduces the `covered` axes of data of this `shape` to new axes, of the shape `cells`.

    Those hold the segments in row-major order. `options` are those of `Partials`.
    """

    reductions: Sequence[Reduction]
    source: DType
    shape: Shape
    covered: range
    cells: Shape
    options: dict[str, Any]

    @property
    def axis(self) -> int:
        return self.covered.start

    @property
    def size(self) -> int:
        return math.prod(self.cells)

    def partials(self) -> Partials:
        length = math.prod(self.shape[self.axis : self.covered.stop])
        return Partials(self.reductions, self.source, length, **self.options)

    def metas(self, ndim: int) -> list[Any]:
        """Return an empty block of each result."""
        return [np.empty((0,) * ndim, dtype) for dtype in self.partials().dtypes]

    def cuts(self, other_lengths: Sequence[int]) -> Shape:
        """Return the chunks along the first new axis, given the longest along the old ones."""
        width = math.prod([*self.cells[1:], *other_lengths])
        itemsize = sum(dtype.itemsize for dtype in self.partials().dtypes)
        shape = self.cells[0], max(width, 1)
        return normalize_chunks(("auto", -1), shape, dtype=f"V{max(itemsize, 1)}")[0]

    def start(self, ranges: list[range], groups: Groups, data: Any, weights: Any = None) -> Any:
        shape = tuple(map(len, ranges))
        table = self._as_table(np.broadcast_to(as_array(data, "data"), shape))
        if weights is not None:
            weights = as_array(weights, "weights")
            weights = (
                weights.ravel() if weights.ndim == len(self.covered) else self._as_table(weights)
            )
        segments, groups = compact(groups)
        states = self.partials().start(table, groups, self._positions(ranges), weights)
        return Partial(segments, states)

    def merge(self, partials: Sequence[Any]) -> Any:
        ids = np.concatenate([partial.segments for partial in partials])
        segments, groups = compact(Groups(Index(ids, (self.size,))))
        return Partial(segments, self.merge_states(partials, groups))

    def merge_states(self, partials: Sequence[Any], groups: Groups) -> list[Array]:
        states = zip(*[partial.states for partial in partials], strict=True)
        return self.partials().merge(list(map(np.concatenate, states)), groups)

    def finish(self, ranges: list[range], total: Any) -> tuple[Any, ...]:
        """Return the block of each result that spans these ranges."""
        shape, new = tuple(map(len, ranges)), range(self.axis, self.axis + len(self.cells))
        stride = math.prod(self.cells[1:])
        start, stop = ranges[self.axis].start * stride, ranges[self.axis].stop * stride
        before, after = math.prod(shape[: new.start]), math.prod(shape[new.stop :])
        rows = slice(*total.segments.searchsorted([start, stop]))
        partials, blocks = self.partials(), []
        tables = partials.finish([state[rows] for state in total.states], before * after)
        for table, empty in zip(tables, partials.empties, strict=True):
            block = scratch.empty((before, stop - start, after), table.dtype)
            block[...] = empty
            block.swapaxes(0, 1)[total.segments[rows] - start] = table.reshape(
                len(table), before, after
            )
            blocks.append(block.reshape(shape))
        return tuple(blocks)

    def _as_table(self, block: Array) -> Array:
        n_axes = len(self.covered)
        block = np.moveaxis(block, self.covered, range(n_axes))
        return block.reshape(math.prod(block.shape[:n_axes]), math.prod(block.shape[n_axes:]))

    def _positions(self, ranges: list[range]) -> Array | None:
        """Return where a chunk's rows lie among all rows, if any reduction depends on that."""
        if all(reduction.readout != Readout.POSITION for reduction in self.reductions):
            return None
        positions = np.zeros(1, np.int64)
        for axis in self.covered:
            along = np.arange(ranges[axis].start, ranges[axis].stop)
            positions = np.add.outer(positions * self.shape[axis], along).ravel()
        return positions


def compact(groups: Groups) -> tuple[Array, Groups]:
    """Return rising segments, no more of them than there are rows, and groups that index them."""
    if groups.size <= groups.length:
        return np.arange(groups.size), groups
    segments, groups = groups.used(in_order=True)
    return segments.astype(np.int64), groups
