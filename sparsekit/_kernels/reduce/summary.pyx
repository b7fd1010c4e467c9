"""Several results from one pass: which states they need, and how they are read from those."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t, uint64_t

from sparsekit._kernels.access.index cimport Index, load_keys
from sparsekit._kernels.access.tables cimport (
    check_fit,
    count_lanes,
    describe,
    kind_of,
    lane_at,
    load,
    rows_after,
    store,
)
from sparsekit._kernels.reduce.cells cimport (
    State,
    add_state,
    add_values,
    add_zeros,
    gap_for,
    merge_rows,
    place_of,
    slots_per_row,
    start_rows,
)
from sparsekit._kernels.reduce.states cimport (
    Mask,
    deviation_of,
    is_missing,
    logsumexp_of,
    product_of,
    real,
    slot_of,
    sum_of,
    value_t,
    variance_of,
    whole_mean_of,
)
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BOOL,
    FLOAT16,
    FLOAT64,
    INT64,
    MAX_WIDTH,
    OK,
    OVERFLOW,
    UINT64,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, slot

cnp.import_array()


@cython.final
@cython.no_gc
cdef class Summary:
    """The states that each cell keeps of terms of the dtype `work`, and the tables to fill.

    `skips` leaves out missing terms: NaN, and with `has_nat` the lowest int64. `zeros` has for each
    segment a number of zeros that count as terms too.
    """

    def __cinit__(
        self, cnp.dtype work not None, bint skips=False, bint has_nat=False, double ddof=0,
        cnp.ndarray zeros=None,
    ):
        self.view.cells.work, self.view.ddof = kind_of(work), ddof
        self.view.cells.skips, self.view.cells.has_nat = -<int64_t>skips, -<int64_t>has_nat
        self.owners = [zeros]
        assert self.view.cells.work in (FLOAT64, INT64, UINT64)
        if zeros is not None:
            describe(zeros, &self.view.zeros)

    @property
    def n_slots(self):
        return self.view.cells.n_slots

    def keep(self, State state):
        """Have each cell keep `state`, and return the first of its slots."""
        cdef intp offset = add_state(&self.view.cells, state)
        assert offset >= 0
        return offset

    def fill(self, cnp.ndarray out not None, intp offset, Readout readout, cnp.ndarray empty=None):
        """Have `out` receive a readout of the state at `offset`, or else `empty[0]`."""
        cdef Output* output = &self.view.outputs[self.view.n_outputs]
        cdef Table given
        assert self.view.n_outputs < MAX_SLOTS and cnp.PyArray_ISBEHAVED(out)
        describe(out, &output.table)
        output.readout, output.offset = readout, offset
        output.kind = FLOAT64 if output.table.kind >= FLOAT16 else INT64
        if output.kind == INT64 and readout in (
            Readout.SUM, Readout.PRODUCT, Readout.MINIMUM, Readout.MAXIMUM
        ):
            output.kind = self.view.cells.work
        if empty is not None:
            describe(empty, &given)
            load(&given, Lane(0, 0, 1), Rows(0, NULL, 1), output.kind, &output.empty)
        self.needs_positions |= readout in (Readout.POSITION, Readout.SLOT)
        self.view.n_outputs += 1
        self.owners.append(out)

    def combine(self, const int64_t[:, :, ::1] slots, Index index not None):
        """Merge rows of states that SLOT gave, by the keys of `index`, and return a status.

        `slots` has the shape (n_slots, rows, columns).
        """
        cdef const Cells* cells = &self.view.cells
        cdef const Table* out = &self.view.outputs[0].table
        cdef intp number, i, k, c, key, row_slots, size = index.view.size
        cdef int status = OK
        cdef Lane lane
        cdef Slots scratch
        assert slots.shape[0] == cells.n_slots and slots.shape[1] == index.view.length
        assert slots.shape[2] == out.width and out.n_rows == size and out.n_planes == 1
        assert not index.view.drop
        row_slots = slots_per_row(cells, min(out.width, <intp>MAX_WIDTH))
        _scratch = allocate_slots(&scratch, 1, (size + 1) * row_slots * sizeof(Slot))
        cdef Slot* incoming = <Slot*>slot(&scratch, 0)
        cdef Slot* rows = incoming + row_slots
        with nogil:
            for number in range(count_lanes(out)):
                lane = lane_at(out, number)
                row_slots = slots_per_row(cells, lane.width)
                start_rows(cells, rows, size, lane.width)
                for i in range(slots.shape[1]):
                    status |= load_keys(&index.view, i, 1, 0, &key)
                    if status & BAD_INDEX:
                        break
                    for k in range(cells.n_slots):
                        for c in range(lane.width):
                            incoming[place_of(cells, c) + k * gap_for(lane.width)] = slots[
                                k, i, lane.column + c
                            ]
                    merge_rows(cells, rows + key * row_slots, incoming, 1, lane.width)
                status |= write_summary(&self.view, lane, Rows(0, NULL, size), rows, False, False)
        return status


cdef inline int read_cell(
    const Output* output, const Slot* cell, intp gap, double ddof, Mask has_nat,
    const value_t* like, Slot* out,
) noexcept nogil:
    cdef Readout readout = output.readout
    cdef bint is_narrow = output.table.item_size < 8 and output.table.kind != BOOL
    cdef bint is_empty = cell[0] == 0
    cdef int status = OK
    cdef Slot result = 0
    if readout == Readout.SLOT or readout == Readout.COUNT:
        result, is_empty = cell[0], False
    elif readout == Readout.POSITION:
        result = cell[0] - 1
    elif readout == Readout.ANY:
        result = cell[gap] > 0
    elif readout == Readout.ALL:
        result = cell[gap] == cell[0]
    elif readout == Readout.MINIMUM:
        result = cell[gap]
    elif readout == Readout.MAXIMUM:
        result = cell[gap if is_missing((<value_t*>cell)[gap], has_nat) else 2 * gap]
    elif readout == Readout.SUM:
        result = cell[gap]
        if value_t is not double and is_narrow and fabs(sum_of(cell, gap, like)) > 2.0**62:
            status = OVERFLOW
    elif readout == Readout.PRODUCT and value_t is double:
        result = slot_of(product_of(cell, gap))
    elif readout == Readout.PRODUCT:
        result = cell[gap]
        if is_narrow and fabs(real(cell)[2 * gap]) > 2.0**62:
            status = OVERFLOW
    elif readout == Readout.MEAN and output.kind != FLOAT64:
        result = whole_mean_of(cell, gap)
    elif readout == Readout.MEAN:
        result = slot_of(sum_of(cell, gap, like) / cell[0])
    elif readout == Readout.SQRT_N:
        result = slot_of(sum_of(cell, gap, like) / sqrt(<double>cell[0]))
    elif readout == Readout.WEIGHTED_MEAN:
        result, is_empty = slot_of(real(cell)[gap] / real(cell)[2 * gap]), real(cell)[2 * gap] == 0
    elif readout == Readout.VARIANCE:
        result = slot_of(variance_of(cell, gap, ddof))
    elif readout == Readout.DEVIATION:
        result = slot_of(deviation_of(cell, gap, ddof))
    elif readout == Readout.LOGSUMEXP:
        result = slot_of(logsumexp_of(cell, gap))
    out[0] = output.empty if is_empty else result
    return status


cdef int read_rows(
    const SummaryView* summary, Output output, const Slot* states, intp n, intp width,
    const value_t* like, Slot* out,
) noexcept nogil:
    cdef const Cells* cells = &summary.cells
    cdef intp r, c, gap = gap_for(width), row_slots = slots_per_row(cells, width)
    cdef double ddof = summary.ddof
    cdef Mask has_nat = cells.has_nat
    cdef int status = OK
    states += output.offset * gap
    for r in range(n):
        for c in range(width):
            cell = states + r * row_slots + place_of(cells, c)
            status |= read_cell(&output, cell, gap, ddof, has_nat, like, out + r * width + c)
    return status


cdef intp keep_touched(
    const Cells* cells, Slot* states, Rows rows, intp width, intp* numbers
) noexcept nogil:
    """Move up the rows that got a term, note their numbers, and return how many there are."""
    cdef intp r, k, n_kept = 0, row_slots = slots_per_row(cells, width)
    for r in range(rows.n):
        numbers[n_kept] = rows.numbers[r] if rows.numbers else rows.first + r
        for k in range(row_slots):
            states[n_kept * row_slots + k] = states[r * row_slots + k]
        n_kept += states[n_kept * row_slots] != 0
    return n_kept


cdef int write_batch(
    const SummaryView* summary, Lane lane, Rows rows, Slot* states, bint merge, bint dry_run
) noexcept nogil:
    cdef const Cells* cells = &summary.cells
    cdef const Output* output = &summary.outputs[0]
    cdef Slot values[MAX_WIDTH]
    cdef intp numbers[MAX_WIDTH]
    cdef intp ids[MAX_WIDTH]
    cdef intp o, r, n = rows.n, width = lane.width
    cdef int status = OK
    if summary.zeros.data:
        load(&summary.zeros, Lane(0, 0, 1), rows, INT64, values)
        add_zeros(cells, states, values, n, width)
    if merge:
        n = keep_touched(cells, states, rows, width, numbers)
        rows = Rows(0, &numbers[0], n)
        for r in range(n):
            ids[r] = r
        load(&output.table, lane, rows, cells.work, values)
        add_values(cells, states, ids, values, n, width)
    for o in range(summary.n_outputs):
        output = &summary.outputs[o]
        if cells.work == FLOAT64:
            status |= read_rows(summary, output[0], states, n, width, <double*>NULL, values)
        else:
            status |= read_rows(summary, output[0], states, n, width, <uint64_t*>NULL, values)
        if dry_run:
            status |= check_fit(&output.table, output.kind, values, n * width)
        else:
            status |= store(&output.table, lane, rows, output.kind, values)
    return status


cdef int write_summary(
    const SummaryView* summary, Lane lane, Rows rows, Slot* states, bint merge, bint dry_run
) noexcept nogil:
    """Finish and write the states of `rows`. With `merge`, the table's item is one more term."""
    cdef intp left = rows.n, batch = MAX_WIDTH // lane.width
    cdef int status = OK
    while left:
        rows.n = min(batch, left)
        status |= write_batch(summary, lane, rows, states, merge, dry_run)
        left -= rows.n
        rows = rows_after(rows)
        states += rows.n * slots_per_row(&summary.cells, lane.width)
    return status
