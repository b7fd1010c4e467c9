"""Share keys out among tasks, and read each share in blocks that overlap the next.

Tasks that write rows must own them. Sorted keys are cut where they change. Otherwise every task
reads all keys and keeps those in its range of rows. Either way a row sees its keys in their order.
"""

from libc.string cimport memmove, memset

from sparsekit._kernels.access.index cimport load_keys
from sparsekit._kernels.runtime.common cimport BAD_INDEX, CACHED_BYTES, GRAIN, OK, share
from sparsekit._kernels.runtime.pool cimport workers_for


cdef void claim_stretch(Claim* claim, const IndexView* keys, intp task, intp n_tasks) noexcept nogil:
    """Claim an even share of the positions. Dropped keys are among them, as -1."""
    claim.keys, claim.low, claim.span, claim.filters = keys, 0, keys.size, False
    claim.first = claim.unread = share(keys.length, task, n_tasks)
    claim.stop = share(keys.length, task + 1, n_tasks)
    claim.n = claim.n_held = 0


cdef intp key_at(const IndexView* keys, intp position) noexcept nogil:
    cdef intp key = -1
    load_keys(keys, position, 1, -1, &key)
    return key


cdef intp start_of_run(const IndexView* keys, intp position) noexcept nogil:
    if position == 0 or position == keys.length:
        return position
    cdef intp middle, low = 0, key = key_at(keys, position)
    while low < position:
        middle = (low + position) // 2
        if key_at(keys, middle) < key:
            low = middle + 1
        else:
            position = middle
    return position


cdef void claim_rows(
    Claim* claim, const IndexView* keys, bint is_sorted, intp task, intp n_tasks
) noexcept nogil:
    """Claim all keys of some rows, and no dropped ones."""
    claim_stretch(claim, keys, task, n_tasks)
    claim.filters = keys.drop
    if is_sorted:
        claim.first = claim.unread = start_of_run(keys, claim.unread)
        claim.stop = start_of_run(keys, claim.stop)
    elif n_tasks > 1:
        claim.unread, claim.stop, claim.filters = 0, keys.length, True
        claim.low = share(keys.size, task, n_tasks)
        claim.span = share(keys.size, task + 1, n_tasks) - claim.low


cdef inline intp keep_within(
    intp* rows, intp n, intp low, uint64_t span, intp first, intp* positions
) noexcept nogil:
    cdef intp i, row, n_kept = 0
    for i in range(n):
        row = rows[i]
        rows[n_kept], positions[n_kept] = row, first + i
        n_kept += <uint64_t>(row - low) < span
    return n_kept


cdef int advance(Claim* claim, intp capacity) noexcept nogil:
    """Move on to a block of up to `capacity` keys, which is empty at the end. Return a status."""
    cdef intp n, n_held = claim.n_held - claim.n, n_wanted = capacity + KEYS_AHEAD
    memmove(claim.rows, claim.rows + claim.n, n_held * sizeof(intp))
    if claim.filters:
        memmove(claim.positions, claim.positions + claim.n, n_held * sizeof(intp))
    claim.first += claim.n
    while n_held < n_wanted and claim.unread < claim.stop:
        n = min(max(n_wanted - n_held, <intp>CHUNK), claim.stop - claim.unread)
        if load_keys(claim.keys, claim.unread, n, -1, claim.rows + n_held):
            return BAD_INDEX
        n_held += n if not claim.filters else keep_within(
            claim.rows + n_held, n, claim.low, claim.span, claim.unread, claim.positions + n_held
        )
        claim.unread += n
    claim.n, claim.n_held = min(capacity, n_held), n_held
    if claim.n and n_held < n_wanted:
        n = (claim.n + KEYS_AHEAD - n_held) * sizeof(intp)
        memset(claim.rows + n_held, 0, n)
        memset(claim.positions + n_held, 0, n)
    return OK


cdef intp count_owners(const IndexView* keys, bint is_sorted, intp row_bytes) except -1:
    """Choose the number of tasks for `claim_rows`."""
    cdef intp cost = row_bytes // 8  # of reaching a row, where reading a key costs 1
    if is_sorted:
        return workers_for(keys.length * (cost + 1) // GRAIN)
    if keys.size * row_bytes > 2 * CACHED_BYTES and row_bytes > 8:
        cost += 8
    return workers_for(min(cost // 2, keys.length * cost // GRAIN))
