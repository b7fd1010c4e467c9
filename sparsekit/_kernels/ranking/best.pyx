"""Find the best items of each segment.

A cheap bound on the k-th best leaves few candidates, and only those are sorted. Results are C
arrays, which the caller fills beforehand: what has no item is not written.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from sparsekit._kernels.access.tables cimport Table, address
from sparsekit._kernels.ranking.selection cimport FEW, Wanted, argsort, count_up, select
from sparsekit._kernels.ranking.walk cimport Needs, Run, Runs, cell_of, row_of, visit_runs
from sparsekit._kernels.runtime.common cimport OK, intp, share
from sparsekit._kernels.runtime.pool cimport parallel_for

cnp.import_array()

cdef enum:
    N_PIECES = 64  # of a run that has a crew

cdef struct Best:
    intp k
    bint is_largest, skips
    char* values
    int64_t* rows
    uint8_t* flags

cdef struct Pieces:
    const Best* job
    const Run* run
    intp n_found[N_PIECES]


cdef inline void put_best_lowest(const Best* job, const Run* run) noexcept nogil:
    """Shift and flip the ordinals, so that missing ones come first unless they are skipped."""
    cdef int64_t shift = run.n_missing and job.is_largest == job.skips
    cdef int64_t flip = -<int64_t>job.is_largest
    cdef int64_t* ordinals = run.ordinals
    cdef intp i
    for i in range(run.n if shift or flip else 0):
        ordinals[i] = (ordinals[i] + shift) ^ flip


cdef int64_t bound_lowest(const Run* run, intp k, intp n_stripes) noexcept nogil:
    """Return a value that the `k` lowest do not exceed: the k-th of the minima of some stripes."""
    cdef int64_t* minima = run.spare
    cdef const int64_t* row = run.ordinals
    cdef intp i, _, place = k - 1
    memcpy(minima, row, n_stripes * sizeof(int64_t))
    for _ in range(1, run.n // n_stripes):
        row += n_stripes
        for i in range(n_stripes):
            minima[i] = min(minima[i], row[i])
    return select(minima, n_stripes, Wanted(&place, 1), NULL)[place]


cdef inline intp find_candidates(const Best* job, const Run* run) noexcept nogil:
    """Put rising positions in `spare`, which include the best ones, and return their number."""
    cdef intp i, n_items, n = 0, n_at_bound = 0, n_stripes = max(<intp>FEW // 2, 2 * job.k)
    cdef const int64_t* ordinals = run.ordinals
    cdef int64_t* items = run.spare
    put_best_lowest(job, run)
    if run.n <= 2 * n_stripes:
        count_up(items, run.n)
        return run.n
    cdef int64_t bound = bound_lowest(run, job.k, n_stripes)
    for i in range(run.n):
        items[n] = i
        n += ordinals[i] <= bound
    if n > 2 * n_stripes:  # ties at the bound, of which only the first k can matter
        n, n_items = 0, n
        for i in range(n_items):
            items[n] = items[i]
            n_at_bound += ordinals[items[n]] == bound
            n += ordinals[items[n]] < bound or n_at_bound <= job.k
    return n


cdef int candidates_task(void* context, intp number, intp worker) noexcept nogil:
    cdef Pieces* pieces = <Pieces*>context
    cdef Run piece = pieces.run[0]
    cdef intp start = share(piece.n, number, N_PIECES)
    piece.n = share(piece.n, number + 1, N_PIECES) - start
    piece.ordinals, piece.spare = piece.ordinals + start, piece.spare + start
    pieces.n_found[number] = find_candidates(pieces.job, &piece)
    return OK


cdef intp find_candidates_together(const Best* job, const Run* run) noexcept nogil:
    cdef Pieces pieces
    cdef intp i, number, start, n = 0
    pieces.job, pieces.run = job, run
    parallel_for(candidates_task, &pieces, N_PIECES, run.crew.n_workers)
    for number in range(N_PIECES):
        start = share(run.n, number, N_PIECES)
        for i in range(pieces.n_found[number]):
            run.spare[n + i] = start + run.spare[start + i]
        n += pieces.n_found[number]
    return n


cdef inline intp find_best(const Best* job, const Run* run) noexcept nogil:
    """Put the positions of the best items in `spare`, in order, and return their number."""
    cdef intp n = find_candidates_together(job, run) if run.crew else find_candidates(job, run)
    argsort(run.ordinals, run.spare, n, run.crew)
    return min(job.k, run.n - run.n_missing * job.skips)


cdef void write_best(const void* state, const Run* run) noexcept nogil:
    cdef const Best* job = <Best*>state
    cdef const Table* table = &run.source.values.table
    cdef intp i, row, cell = cell_of(run, run.segment * job.k, run.source.n_segments * job.k)
    for i in range(find_best(job, run)):
        row = job.rows[cell] = row_of(run.source, run.start + run.spare[i])
        memcpy(job.values + cell * table.item_size, address(table, run.lane, row), table.item_size)
        cell += table.width


cdef void flag_best(const void* state, const Run* run) noexcept nogil:
    cdef const Best* job = <Best*>state
    cdef intp i
    if run.n <= job.k:
        count_up(run.spare, run.n)
    for i in range(run.n if run.n <= job.k else find_best(job, run)):
        job.flags[row_of(run.source, run.start + run.spare[i])] = True


def take(
    Runs runs not None, intp k, bint largest, bint skipna, cnp.ndarray values not None,
    cnp.ndarray rows not None,
):
    """Write each segment's `k` best items, in the table's own dtype, and their int64 rows."""
    cdef Best job = Best(
        k, largest, skipna, cnp.PyArray_BYTES(values), <int64_t*>cnp.PyArray_DATA(rows), NULL
    )
    if k:
        visit_runs(runs, write_best, &job, Needs(0, True))


def mark(Runs runs not None, intp k, bint largest, cnp.ndarray flags not None):
    """Set the flags of each segment's `k` best items, in a table of one column."""
    cdef Best job = Best(min(k, len(flags)), largest, False, NULL, NULL, <uint8_t*>flags.data)
    if k:
        visit_runs(runs, flag_best, &job, Needs(0, True))
