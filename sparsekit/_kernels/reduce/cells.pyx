"""The loops of summaries, which keep several states for each cell.

A block of terms is read once. Each state then has a loop of its own over that block, within the L1
cache, so that code is compiled per state and not per combination.
"""

from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.access.index cimport load_keys
from sparsekit._kernels.access.tables cimport Rows, view_or_load
from sparsekit._kernels.access.terms cimport stage_weights
from sparsekit._kernels.reduce.runs cimport bound_run, find_value, sum_run
from sparsekit._kernels.reduce.states cimport (
    Bounds,
    ComplexProduct,
    Count,
    First,
    Greatest,
    Last,
    Least,
    Moments,
    Powers,
    Product,
    Term,
    Total,
    Truths,
    WeightedTotal,
    choose,
    count_slots,
    is_missing,
    merge,
    merge_zeros,
    recentre,
    slot_of,
    start_cell,
    state_t,
    step,
    value_t,
)
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    FLOAT64,
    INT64,
    MAX_PREFETCHED,
    OK,
    prefetch_bytes,
    sk_prefetch,
    sk_unlikely,
)
from sparsekit._kernels.runtime.streams cimport CHUNK, ITEMS_AHEAD, Streams, prefetch_chunk

cdef enum:
    MIN_RUN = 6  # terms that pay for joining several chains
    ROWS_AHEAD = 6

cdef enum Action:
    MEASURE, START, MERGE, ADD_ZEROS, ADD_BY_ID, ADD_BY_OFFSET

cdef struct Pass:
    const Cells* cells
    Slot* rows
    intp n, width  # terms, or rows for the actions that have no terms
    const Slot* others  # rows to merge, or a number of zeros for each row
    const intp* ids  # or offsets, for `n` rows
    const void* values
    const double* weights
    bint weighs_columns
    const intp* positions  # NULL: from `first` on
    intp first
    bint prefetches
    const Streams* streams


cdef inline Term term_at(state_t* state, const Pass* work, intp i) noexcept nogil:
    return Term(
        -1, work.cells.has_nat, work.positions[i] if work.positions else work.first + i,
        work.weights[i] if state_t is WeightedTotal else 1, False, False,
    )


cdef inline void add_item(
    state_t* state, Slot* cell, const value_t* value, Term term
) noexcept nogil:
    if sk_unlikely(step(state, cell, 1, value, term) != 0):
        recentre(cell, 1, value)


cdef inline void add_tile(
    state_t* state, Slot* tile, const value_t* values, intp n, const double* weights,
    Mask skips, Term term,
) noexcept nogil:
    """Give each of `n` interleaved cells one term."""
    cdef value_t held[TILE + 1]  # read first, or the compiler must assume an overlap
    cdef double held_weights[TILE]
    cdef intp c
    cdef Mask is_due = 0
    for c in range(n):
        held[c] = values[c]
        held_weights[c] = weights[c] if state_t is WeightedTotal and weights else term.weight
    for c in range(n):
        term.is_present = ~(is_missing(held[c], term.has_nat) & skips)
        term.weight, term.is_imaginary = held_weights[c], c & 1
        is_due |= step(state, tile + c, TILE, &held[c], term)
    for c in range(n if sk_unlikely(is_due != 0) else 0):
        recentre(tile + c, TILE, values)


cdef inline void add_column(
    state_t* state, Slot* rows, const value_t* values, Pass work, Mask has_nat, bint is_far
) noexcept nogil:
    """Missing terms have been sent to a spare row, so none needs a mask here."""
    cdef intp i, stop, first = 0, n_slots = work.cells.n_slots
    cdef Term term
    while first < work.n:
        stop = min(work.n, first + CHUNK)
        if work.streams:
            prefetch_chunk(work.streams, work.first + first + ITEMS_AHEAD)
        for i in range(first, stop):
            if is_far:
                sk_prefetch(<uintptr_t>rows + work.ids[i + IDS_AHEAD] * n_slots * sizeof(Slot))
            term = term_at(state, &work, i)
            term.has_nat, term.is_cached = has_nat, not is_far
            add_item(state, rows + work.ids[i] * n_slots, values + i, term)
        first = stop


cdef inline void add_rows(
    state_t* state, Slot* rows, const value_t* values, Pass work
) noexcept nogil:
    cdef intp i, c, width = work.width, n_slots = work.cells.n_slots
    cdef intp row_slots = slots_per_row(work.cells, width)
    cdef Mask skips = work.cells.skips
    cdef const double* weights = work.weights if work.weighs_columns else NULL
    cdef Slot* row
    cdef Term term
    for i in range(work.n):
        if work.prefetches and i + ROWS_AHEAD < work.n:
            prefetch_bytes(
                rows + work.ids[i + ROWS_AHEAD] * row_slots, 0,
                min(row_slots * 8, <intp>MAX_PREFETCHED),
            )
        row, term, c = rows + work.ids[i] * row_slots, term_at(state, &work, i), 0
        while c + TILE <= width:
            add_tile(
                state, row + c * n_slots, values + c, TILE, weights + c if weights else weights,
                skips, term,
            )
            c += TILE
        if c < width:
            add_tile(
                state, row + c * n_slots, values + c, width - c,
                weights + c if weights else weights, skips, term,
            )
        values += width
        if weights:
            weights += width


cdef inline void add_runs(
    state_t* state, Slot* rows, const value_t* values, Pass work
) noexcept nogil:
    """Add each run to its cell: at once if the state knows how, or else term by term."""
    cdef Slot whole[4]
    cdef value_t extreme
    cdef intp r, at, i = 0, stop
    cdef Mask skips = work.cells.skips, has_nat = 0 if value_t is double else work.cells.has_nat
    cdef Term term
    for r in range(work.n):
        stop = work.ids[r + 1] - work.first
        if stop - i >= MIN_RUN:
            term = term_at(state, &work, i)
            if state_t is Bounds:
                if bound_run(values + i, stop - i, skips, has_nat, whole):
                    merge(state, rows, 1, &whole[0], 1, values, term)
                    i = stop
            elif state_t is Least or state_t is Greatest:
                if bound_run(values + i, stop - i, skips, has_nat, whole):
                    extreme = (<value_t*>whole)[1 if state_t is Least else 2]
                    at = i + find_value(values + i, stop - i, extreme)
                    if whole[0]:
                        add_item(state, rows, values + at, term_at(state, &work, at))
                    i = stop
            elif state_t is Moments or state_t is Count or state_t is Total and value_t is double:
                sum_run(state, values + i, stop - i, skips, has_nat, whole)
                merge(state, rows, 1, &whole[0], 1, values, term)
                i = stop
        while i < stop:
            term = term_at(state, &work, i)
            term.is_present = ~(is_missing(values[i], has_nat) & skips)
            add_item(state, rows, values + i, term)
            i += 1
        rows += work.cells.n_slots


cdef inline void visit_cells(
    state_t* state, Action action, intp offset, const value_t* like, Pass work, intp width
) noexcept nogil:
    cdef intp r, c, at, gap = gap_for(width), row_slots = slots_per_row(work.cells, width)
    cdef Term term = Term(-1, work.cells.has_nat, 0, 1, False, False)
    for r in range(work.n):
        for c in range(width):
            at = r * row_slots + place_of(work.cells, c) + offset * gap
            term.is_imaginary = c & 1
            if action == MERGE:
                merge(state, work.rows + at, gap, work.others + at, gap, like, term)
            elif state_t is ComplexProduct and action == ADD_ZEROS:
                work.rows[at] += work.others[r]
                (<double*>work.rows)[at + gap] *= work.others[r] == 0
            elif action == ADD_ZEROS:
                merge_zeros(state, work.rows + at, gap, work.others[r], like, term)
            elif not (state_t is ComplexProduct and term.is_imaginary):
                start_cell(state, work.rows + at, gap, like)


cdef intp act(
    state_t* state, Action action, intp offset, const value_t* values, Pass work
) noexcept nogil:
    cdef Mask has_nat = 0 if value_t is double else work.cells.has_nat
    if action == ADD_BY_ID and work.width > 1:
        add_rows(state, work.rows + offset * TILE, values, work)
    elif action == ADD_BY_ID or action == ADD_BY_OFFSET:
        if state_t is not ComplexProduct:  # which has two columns
            if action == ADD_BY_OFFSET:
                add_runs(state, work.rows + offset, values, work)
            elif work.prefetches:
                add_column(state, work.rows + offset, values, work, has_nat, True)
            else:
                add_column(state, work.rows + offset, values, work, has_nat, False)
    elif action == MERGE and work.width == 1:
        visit_cells(state, MERGE, offset, values, work, 1)
    elif action != MEASURE:
        visit_cells(state, action, offset, values, work, work.width)
    return count_slots(state, values)


cdef intp act_on_values(
    State state, Action action, intp offset, const value_t* values, Pass work
) noexcept nogil:
    if state == State.COUNT:
        return act(<Count*>NULL, action, offset, values, work)
    if state == State.TRUTHS:
        return act(<Truths*>NULL, action, offset, values, work)
    if state == State.TOTAL:
        return act(<Total*>NULL, action, offset, values, work)
    if state == State.PRODUCT:
        return act(<Product*>NULL, action, offset, values, work)
    if state == State.MOMENTS:
        return act(<Moments*>NULL, action, offset, values, work)
    if state == State.POWERS:
        return act(<Powers*>NULL, action, offset, values, work)
    if state == State.BOUNDS:
        return act(<Bounds*>NULL, action, offset, values, work)
    if state == State.LEAST:
        return act(<Least*>NULL, action, offset, values, work)
    if state == State.GREATEST:
        return act(<Greatest*>NULL, action, offset, values, work)
    if state == State.FIRST:
        return act(<First*>NULL, action, offset, values, work)
    if state == State.LAST:
        return act(<Last*>NULL, action, offset, values, work)
    if value_t is double:
        if state == State.WEIGHTED_TOTAL:
            return act(<WeightedTotal*>NULL, action, offset, values, work)
        if state == State.COMPLEX_PRODUCT:
            return act(<ComplexProduct*>NULL, action, offset, values, work)
    return 0


cdef intp act_on(State state, Action action, intp offset, Pass work) noexcept nogil:
    """Return the state's number of slots, or 0 if it does not exist for the work type."""
    if work.cells.work == FLOAT64:
        return act_on_values(state, action, offset, <const double*>work.values, work)
    if work.cells.work == INT64:
        return act_on_values(state, action, offset, <const int64_t*>work.values, work)
    return act_on_values(state, action, offset, <const uint64_t*>work.values, work)


cdef void act_on_all(Action action, Pass work) noexcept nogil:
    cdef intp s
    for s in range(work.cells.n_states):
        act_on(work.cells.states[s], action, work.cells.offsets[s], work)
        work.streams = NULL


cdef inline Pass pass_over(const Cells* cells, Slot* rows, intp n, intp width) noexcept nogil:
    return Pass(cells, rows, n, width, NULL, NULL, NULL, NULL, False, NULL, 0, False, NULL)


cdef intp add_state(Cells* cells, State state) noexcept nogil:
    """Give the cells a state, unless they have it. Return its first slot, or -1 if it is unfit."""
    cdef intp s, n_slots = act_on(state, MEASURE, 0, pass_over(cells, NULL, 0, 0))
    for s in range(cells.n_states):
        if cells.states[s] == state:
            return cells.offsets[s]
    if not n_slots:
        return -1
    cells.states[cells.n_states], cells.offsets[cells.n_states] = state, cells.n_slots
    cells.n_states += 1
    cells.n_slots += n_slots
    return cells.n_slots - n_slots


cdef void start_rows(const Cells* cells, Slot* rows, intp n, intp width) noexcept nogil:
    cdef intp done = slots_per_row(cells, width), total = n * done, more
    if n:
        memset(rows, 0, done * sizeof(Slot))
        act_on_all(START, pass_over(cells, rows, 1, width))
    more = done
    while done < total:  # copies double in size, up to what the L1 cache holds
        more = min(done if done <= 2048 else more, total - done)
        memcpy(rows + done, rows, more * sizeof(Slot))
        done += more


cdef void merge_rows(
    const Cells* cells, Slot* rows, const Slot* others, intp n, intp width
) noexcept nogil:
    cdef Pass work = pass_over(cells, rows, n, width)
    work.others = others
    act_on_all(MERGE, work)


cdef void add_zeros(
    const Cells* cells, Slot* rows, const int64_t* n_zeros, intp n, intp width
) noexcept nogil:
    cdef Pass work = pass_over(cells, rows, n, width)
    work.others = n_zeros
    act_on_all(ADD_ZEROS, work)


cdef void add_values(
    const Cells* cells, Slot* rows, intp* ids, const void* values, intp n, intp width
) noexcept nogil:
    """Add `n` rows of values that are all present, and whose positions do not matter."""
    cdef Pass work = pass_over(cells, rows, n, width)
    work.ids, work.values = ids, values
    act_on_all(ADD_BY_ID, work)


cdef int stage_terms(
    Pass* work, const TermsView* terms, Lane lane, intp start, intp n, Stage* stage
) noexcept nogil:
    cdef Rows rows = Rows(start, NULL, n)
    if terms.rows:
        if load_keys(terms.rows, start, n, 0, stage.numbers):
            return BAD_INDEX
        work.positions = rows.numbers = stage.numbers
    work.first, work.values = start, view_or_load(&terms.data, lane, rows, terms.work, stage.values)
    if terms.head_width:
        work.weights = <const double*>stage_weights(terms, lane, start, n, stage)
        work.weighs_columns = terms.head_width == 1
    return OK


cdef inline const void* divert_missing(
    const value_t* values, intp n, Mask has_nat, intp* ids, intp spare_row, Slot* cleaned
) noexcept nogil:
    """Send missing terms to the spare row, as zeros, on which no step takes a rare branch."""
    cdef intp i
    cdef Mask is_absent
    for i in range(n):
        is_absent = is_missing(values[i], has_nat)
        ids[i], cleaned[i] = choose(is_absent, spare_row, ids[i]), slot_of(values[i]) & ~is_absent
    return cleaned


cdef int add_by_id(
    const Cells* cells, Slot* rows, intp* ids, intp spare_row, bint prefetches,
    const TermsView* terms, Lane lane, intp start, intp n, Stage* stage,
) noexcept nogil:
    """Add a block of terms to the rows that `ids` name. IDS_AHEAD more ids serve to prefetch."""
    cdef Pass work = pass_over(cells, rows, n, lane.width)
    cdef Slot* cleaned = <Slot*>stage.pointers
    if stage_terms(&work, terms, lane, start, n, stage):
        return BAD_INDEX
    if cells.skips and lane.width == 1 and cells.work == FLOAT64:
        work.values = divert_missing(<double*>work.values, n, 0, ids, spare_row, cleaned)
    elif cells.skips and lane.width == 1 and cells.has_nat:
        work.values = divert_missing(<int64_t*>work.values, n, -1, ids, spare_row, cleaned)
    work.ids, work.prefetches, work.streams = ids, prefetches, &stage.streams
    act_on_all(ADD_BY_ID, work)
    return OK


cdef int add_by_offset(
    const Cells* cells, Slot* rows, const intp* offsets, intp n_rows, const TermsView* terms,
    Lane lane, Stage* stage,
) noexcept nogil:
    """Add to each row the terms from its offset to the next. Together they are one block."""
    cdef intp* ids = <intp*>stage.pointers
    cdef intp r, i, start = offsets[0], n = offsets[n_rows] - start
    cdef Pass work = pass_over(cells, rows, n_rows, 1)
    if lane.width > 1:
        for r in range(n_rows):
            for i in range(offsets[r] - start, offsets[r + 1] - start):
                ids[i] = r
        return add_by_id(cells, rows, ids, 0, False, terms, lane, start, n, stage)
    if stage_terms(&work, terms, lane, start, n, stage):
        return BAD_INDEX
    work.ids = offsets
    act_on_all(ADD_BY_OFFSET, work)
    return OK
