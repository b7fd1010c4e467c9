"""The one reduction behind segments, bags, scatter, merged repeats and matrix products."""

cimport cython
from libc.stdint cimport INT32_MAX

import numpy as np

from sparsekit._engine cimport layout, plan
from sparsekit._engine.groups cimport new_groups
from sparsekit._engine.indexes cimport Owned, own_rows, secured
from sparsekit._engine.moving cimport has_plain_items
from sparsekit._engine.plan cimport BLANK, FRESH, TARGET, Problem, Strategy
from sparsekit._kernels.access.claims cimport DISTINCT, Owners, find_owners
from sparsekit._kernels.access.floats cimport FE_OVERFLOW, FE_UNDERFLOW
from sparsekit._kernels.access.index cimport new_index
from sparsekit._kernels.access.tables cimport count_lanes, kind_of
from sparsekit._kernels.access.terms cimport (
    REPLACE_NAN,
    TermsView,
    describe_terms,
    describe_transform,
)
from sparsekit._kernels.order.keys cimport find_repeats
from sparsekit._kernels.reduce cimport direct, grouped, immediate, reducers
from sparsekit._kernels.reduce.results cimport (
    Fold,
    Results,
    bytes_per_row,
    describe_fold,
    describe_summary,
    redirect,
)
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BOOL,
    CACHE_LINE,
    DECLINED,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    OK,
    OVERFLOW,
    Kind,
    intp,
)

from sparsekit._core import dtypes
from sparsekit._core.errors import raise_bad_index, raise_overflow
from sparsekit._engine import entrywise, indexes, moving
from sparsekit._engine.layout import as_real
from sparsekit._engine.reductions import SUM
from sparsekit._kernels.reduce.cells import State

cnp.import_array()

cdef cnp.ndarray ONE = np.ones((), np.int64)


cdef cnp.dtype result_dtype(reduction, cnp.dtype source, str name):
    known = (<dict>reduction.result_dtypes).get(source)
    return reduction.result_dtype(source, None, name) if known is None else known


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Call:
    """Reduce `data[rows] * weights` into the table `out`, or into those of a summary.

    `Terms` describes the transforms. `divisors` has a column per head, and stands in for a mean's
    counts. A failure leaves a TARGET as it was.
    """

    cdef cnp.ndarray allocate(self, tuple shape, cnp.dtype dtype, Groups groups):
        """Return a new result of any shape that has the size of the table, and reduce into it."""
        cdef cnp.ndarray out
        if plan.starts_blank(groups.length, groups.size):
            out = layout.filled(shape, self.reduction.empty_value(dtype, groups.length))
            self.start = BLANK
        else:
            out = layout.empty(shape, dtype)
        self.out = layout.like_table(out, self.data, groups.size)
        return out

    cdef int run(self, Groups groups) except -1:
        if not cnp.PyArray_SIZE(self.out):
            groups.check()
            if self.rows is not None:
                indexes.check(self.rows)
            return 0
        if self.summary is None and cnp.PyArray_ISCOMPLEX(self.out):
            return run_complex(self, groups)
        if self.summary is None and cnp.PyArray_NDIM(self.data) > 1 and self.weights is None:
            if self.rows is None and layout.reads_across(self.data):
                self.data, self.out = layout.turned(self.data), layout.turned(self.out)
                self.references = layout.turned(self.references)
        cdef int status = run_real(self, groups)
        if status == DECLINED:  # floats left their range, which another way may avoid
            if self.summary is None and self.reduction.fold == Fold.PRODUCT:
                summarise_alone(self, self.reduction.state)
            self.is_in_order = True
            status = run_real(self, groups)
        if status & BAD_INDEX:
            raise_bad_index(self.rows, groups.ids())
        if status & OVERFLOW:
            raise_overflow(self.out.descr)
        return 0


cdef Call new_call(reduction, cnp.ndarray data, Index rows, cnp.ndarray weights):
    cdef Call call = Call.__new__(Call)
    call.reduction, call.data, call.rows, call.weights = reduction, data, rows, weights
    return call


cdef summarise_alone(Call call, state):
    """Give a call whose reduction is no fold a summary."""
    work = dtypes.wide_dtype(dtypes.work_dtype(call.data.descr, call.out.descr))
    call.summary = Summary(work, call.skips)
    empty = call.reduction.empty_value(call.out.descr).reshape(1)
    call.summary.fill(call.out, call.summary.keep(state), call.reduction.readout, empty)


cdef Kind describe_results(Results* results, Call call) except *:
    """Return the type in which the terms are reduced."""
    cdef Fold fold = Fold.NONE if call.summary is not None else <Fold><int>call.reduction.fold
    if fold == Fold.PRODUCT and kind_of(call.out.descr) < INT64:
        fold = Fold.NONE  # a product that wrapped in 64 bits could seem to fit
    if fold == Fold.NONE:
        if call.summary is None:
            summarise_alone(call, call.reduction.state)
        describe_summary(results, &call.summary.view)
        results.merge = call.start == TARGET
        return call.summary.view.cells.work
    describe_fold(results, call.out, fold, call.divisors)
    results.merge = call.start == TARGET or (
        call.start == BLANK and not (results.divide or fold == Fold.PRODUCT or call.is_in_order)
    )
    if call.divisors is not None and not dtypes.fits_float32(call.divisors):
        return FLOAT64
    return reducers.work_kind(results.op, kind_of(call.data.descr), results.out.kind)


cdef Problem describe_problem(Call call, const TermsView* terms, const Results* results) noexcept:
    cdef Problem problem
    cdef Kind kind = results.out.kind
    cdef bint is_plain = call.rows is None and call.weights is None and call.transform is None
    cdef bint adds = results.summary == NULL and results.op == reducers.SUM
    problem.length, problem.size = terms.length, results.n_segments
    problem.width, problem.n_lanes = terms.data.width, count_lanes(&terms.data)
    problem.row_bytes = problem.width * terms.data.item_size
    problem.totals_per_row = bytes_per_row(results, FLOAT64, problem.width) // 8
    problem.merges, problem.is_summary = results.merge, results.summary != NULL
    problem.is_gathered = terms.data.n_rows != terms.length
    problem.can_carry = is_plain and problem.n_lanes == 1
    if results.summary:
        problem.can_carry &= not call.summary.needs_positions
    problem.can_relabel, problem.is_in_order = call.start != FRESH, call.is_in_order
    problem.is_int32, problem.is_screened = kind == INT32, adds and kind == FLOAT32
    cdef bint may_decline = results.op == reducers.PROD and kind >= FLOAT16
    problem.can_be_immediate = (
        is_plain and not (results.summary or results.divide or call.has_repeats or may_decline)
        and not call.skips
        and problem.n_lanes == 1
        and cnp.PyArray_IS_C_CONTIGUOUS(call.out)
        and (
            kind == terms.work or kind == INT32 and terms.work == INT64 and (adds or results.merge)
        )
    )
    # Each addition rounds at the size of the target, so a second one could lose small terms.
    problem.takes_singles = adds and kind >= FLOAT32 and call.start == TARGET
    return problem


cdef int run_real(Call call, Groups groups) except -1:
    cdef Results results
    cdef TermsView terms
    cdef Kind work = describe_results(&results, call)
    describe_terms(&terms, call.data, work, call.rows, call.weights)
    cdef Problem problem = describe_problem(call, &terms, &results)
    cdef Strategy strategy = plan.choose(&problem, groups)

    if strategy == Strategy.IMMEDIATE:
        if problem.takes_singles:
            return run_singles(call, groups.ids(), &terms, &results)
        if run_immediate(call, groups.ids(), work, &results) != DECLINED:
            return OK
        problem.can_be_immediate = False
        strategy = plan.choose(&problem, groups)
    if call.transform is not None and strategy in (Strategy.RELABELLED, Strategy.PARTITIONED):
        evaluate_terms(call, groups, work)  # the references go by the present numbering
    cells = None  # owns the rows of `results`
    if strategy == Strategy.RELABELLED:
        cells, groups = groups.used()
        redirect(&results, cells)
        problem.size, problem.can_relabel, problem.can_be_immediate = groups.size, False, False
        results.merge = problem.merges = call.start == TARGET
        strategy = plan.choose(&problem, groups)

    cdef intp n_pieces = 1
    if strategy == Strategy.DIRECT:
        n_pieces = plan.count_pieces(&problem)
        if plan.spreads_pieces(&problem, n_pieces):
            strategy = Strategy.PARTITIONED
    cdef Call ordered = call
    places = None
    if strategy == Strategy.DIRECT:
        places = groups.ids()
    elif strategy == Strategy.PARTITIONED:
        places, ordered = in_bucket_order(call, groups, &problem, &results, &work)
    else:
        places, ordered = in_segment_order(call, groups)
        is_often_empty = cells is None and 2 * groups.size > groups.length
        if results.merge and is_often_empty and call.transform is None:
            cells, places = without_empty(places)
            redirect(&results, cells)
    if strategy != Strategy.DIRECT or cells is not None:
        describe_terms(&terms, ordered.data, work, ordered.rows, ordered.weights)
    describe_transform(
        &terms, call.transform, call.references, strategy == Strategy.DIRECT and groups.may_drop()
    )

    if call.skips and call.summary is None:
        terms.transform = REPLACE_NAN
        terms.replacement = call.reduction.empty_value(dtypes.FLOAT64)
    return run_checked(strategy, &terms, places, &results, n_pieces, call)


cdef int run_checked(
    Strategy strategy, const TermsView* terms, places, Results* results, intp n_pieces, Call call
) except -1:
    """Run a kernel, after a dry run if it could fail when part of a target has been written."""
    cdef bint adds = results.summary == NULL and results.op == reducers.SUM
    cdef bint multiplies = results.summary == NULL and results.op == reducers.PROD
    # Extremes saturate where a segment is empty, and nothing else of theirs can fail to fit.
    cdef int faults = BAD_INDEX | DECLINED | (OVERFLOW if adds or results.summary else OK)
    cdef bint may_fail = faults & OVERFLOW and BOOL < results.out.kind < INT64
    cdef bint is_wide = terms.work == FLOAT64 and (results.summary or results.out.kind == FLOAT64)
    cdef bint is_reordered = strategy == Strategy.GROUPED or n_pieces > 1
    if terms.work == FLOAT64 and multiplies:
        results.range_flags, may_fail = FE_OVERFLOW | FE_UNDERFLOW, True
    elif is_wide and not call.is_in_order and (adds or results.summary and call.start != TARGET):
        if strategy == Strategy.DIRECT:
            results.range_flags = FE_OVERFLOW
        elif is_reordered and (call.start != TARGET or terms.data.width == 1):
            results.range_flags, may_fail = FE_OVERFLOW, True
    cdef int status = OK
    if may_fail and call.start == TARGET:
        results.dry_run = True
        status = run_kernel(strategy, terms, places, results, n_pieces)
        results.dry_run, results.range_flags = False, 0
    return (status or run_kernel(strategy, terms, places, results, n_pieces)) & faults


cdef int run_kernel(
    Strategy strategy, const TermsView* terms, places, const Results* results, intp n_pieces
) except -1:
    if strategy == Strategy.DIRECT:
        return direct.reduce(terms, &(<Index?>places).view, results, n_pieces)
    if strategy == Strategy.PARTITIONED:
        return direct.reduce_buckets(terms, places, results, n_pieces)
    assert strategy == Strategy.GROUPED
    return grouped.reduce(terms, places, results)


cdef int run_immediate(Call call, Index index, Kind work, const Results* results) except -1:
    cdef TermsView terms
    cdef intp row_bytes = results.out.width * results.out.item_size
    cdef Owned owned = secured(index)
    data = own_rows(owned, call.data, row_bytes)
    describe_terms(&terms, data, work, None, None)
    return immediate.reduce(
        &terms, find_owners(owned.index, owned.shift, owned.order, row_bytes), results
    )


cdef int run_singles(
    Call call, Index index, const TermsView* terms, const Results* results
) except -1:
    """Apply the terms whose keys do not repeat immediately, and the others by their totals."""
    cdef intp row_bytes = results.out.width * results.out.item_size
    index = secured(index).index
    flags, singles = find_repeats(index, plan.spreads_owners(index.view.length, 8))
    cdef Index alone = new_index(singles, index.limits, True, None)
    cdef Owners owners = find_owners(alone, DISTINCT, None, row_bytes)
    cdef Call rest = new_call(call.reduction, call.data, None, None)
    if row_bytes <= CACHE_LINE and cnp.PyArray_NDIM(call.data) < 3:
        ids, rest.data = moving.compress(flags, [index.columns, call.data])
    else:
        ids, positions = moving.compress(flags, [index.columns, None])
        rest.rows = new_index(positions, (index.view.length,), False, None)
    if len(ids):  # first, since only this part can run out of memory
        rest.out, rest.start, rest.has_repeats = call.out, TARGET, True
        rest.run(new_groups(new_index(ids, index.limits, False, None), False))
    return immediate.reduce(terms, owners, results)


cdef evaluate_terms(Call call, Groups groups, Kind work):
    """Replace the call's terms with a table that holds their values."""
    dtype = np.dtype("f4" if work == FLOAT32 else "f8" if work == FLOAT64 else "i8")
    if call.transform is None:
        call.data = entrywise.weigh(call.data, call.weights, dtype, call.rows)
    else:
        call.data = entrywise.transform(
            call.transform, call.data, call.references, groups, dtype, call.rows, call.weights
        )
    call.rows = call.weights = call.transform = call.references = None


cdef tuple in_bucket_order(
    Call call, Groups groups, const Problem* problem, const Results* results, Kind* work
):
    """Return a partition of the ids, and a call whose terms are in the order of its entries."""
    cdef Index index = groups.ids()
    cdef intp n_buckets = plan.count_buckets(problem)
    cdef bint is_column = problem.width == 1 and results.summary == NULL
    if is_column and call.weights is not None and work[0] == FLOAT32 and results.op == reducers.SUM:
        work[0] = FLOAT64  # as the direct loop takes it
    if call.transform is not None or is_column and not problem.can_carry:
        groups.check()
        evaluate_terms(call, groups, work[0])
    elif not problem.can_carry or problem.row_bytes > 64:
        partition = indexes.split(index, None, n_buckets)
        return partition, reordered(call, partition.payload, None)
    data = call.data if cnp.PyArray_NDIM(call.data) < 3 else call.data[0]
    data = data if has_plain_items(data) else np.ascontiguousarray(data)
    partition = indexes.split(index, data, n_buckets)
    return partition, new_call(None, partition.payload, None, None)


cdef Call reordered(Call call, order, Index rows):
    """Return a call whose terms are in this order. `rows` may be in that order already."""
    if call.rows is None:
        rows = Index(order, (call.data.shape[cnp.PyArray_NDIM(call.data) == 3],))
    elif rows is None:
        rows = Index(indexes.permute(call.rows.columns, order), call.rows.limits)
    weights = call.weights
    if weights is not None:
        weights = weights.take(order, 1) if weights.ndim == 3 else moving.take_rows(weights, order)
    return new_call(None, call.data, rows, weights)


cdef tuple in_segment_order(Call call, Groups groups):
    """Return the segments' offsets, and a call whose terms are in the order of the segments."""
    cdef Index rows = call.rows
    weights = call.weights
    if rows is not None and not (groups.is_kept or groups.is_sorted()):
        # Up to eight bytes can travel with the ids, which saves fetching them at random afterwards.
        if weights is None and indexes.can_carry(rows.columns):
            offsets, numbers = indexes.group(groups.ids(), rows.columns)
            return offsets, new_call(None, call.data, Index(numbers, rows.limits), None)
        if weights is not None and weights[:1].nbytes == 4 == weights.itemsize:
            if rows.view.size <= INT32_MAX:
                pairs = layout.empty((rows.view.length, 2), dtypes.INT32)
                indexes.flatten(rows, pairs[:, 0])
                moving.copy_into(pairs.view(weights.dtype)[:, 1], weights.reshape(-1))
                offsets, packed = indexes.group(groups.ids(), pairs.view(np.int64)[:, 0])
                rows = Index(packed.view(np.int32)[::2], rows.limits)
                return offsets, new_call(None, call.data, rows, packed.view(weights.dtype)[1::2])
    offsets, order = groups.layout()
    if order is None:
        return offsets, call
    return offsets, reordered(call, order, None if rows is None else groups.permuted(rows))


cdef tuple without_empty(offsets):
    """Return the segments that have terms, and their offsets."""
    keep = np.ones(len(offsets), bool)
    np.not_equal(offsets[1:], offsets[:-1], out=keep[:-1])
    segments, offsets = moving.compress(keep, [None, offsets])
    return segments[:-1], offsets


cdef int run_complex(Call call, Groups groups) except -1:
    """Reduce complex numbers as their real and imaginary parts."""
    out, data, weights = <object>call.out, <object>call.data, <object>call.weights
    if weights is not None and weights.dtype.kind == "c":
        total = reduce(SUM, data, groups, dtypes.COMPLEX128, call.rows, weights.real)
        turned = reduce(SUM, data, groups, dtypes.COMPLEX128, call.rows, weights.imag)
        with np.errstate(all="ignore"):
            total.real -= turned.imag
            total.imag += turned.real
            if call.divisors is not None:
                divisors = call.divisors.reshape(len(total), -1, 1)
                total = total.reshape(*divisors.shape[:2], -1)
                total = np.where(divisors == 0, 0, total / divisors)
            out[...] = total.reshape(out.shape)
        return 0
    if call.reduction.state == State.PRODUCT:
        data = data.astype(np.result_type(data, 1j), copy=False)
        call.out, call.data = as_real(out), as_real(data)
        summarise_alone(call, State.COMPLEX_PRODUCT)
        if call.start == FRESH:  # the empty product is not 1 in both parts
            out[...], call.start = 1, BLANK
        call.start = TARGET
    elif data.dtype.kind == "c":
        call.out, call.data = as_real(out), as_real(data)
    else:
        if call.start == FRESH:
            out.imag = 0
        call.out = out.real
    return call.run(groups)


def reduce_into(
    out, reduction, data, Groups groups not None, Index rows=None, weights=None, *, divisors=None,
    transform=None, references=None, bint merge=False,
):
    """Make a `Call`. With `merge`, `out` is a target to combine with."""
    cdef Call call = new_call(reduction, data, rows, weights)
    call.out, call.start = out, TARGET if merge else FRESH
    call.divisors, call.transform, call.references = divisors, transform, references
    call.run(groups)


def reduce(
    reduction, data, Groups groups not None, dtype, Index rows=None, weights=None, *,
    divisors=None, transform=None, references=None,
):
    """Like `reduce_into`, for a new table of `dtype`."""
    cdef Call call = new_call(reduction, data, rows, weights)
    out = call.allocate(layout.with_rows(data, groups.size), dtype, groups)
    call.divisors, call.transform, call.references = divisors, transform, references
    call.run(groups)
    return out


def run_summary(Summary summary not None, out, data, Groups groups not None, weights):
    """Fill the tables of a summary, of which `out` is the first."""
    cdef Call call = new_call(None, data, None, weights)
    call.summary, call.out, call.start = summary, out, FRESH
    call.run(groups)


def count(Groups groups not None):
    cdef Call call
    counts = groups.known_counts()
    if counts is None:
        call = new_call(SUM, layout.repeated(ONE, groups.length), None, None)
        counts = call.allocate((groups.size,), ONE.descr, groups)
        call.run(groups)
    return counts
