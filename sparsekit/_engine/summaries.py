"""Any number of reductions from one pass, with missing values, weights and dates."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsekit._core.dtypes import (
    FLOAT64,
    INT64,
    INTEGER,
    REAL,
    family,
    fit_scalar,
    is_date,
    is_number,
    missing_value,
    part_dtype,
    rounded,
    weighted_dtype,
    wide_dtype,
    work_dtype,
)
from sparsekit._core.errors import check_unwrapped
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._engine import indexes, layout, moving, plan, reducing
from sparsekit._engine.entrywise import missing_in_both_parts
from sparsekit._engine.groups import Groups
from sparsekit._engine.labelling import is_missing
from sparsekit._engine.reductions import COUNT, Reduction
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.reduce.cells import State
from sparsekit._kernels.reduce.summary import Readout, Summary
from sparsekit._kernels.runtime import scratch

_FLOAT_READOUTS = (Readout.SUM, Readout.PRODUCT)
_COUNTING = (State.TOTAL, State.MOMENTS, State.BOUNDS)
_POSITION_STATES = {Readout.MINIMUM: State.LEAST, Readout.MAXIMUM: State.GREATEST}
_NO_POSITION = np.asarray(-1)
_ZERO = np.asarray(0)


class Output(NamedTuple):
    """A table that a pass fills."""

    state: State
    readout: Readout
    empty: Array  # 0-D, of the table's dtype
    slot: int = 0  # within the state


class Pass:
    """One view of the data that kernels can read, and the tables to be made from it."""

    def __init__(self, view: Callable[[Array], Array], work: DType, *options: Any) -> None:
        self.view, self._work, self._options = view, work, options
        self.outputs: list[Output] = []

    def add(self, *output: Any) -> int:
        self.outputs.append(Output(*output))
        return len(self.outputs) - 1

    def summary(self, zeros: Array | None = None) -> Summary:
        summary = Summary(self._work, *self._options, zeros)  # type: ignore[call-arg]
        for output in self.outputs:
            summary.keep(output.state)
        return summary

    def bind(self, summary: Summary, tables: Sequence[Array]) -> None:
        for (state, readout, empty, slot), table in zip(self.outputs, tables, strict=True):
            summary.fill(table, summary.keep(state) + slot, readout, empty.reshape(1))

    def run(
        self, data: Array, groups: Groups, weights: Array | None, zeros: Array | None
    ) -> list[Array]:
        table = self.view(data)
        shape = layout.with_rows(table, groups.size)
        outs = [scratch.empty(shape, output.empty.dtype) for output in self.outputs]
        weights, targets = weights_for(table, weights), outs
        if data.dtype.kind != "c" and layout.reads_across(table):
            table, weights, *targets = layout.along_memory(table, weights, *outs)  # type: ignore[assignment]
        summary = self.summary(zeros)
        self.bind(summary, targets)
        reducing.run_summary(summary, targets[0], table, groups, weights)
        return outs


def weights_for(table: Array, weights: Array | None) -> Array | None:
    """Give both parts of complex items their weight, unless there is one for each row."""
    if weights is None or weights.ndim == 1 or weights.shape == table.shape:
        return weights
    return weights.repeat(2, -1)


def _presence(data: Array) -> Array:
    """Return real stand-ins that are NaN where the items are missing, and 0 where they are."""
    if data.dtype.kind == "O" or hasattr(data.dtype, "na_object"):
        are_missing = np.frompyfunc(is_missing, 1, 1)(data.astype(object)).astype(bool)
    else:
        are_missing = np.isnan(data) if data.dtype.kind in "fc" else np.zeros(data.shape, bool)
    return np.where(are_missing, np.float32(np.nan), data != 0 if is_number(data.dtype) else True)


class Summariser:
    """How to get these reductions from data of the dtype `source`.

    `dtype` and `fill_value` apply to all of them, but a count is never filled. `length` is the
    number of terms, which stands for "no position".
    """

    def __init__(
        self,
        reductions: Sequence[Reduction],
        source: DType,
        length: int,
        *,
        skipna: bool = False,
        ddof: float = 0,
        weights: DType | None = None,
        dtype: DType | None = None,
        fill_value: Any = None,
    ) -> None:
        self.reductions, self._source, self._skipna = reductions, source, skipna
        terms = source if weights is None else weighted_dtype(source, weights)
        self.dtypes = [reduction.result_dtype(terms, dtype) for reduction in reductions]
        self._is_weighted = weights is not None and family(self.dtypes[0]) > INTEGER
        if weights is not None and not self._is_weighted:
            self._source = wide_dtype(terms)
        self.empties = [
            reduction.empty_value(result, length, skipna)
            if fill_value is None or reduction is COUNT
            else fit_scalar(fill_value, result, "fill_value")
            for reduction, result in zip(reductions, self.dtypes, strict=True)
        ]
        options = skipna, is_date(source), ddof
        self._values = Pass(self._view_values, self._work_dtype(), *options)
        self._presence = Pass(self._view_presence, FLOAT64, *options)
        self._is_all_presence = not (skipna or any(r.reads_values for r in reductions))
        self._finishers = list(map(self._declare, reductions, self.empties))
        self.passes = [each for each in (self._values, self._presence) if each.outputs]

    def _work_dtype(self) -> DType:
        if not is_number(self._source):
            return INT64
        if self._is_weighted:
            return FLOAT64
        for reduction, result in zip(self.reductions, self.dtypes, strict=True):
            if reduction.readout in _FLOAT_READOUTS:  # which may have been asked for in any dtype
                return wide_dtype(work_dtype(self._source, result))
        return wide_dtype(part_dtype(self._source))

    def _view_values(self, data: Array) -> Array:
        if any(result.kind == "c" for result in self.dtypes) and data.dtype.kind != "c":
            data = data.astype(np.result_type(data, 1j))
        is_complex = data.dtype.kind == "c"
        return layout.as_real(missing_in_both_parts(data) if is_complex and self._skipna else data)

    def _view_presence(self, data: Array) -> Array:
        if self._is_all_presence:
            return layout.ones((layout.rows_first(data).shape[0],), FLOAT64)
        return _presence(data)

    def _declare(self, reduction: Reduction, empty: Array) -> Callable[..., Array]:
        """Ask the passes for tables, and return a function that makes the result from those."""
        state, readout = reduction.state, reduction.readout
        if self._is_weighted:
            assert reduction.weighted is not None
            state, readout = State.WEIGHTED_TOTAL, reduction.weighted
        is_real = is_date(self._source) or (
            is_number(self._source) and family(self._source) <= REAL
        )
        is_presence = not reduction.reads_values or state == State.TRUTHS
        source = (
            self._presence
            if self._is_all_presence or (is_presence and not is_real)
            else self._values
        )

        if state == State.COUNT and source is self._values and is_real:  # others count too
            state = next((r.state for r in self.reductions if r.state in _COUNTING), state)
        if _POSITION_STATES.get(readout) in [r.state for r in self.reductions]:
            # That state holds the extreme too, in the slot where bounds have their minimum.
            state, readout = _POSITION_STATES[readout], Readout.MINIMUM
        if reduction.picks:
            at = source.add(state, readout, _NO_POSITION)
            return lambda tables, pick: pick(reduction, tables[source][at], empty)
        if source is self._values and (not is_real or empty.dtype.kind == "c"):
            return self._declare_complex(state, readout, empty)
        at = source.add(state, readout, empty)
        if is_date(empty.dtype) and state == State.TOTAL and not self._skipna:
            least = source.add(State.BOUNDS, Readout.MINIMUM, np.zeros((), empty.dtype))
            missing = missing_value(empty.dtype)
            return lambda tables, _: np.where(
                np.isnat(tables[source][least]), missing, tables[source][at]
            )
        return lambda tables, _: tables[source][at]

    def _declare_complex(
        self, state: State, readout: Readout, empty: Array
    ) -> Callable[..., Array]:
        """Reduce the real and imaginary parts as neighbouring columns."""
        source, is_spread = self._values, state == State.MOMENTS
        state = State.COMPLEX_PRODUCT if state == State.PRODUCT else state
        zero = np.zeros((), FLOAT64 if is_spread else part_dtype(empty.dtype))
        at = source.add(state, Readout.VARIANCE if is_spread else readout, zero)
        used = source.add(state, Readout.SLOT, _ZERO, 2 * (readout == Readout.WEIGHTED_MEAN))

        def finish(tables: dict[Pass, list[Array]], _: Any) -> Array:
            parts = tables[source][at]
            with np.errstate(all="ignore"):
                out = parts[..., ::2] + parts[..., 1::2] if is_spread else parts.view(empty.dtype)
                out = rounded(np.sqrt(out) if readout == Readout.DEVIATION else out, empty.dtype)
            np.copyto(out, empty, where=tables[source][used][..., ::2] == 0)
            return out

        return finish

    def terms(self, data: Array, weights: Array | None) -> tuple[Array, Array | None]:
        """Return the data and weights for the passes. Whole numbers are multiplied exactly."""
        if weights is None or self._is_weighted:
            return data, weights
        factors = layout.per_row(weights, data) if weights.ndim == 1 else weights
        if self.dtypes[0].kind in "iu" and self.dtypes[0].itemsize < 8:
            check_unwrapped(np.multiply(data, factors, dtype=FLOAT64), self.dtypes[0])
        return np.multiply(data, factors, dtype=self._source, casting="unsafe"), None

    def assemble(
        self, tables: dict[Pass, list[Array]], pick: Callable[..., Array], shape: Shape
    ) -> list[Array]:
        """Return the results, of this shape, from the tables of the passes."""
        outs = [finish(tables, pick) for finish in self._finishers]
        return [
            out.reshape(shape) if out.size == math.prod(shape) else _in_every_column(out, shape)
            for out in outs
        ]

    def _pick_early(self, data: Array, groups: Groups) -> Array | None:
        """Return a lone first or last from one end of the rows, if every segment occurs there."""
        if len(self.reductions) != 1 or not self.reductions[0].picks or not groups.has_index:
            return None
        n_rows, index = plan.count_early_rows(groups.length, groups.size), groups.index
        if not n_rows or data.ndim > 2 or len(index.limits) > 1:
            return None
        indexes.check(index)
        rows = slice(n_rows) if self.reductions[0].state == State.FIRST else slice(-n_rows, None)
        some = Groups(Index(index.columns[rows], index.limits, index.drop))
        (positions,) = self.passes[0].run(data[rows], some, None, None)
        return (
            pick(data[rows], positions, self.empties[0]) if positions.min(initial=0) >= 0 else None
        )

    def results(
        self, data: Array, groups: Groups, weights: Array | None = None, zeros: Array | None = None
    ) -> list[Array]:
        if (early := self._pick_early(data, groups)) is not None:
            return [early]
        cells, n_segments = None, groups.size
        if zeros is None and plan.relabels_summary(groups):
            cells, groups = groups.used()
        data, weights = self.terms(data, weights)
        tables = {each: each.run(data, groups, weights, zeros) for each in self.passes}
        shape = layout.with_rows(data, groups.size)
        outs = self.assemble(tables, lambda _, at, empty: pick(data, at, empty), shape)
        for number, empty in enumerate(self.empties if cells is not None else ()):
            out = layout.filled(layout.with_rows(data, n_segments), empty)
            layout.rows_first(out)[cells] = layout.rows_first(outs[number])
            outs[number] = out
        return outs


_summariser = functools.lru_cache(Summariser)


def _in_every_column(values: Array, shape: Shape) -> Array:
    out = scratch.empty(shape, values.dtype)
    out[...] = values.reshape(-1, 1)
    return out


def pick(data: Array, positions: Array, empty: Array) -> Array:
    """Return the items at a position for each row or for each cell, and `empty` for -1."""
    axis = int(data.ndim == 3)
    if positions.ndim == 1 and not axis:
        out = moving.take(data, Index(positions, data.shape[:1], True))
    elif not data.size:
        out = scratch.empty(
            layout.with_rows(data, positions.shape[positions.ndim == 3]), empty.dtype
        )
    elif positions.ndim == 1:
        out = data.take(positions, axis)
    else:
        out = np.take_along_axis(data, positions, axis)
    out, is_empty = out.astype(empty.dtype, copy=False), positions < 0
    np.copyto(out, empty, where=is_empty[:, None] if positions.ndim < out.ndim else is_empty)
    return out


def summarise(
    reductions: Sequence[Reduction],
    data: Array,
    groups: Groups,
    *,
    weights: Array | None = None,
    zeros: Array | None = None,
    **options: Any,
) -> list[Array]:
    """Return a table for each reduction of the table `data`. `Summariser` has the options.

    `weights` are real, one for each row or for each item. `zeros` has for each segment a number of
    zeros that count as terms too; they have no position.
    """
    weights_dtype = None if weights is None else weights.dtype
    # Fill values need not be hashable, and only positions depend on the length.
    make = _summariser if options.get("fill_value") is None else Summariser
    length = groups.length if any(r.readout == Readout.POSITION for r in reductions) else 0
    summariser = make(tuple(reductions), data.dtype, length, weights=weights_dtype, **options)
    return summariser.results(data, groups, weights, zeros)
