"""Partial results that merge, for data that comes in chunks.

A partial is a list of 2-D arrays with a row for each segment: the slots of every state, and then
the items that each "first" or "last" has picked. Rows may be sliced and concatenated freely.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from sparsekit._core.dtypes import FLOAT64, INT64
from sparsekit._core.errors import raise_overflow
from sparsekit._core.typing import Array
from sparsekit._engine import reducing
from sparsekit._engine.groups import Groups
from sparsekit._engine.reductions import SUM, Reduction
from sparsekit._engine.summaries import Pass, Summariser, pick, weights_for
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.reduce.cells import State
from sparsekit._kernels.reduce.summary import Readout, Summary
from sparsekit._kernels.runtime import scratch
from sparsekit._kernels.runtime.pool import OVERFLOW

_POSITIONAL = (State.LEAST, State.GREATEST, State.FIRST, State.LAST)


def _with_slots(each: Pass, n_rows: int, width: int) -> tuple[Summary, Array]:
    summary = each.summary()
    slots = scratch.empty((summary.n_slots, n_rows, width), INT64)
    for number, table in enumerate(slots):
        summary.fill(table, number, Readout.SLOT)
    return summary, slots


class Partials(Summariser):
    """Starts, merges and finishes the partials of 2-D tables."""

    @property
    def _pickers(self) -> list[Reduction]:
        return [reduction for reduction in self.reductions if reduction.picks]

    def _positions(self, slots: Sequence[Array], reduction: Reduction) -> Array:
        """Return the slot, out of those of each pass, with a picker's position + 1."""
        ((each, held),) = [
            (each, held)
            for each, held in zip(self.passes, slots, strict=True)
            if any(output.state == reduction.state for output in each.outputs)
        ]
        return held[each.summary().keep(reduction.state)]

    def _split(self, partial: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        arrays = iter(partial)
        slots = [np.stack(list(itertools.islice(arrays, p.summary().n_slots))) for p in self.passes]
        return slots, list(arrays)

    def _can_fold(self) -> bool:
        """Tell whether the one state is a count and floats that the faster folds can make."""
        reduction, *others = self.reductions
        is_real = self._source.kind == self.dtypes[0].kind == "f"
        is_simple = reduction.state in (State.TOTAL, State.BOUNDS)
        return is_simple and is_real and not (others or self._skipna)

    def _fold(self, data: Array, groups: Groups) -> list[Array]:
        (reduction,) = self.reductions
        if reduction.is_extreme:
            totals = reducing.reduce(reduction, data, groups, self.dtypes[0]).astype(FLOAT64)
        else:
            totals = reducing.reduce(SUM, data, groups, FLOAT64)
        counts = reducing.count(groups).repeat(data.shape[1]).reshape(totals.shape)
        # One extreme can stand for both bounds, since only it is read.
        return [counts, *[totals.view(INT64)] * (2 if reduction.is_extreme else 1)]

    def start(
        self,
        data: Array,
        groups: Groups,
        positions: Array | None = None,
        weights: Array | None = None,
    ) -> list[Array]:
        """Return the partial of a chunk, whose rows have these rising `positions` in the whole."""
        if weights is None and self._can_fold():
            return self._fold(data, groups)
        data, weights = self.terms(data, weights)
        slots = []
        for each in self.passes:
            table = each.view(data)
            table = table[:, None] if table.ndim == 1 else table
            summary, held = _with_slots(each, groups.size, table.shape[1])
            reducing.run_summary(summary, held[0], table, groups, weights_for(table, weights))
            slots.append(held)
        picked = []
        for reduction, empty in zip(self.reductions, self.empties, strict=True):
            if reduction.picks:
                at = self._positions(slots, reduction) - 1
                picked.append(pick(data, at[:, 0] if at.shape[1] == 1 else at, empty))
        if positions is not None:
            renumbered = np.concatenate([[0], positions + 1])
            for each, held in zip(self.passes, slots, strict=True):
                for state in {output.state for output in each.outputs}.intersection(_POSITIONAL):
                    number = each.summary().keep(state)
                    held[number] = renumbered[held[number]]
        return [*itertools.chain(*slots), *picked]

    def merge(self, partial: Sequence[Array], groups: Groups) -> list[Array]:
        """Merge the rows of concatenated partials by `groups`, which drop none."""
        given, picked = self._split(partial)
        slots, merged = [], []
        for each, held in zip(self.passes, given, strict=True):
            summary, out = _with_slots(each, groups.size, held.shape[2])
            summary.combine(held, groups.index)
            slots.append(out)
        ids = groups.index.columns
        for reduction, items in zip(self._pickers, picked, strict=True):
            before, after = self._positions(given, reduction), self._positions(slots, reduction)
            rows, columns = np.nonzero(np.broadcast_to(before == after[ids], items.shape))
            out = np.zeros((groups.size, items.shape[1]), items.dtype)
            out[ids[rows], columns] = items[rows, columns]
            merged.append(out)
        return [*itertools.chain(*slots), *merged]

    def finish(
        self, partial: Sequence[Array], width: int, zeros: Array | None = None
    ) -> list[Array]:
        """Return a table of `width` columns for each reduction. `summarise` explains `zeros`."""
        given, picked = self._split(partial)
        n_rows = len(partial[0])
        tables = {}
        for each, held in zip(self.passes, given, strict=True):
            tables[each] = [scratch.empty(held.shape[1:], out.empty.dtype) for out in each.outputs]
            summary = each.summary(zeros)
            each.bind(summary, tables[each])
            if summary.combine(held, Index(np.arange(n_rows), (n_rows,))) & OVERFLOW:
                raise_overflow(self.dtypes[0])
        items = dict(zip(self._pickers, picked, strict=True))

        def chosen(reduction: Reduction, at: Array, empty: Array) -> Array:
            return np.where(at < 0, empty, items[reduction])

        return self.assemble(tables, chosen, (n_rows, width))
