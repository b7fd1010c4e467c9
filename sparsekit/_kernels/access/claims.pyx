"""Share keys out among tasks, and read each share in blocks that overlap the next.

Tasks that write rows must own them. Keys that are sorted, if only by their high bits, are cut where
those change. Otherwise every task reads all keys and keeps those in its range of rows. Either way a
row sees its keys in their order.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memmove, memset

from sparsekit._kernels.access.flags cimport find_set
from sparsekit._kernels.access.index cimport load_keys
from sparsekit._kernels.runtime.common cimport BAD_INDEX, CACHED_BYTES, GRAIN, OK, share
from sparsekit._kernels.runtime.pool cimport workers_for

cdef enum:
    FAR_BYTES = 1 << 24  # of a table, beyond which even single items wait for memory


cdef void claim_stretch(
    Claim* claim, const IndexView* keys, intp task, intp n_tasks
) noexcept nogil:
    """Claim an even share of the positions. Dropped keys are among them, as -1."""
    claim.keys, claim.low, claim.span, claim.filters = keys, 0, keys.size, False
    claim.first = claim.unread = share(keys.length, task, n_tasks)
    claim.stop = share(keys.length, task + 1, n_tasks)
    claim.n = claim.n_held = 0
    claim.order = NULL


cdef intp key_at(const IndexView* keys, intp position) noexcept nogil:
    cdef intp key = -1
    load_keys(keys, position, 1, -1, &key)
    return key


cdef intp start_of_run(const IndexView* keys, int shift, intp position) noexcept nogil:
    if position == 0 or position == keys.length:
        return position
    cdef intp middle, low = 0, key = key_at(keys, position) >> shift
    while low < position:
        middle = (low + position) // 2
        if key_at(keys, middle) >> shift < key:
            low = middle + 1
        else:
            position = middle
    return position


cdef void claim_rows(Claim* claim, const Owners* owners, intp task) noexcept nogil:
    """Claim all keys of some rows, and no dropped ones."""
    cdef const IndexView* keys = owners.keys
    cdef intp n_tasks = owners.n
    claim_stretch(claim, keys, task, n_tasks)
    claim.order, claim.filters = owners.order, keys.drop or owners.order != NULL
    if owners.shift >= 0:
        claim.first = claim.unread = start_of_run(keys, owners.shift, claim.unread)
        claim.stop = start_of_run(keys, owners.shift, claim.stop)
    elif owners.shift == UNSORTED and n_tasks > 1:
        claim.unread, claim.stop, claim.filters = 0, keys.length, True
        claim.low = share(keys.size, task, n_tasks)
        claim.span = share(keys.size, task + 1, n_tasks) - claim.low


cdef inline intp keep_within(
    intp* rows, intp n, intp low, uint64_t span, intp first, intp* positions
) noexcept nogil:
    cdef uint8_t flags[BLOCK]
    cdef intp i
    for i in range(n):
        flags[i] = (rows[i] - low | low + <intp>span - 1 - rows[i]) >= 0
    cdef intp n_kept = find_set(flags, n, positions)
    for i in range(n_kept):
        rows[i] = rows[positions[i]]
    for i in range(n_kept):
        positions[i] += first
    return n_kept


cdef int advance(Claim* claim, intp capacity) noexcept nogil:
    """Move on to a block of up to `capacity` keys, which is empty at the end. Return a status."""
    cdef intp n, n_held = claim.n_held - claim.n, n_wanted = capacity + KEYS_AHEAD
    memmove(claim.rows, claim.rows + claim.n, n_held * sizeof(intp))
    if claim.filters:
        memmove(claim.positions, claim.positions + claim.n, n_held * sizeof(intp))
    claim.first += claim.n
    while n_held < n_wanted and claim.unread < claim.stop:
        n = min(max(n_wanted - n_held, <intp>CHUNK), <intp>BLOCK, claim.stop - claim.unread)
        if load_keys(claim.keys, claim.unread, n, -1, claim.rows + n_held):
            return BAD_INDEX
        if claim.order:
            load_keys(claim.order, claim.unread, n, 0, claim.positions + n_held)
        n_held += n if claim.order or not claim.filters else keep_within(
            claim.rows + n_held, n, claim.low, claim.span, claim.unread, claim.positions + n_held
        )
        claim.unread += n
    claim.n, claim.n_held = min(capacity, n_held), n_held
    if claim.n and n_held < n_wanted:
        n = (claim.n + KEYS_AHEAD - n_held) * sizeof(intp)
        memset(claim.rows + n_held, 0, n)
        memset(claim.positions + n_held, 0, n)
    return OK


cdef Owners find_owners(Index index, int shift, Index order, intp row_bytes) except *:
    cdef Owners owners = Owners(&index.view, shift, NULL, 1)
    if order is not None:
        owners.order = &order.view
    cdef intp n = index.view.length, cost = row_bytes // 8  # of a row, where a key costs 1
    if shift != UNSORTED:
        owners.n = max(1, min(n * (cost + 1) // GRAIN, 4 * workers_for(n)))
    else:
        if index.view.size * row_bytes > 2 * CACHED_BYTES and row_bytes > 8:
            cost += 8
        elif index.view.size * row_bytes > FAR_BYTES:
            cost += 4
        owners.n = workers_for(min(cost // 2, n * cost // GRAIN))
    return owners
