"""Move items without looking at them: from a table, to a table, or all of them."""

cimport numpy as cnp
from libc.string cimport memcpy, memset

from sparsekit._kernels.access.claims cimport (
    DISTINCT,
    KEYS_AHEAD,
    UNSORTED,
    Claim,
    Owners,
    advance,
    claim_rows,
    claim_stretch,
    find_owners,
)
from sparsekit._kernels.access.index cimport Index, IndexView, follow_keys
from sparsekit._kernels.access.items cimport (
    Items,
    copy_items,
    copy_prefetching,
    items_from,
    items_of,
)
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    CACHED_BYTES,
    GRAIN,
    L1_BYTES,
    OK,
    ceil_div,
    intp,
    rows_ahead,
    stay_close,
)
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.streams cimport CHUNK, ITEMS_AHEAD, Streams, follow, prefetch_chunk

cnp.import_array()

cdef enum:
    COPY_BYTES = 8 * GRAIN

cdef struct Indexed:
    const IndexView* keys
    Items table
    Items entries
    intp n_tasks
    intp ahead  # items; 0 if the table is cached
    Owners owners
    Streams streams


cdef void copy_some(
    Items out, const intp* to, Items source, const intp* at, intp n, intp ahead
) noexcept nogil:
    if ahead:
        copy_prefetching(out, to, source, at, n, ahead)
    else:
        copy_items(out, to, source, at, n)


cdef void copy_block(const Indexed* job, const Claim* claim, bint puts) noexcept nogil:
    """Copy the block's entries to their rows of the table, or the other way."""
    cdef Items entries
    cdef const intp* positions = NULL
    cdef intp n, start = 0, step = CHUNK if job.keys.size * job.table.size > L1_BYTES else claim.n
    cdef intp chunk, span, ahead = job.ahead
    if job.table.size <= 32 and stay_close(claim.rows[0], claim.rows[claim.n - 1], claim.n):
        ahead = 0
    while start < claim.n:
        n = min(step, claim.n - start)
        if claim.filters:
            entries = job.entries
            positions = claim.positions + start
            span = 0 if claim.order else min(positions[n - 1] - positions[0], 4 * CHUNK)
            for chunk in range(ceil_div(span, CHUNK)):
                prefetch_chunk(&job.streams, positions[0] + chunk * CHUNK + 2 * ITEMS_AHEAD)
        else:
            entries = items_from(job.entries, claim.first + start)
            prefetch_chunk(&job.streams, claim.first + start + ITEMS_AHEAD)
        if puts:
            copy_some(job.table, claim.rows + start, entries, positions, n, ahead)
        else:
            copy_some(entries, positions, job.table, claim.rows + start, n, ahead)
        start += n


cdef int take_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Indexed* job = <Indexed*>context
    cdef Claim claim
    cdef intp dropped[BLOCK + 1]
    cdef intp i, n_dropped
    claim_stretch(&claim, job.keys, task, job.n_tasks)
    while advance(&claim, BLOCK) == OK:
        if claim.n == 0:
            return OK
        n_dropped = 0
        for i in range(claim.n if job.keys.drop else 0):
            dropped[n_dropped] = claim.first + i
            n_dropped += claim.rows[i] < 0
            claim.rows[i] = max(claim.rows[i], 0)
        if job.keys.size:
            copy_block(job, &claim, False)
        for i in range(n_dropped):
            memset(job.entries.data + dropped[i] * job.entries.size, 0, job.entries.size)
    return BAD_INDEX


cdef Indexed start_job(cnp.ndarray table, Index index, cnp.ndarray entries) except *:
    cdef Indexed job
    job.keys, job.table, job.entries = &index.view, items_of(table), items_of(entries)
    job.streams.n = 0
    follow_keys(&job.streams, job.keys)
    follow(&job.streams, job.entries.data, job.entries.stride)
    assert cnp.PyArray_DIM(table, 0) == job.keys.size
    assert job.table.size == job.entries.size
    job.n_tasks = min(job.keys.length, 1 + job.keys.length * (job.table.size + 16) // (8 * GRAIN))
    job.ahead = rows_ahead(job.table.size, KEYS_AHEAD)
    # The CPU overlaps accesses to small items by itself, as long as they are in the L3 cache.
    if job.keys.size * job.table.size <= (1 if job.table.size > 32 else 4) * CACHED_BYTES:
        job.ahead = 0
    return job


cpdef int take(cnp.ndarray table, Index index, cnp.ndarray out) except -1:
    """Do `out[:] = table[index]`, with zero bytes for dropped keys, and return a status."""
    cdef Indexed job = start_job(table, index, out)
    assert cnp.PyArray_IS_C_CONTIGUOUS(out) and cnp.PyArray_DIM(out, 0) == job.keys.length
    return run(take_task, &job, job.n_tasks)


cdef int put_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Indexed* job = <Indexed*>context
    cdef Claim claim
    claim_rows(&claim, &job.owners, task)
    while advance(&claim, BLOCK) == OK:
        if claim.n == 0:
            return OK
        copy_block(job, &claim, True)
    return BAD_INDEX


cpdef int put(
    cnp.ndarray table, Index index, cnp.ndarray entries, bint is_distinct=False
) except -1:
    """Do `table[index] = entries` and return a status. The last of equal keys wins.

    A bad key leaves the table part written.
    """
    return put_in_order(table, index, entries, DISTINCT if is_distinct else UNSORTED, None)


cdef int put_in_order(
    cnp.ndarray table, Index index, cnp.ndarray entries, int shift, Index order
) except -1:
    """Like `put`, with what `Owners` may know of the keys."""
    cdef Indexed job = start_job(table, index, entries)
    cdef intp n_entries = job.keys.length if order is None else order.view.size
    assert cnp.PyArray_ISWRITEABLE(table) and cnp.PyArray_DIM(entries, 0) == n_entries
    job.owners = find_owners(index, shift, order, job.table.size)
    return run(put_task, &job, job.owners.n)


cdef struct Copy:
    Items source, out
    intp n, step


cdef int copy_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Copy* job = <Copy*>context
    cdef Items source = items_from(job.source, task * job.step)
    cdef Items out = items_from(job.out, task * job.step)
    cdef intp i, n = min(job.step, job.n - task * job.step)
    if source.stride == out.stride == out.size:
        memcpy(out.data, source.data, n * out.size)
    elif out.size == 4:
        for i in range(n):
            memcpy(out.data + i * out.stride, source.data + i * source.stride, 4)
    else:
        for i in range(n):
            memcpy(out.data + i * out.stride, source.data + i * source.stride, out.size)
    return OK


def copy(cnp.ndarray source not None, cnp.ndarray out not None):
    """Copy between 1-D arrays of one dtype."""
    cdef Copy job = Copy(items_of(source), items_of(out), len(out), 0)
    assert len(source) == job.n and job.source.size == job.out.size > 0
    job.step = ceil_div(COPY_BYTES, job.out.size)
    run(copy_task, &job, ceil_div(job.n, job.step))


cdef int clear_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Items* whole = <Items*>context
    cdef intp start = task * COPY_BYTES
    memset(whole.data + start, 0, min(<intp>COPY_BYTES, whole.size - start))
    return OK


cpdef clear(cnp.ndarray out):
    """Fill a C array of numbers with zeros."""
    cdef Items whole = Items(cnp.PyArray_BYTES(out), 0, cnp.PyArray_NBYTES(out))
    assert cnp.PyArray_ISCARRAY(out)
    run(clear_task, &whole, ceil_div(whole.size, COPY_BYTES))
