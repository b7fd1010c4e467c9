"""Single passes over an index: flatten and unflatten it, and find its order and its runs."""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from sparsekit._kernels.access.flags cimport find_set
from sparsekit._kernels.access.index cimport (
    Axis,
    Index,
    IndexView,
    id_t,
    load_keys,
    new_index,
    plain_ids,
    read_once,
)
from sparsekit._kernels.access.tables cimport (
    Lane,
    Rows,
    Table,
    describe,
    is_plain_block,
    store,
    view_or_load,
)
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    GRAIN,
    INT32,
    INT64,
    OK,
    bit_length,
    ceil_div,
    intp,
    prefetch_bytes,
    scrambled,
    sk_atomic_load,
    sk_atomic_or,
)
from sparsekit._kernels.runtime.pool cimport parallel_for, run, workers_for
from sparsekit._kernels.runtime.scratch cimport new_vector, new_zeros

cnp.import_array()

cdef enum:
    N_SAMPLES = 32
    UNSORTED = -2

HAS_FALLS = FALLS
HAS_REPEATS = REPEATS

# A visitor sees `n` keys from `start` on, and the one before them at keys[-1] (-1 at the start).
ctypedef int (*Visitor)(void* state, intp start, intp* keys, intp n) noexcept nogil

cdef struct Pass:
    const IndexView* keys
    intp dropped
    Visitor visit
    void* state


cdef int pass_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Pass* job = <Pass*>context
    cdef intp buffer[BLOCK + 8]
    cdef intp* keys = buffer + 8
    cdef intp n, last = -1, start = task * GRAIN, stop = min(start + GRAIN, job.keys.length)
    cdef int status = OK
    if start and load_keys(job.keys, start - 1, 1, job.dropped, &last):
        return BAD_INDEX
    while start < stop and not status & BAD_INDEX:
        n = min(<intp>BLOCK, stop - start)
        if load_keys(job.keys, start, n, job.dropped, keys):
            return BAD_INDEX
        buffer[7], last = last, keys[n - 1]
        status |= job.visit(job.state, start, keys, n)
        start += n
    return status


cdef int visit_keys(Index index, intp dropped, Visitor visit, void* state) except -1:
    cdef Pass job = Pass(&index.view, dropped, visit, state)
    return run(pass_task, &job, ceil_div(index.view.length, GRAIN))


cdef int find_order(void* state, intp start, intp* keys, intp n) noexcept nogil:
    cdef intp i, falls = 0, stalls = 0
    for i in range(n):
        falls |= keys[i] - keys[i - 1]
        stalls |= keys[i] - keys[i - 1] - 1
    return (FALLS if falls < 0 else OK) | (REPEATS if stalls < 0 else OK)


cpdef int scan(Index index) except -1:
    """Check every key. The status has HAS_FALLS unless they are sorted, and HAS_REPEATS unless
    they rise strictly. Dropped keys count as the largest.
    """
    return visit_keys(index, index.view.size, find_order, NULL)


cpdef bint looks_sorted(Index index) except -1:
    """Tell from a few keys, spread evenly, whether a pass that needs sorted keys is worth a try."""
    cdef intp keys[2]
    cdef intp sample, last = 0, gap = (index.view.length - 2) // N_SAMPLES
    for sample in range(1 + N_SAMPLES * (gap > 0) if index.view.length > 1 else 0):
        if load_keys(&index.view, sample * gap, 2, index.view.size, keys):
            return False
        if keys[1] < keys[0] or gap and keys[0] < last:
            return False
        last = keys[1]
    return True


cdef inline void write_column(const Table* out, intp start, intp* values, intp n) noexcept nogil:
    cdef int32_t* narrow = <int32_t*>out.data + start
    cdef intp i
    if is_plain_block(out, Lane(0, 0, 1), INT32):  # they fit, which `store` would check
        for i in range(n):
            narrow[i] = <int32_t>values[i]
    else:
        store(out, Lane(0, 0, 1), Rows(start, NULL, n), INT64, values)


cdef int write_coordinates(void* state, intp start, intp* keys, intp n) noexcept nogil:
    cdef const IndexView* out = <IndexView*>state
    cdef intp remainders[BLOCK]
    cdef const Axis* axis
    cdef uint64_t limit, quotient
    cdef uint32_t reciprocal
    cdef intp a, i
    cdef int shift, status = find_order(NULL, start, keys, n)
    for a in range(out.n_axes - 1, 0, -1):
        axis = out.axes + a
        limit = axis.limit
        shift = bit_length(limit - 1)
        if limit & (limit - 1) == 0:
            for i in range(n):
                remainders[i] = keys[i] & (limit - 1)
                keys[i] = <uint64_t>keys[i] >> shift
        elif out.size <= INT32_MAX:  # a rounded-up reciprocal is exact here, and vectorises
            reciprocal = (1ULL << 31 + shift) // limit + 1
            for i in range(n):
                quotient = <uint64_t><uint32_t>keys[i] * reciprocal >> 31 + shift
                remainders[i] = keys[i] - <uint64_t><uint32_t>quotient * <uint32_t>limit
                keys[i] = quotient
        else:
            for i in range(n):
                quotient = <uint64_t>keys[i] // limit
                remainders[i] = keys[i] - quotient * limit
                keys[i] = quotient
        write_column(&axis.coordinates, start, remainders, n)
    if out.n_axes:
        write_column(&out.axes.coordinates, start, keys, n)
    return status


cpdef int convert(Index index, Index out) except -1:
    """Write the keys of `index` into the columns of `out`, and return the status of `scan`.

    One output column flattens, with -1 for dropped keys. Several unflatten.
    """
    assert out.view.length == index.view.length and (out.view.size or out.view.n_axes == 1)
    return visit_keys(index, -1, write_coordinates, &out.view)


def drop_overwritten(cnp.ndarray keys not None, intp size):
    """In private int32 keys below `size`, make -1 of each one that comes again later."""
    cdef cnp.npy_intp n_bytes = size // 8 + 1
    cdef cnp.ndarray owner = cnp.PyArray_ZEROS(1, &n_bytes, cnp.NPY_UINT8, 0)
    cdef uint8_t* seen = <uint8_t*>cnp.PyArray_DATA(owner)
    cdef int32_t* key = <int32_t*>cnp.PyArray_DATA(keys)
    cdef intp i, place, n = len(keys)
    assert cnp.PyArray_ISCARRAY(keys) and cnp.PyArray_ITEMSIZE(keys) == 4
    with nogil:
        for i in range(n - 1, -1, -1):
            place = key[i] + 1  # a dropped key has a flag too
            key[i] |= -(seen[place >> 3] >> (place & 7) & 1)
            seen[place >> 3] |= 1 << (place & 7)


cdef struct Repeats:
    intp* marks  # two bits for each key or its hash: that it came, and that it came again
    int hash_bits  # 0: no hash
    bint is_shared
    Table singles
    uint8_t* flags


cdef inline uint64_t place_of(const Repeats* job, intp key) noexcept nogil:
    return scrambled(key, job.hash_bits) if job.hash_bits else <uint64_t>(key + 1)


cdef int mark_keys(void* state, intp start, intp* keys, intp n) noexcept nogil:
    cdef Repeats job = (<Repeats*>state)[0]
    cdef uint64_t place
    cdef intp i, bit
    cdef intp* marks
    for i in range(n):
        place = place_of(&job, keys[i])
        marks, bit = job.marks + (place >> 5), 1ULL << 2 * (place & 31)
        if not job.is_shared:
            marks[0] |= bit | (marks[0] & bit) << 1
        elif not sk_atomic_load(marks) & bit << 1 and sk_atomic_or(marks, bit) & bit:
            sk_atomic_or(marks, bit << 1)
    return OK


cdef int flag_keys(void* state, intp start, intp* keys, intp n) noexcept nogil:
    cdef Repeats job = (<Repeats*>state)[0]
    cdef uint64_t place
    cdef intp i, repeats
    for i in range(n):
        place = place_of(&job, keys[i])
        repeats = job.marks[place >> 5] >> 2 * (place & 31) + 1 & 1
        job.flags[start + i] = repeats & (keys[i] >= 0)
        keys[i] |= -repeats
    write_column(&job.singles, start, keys, n)
    return OK


cdef tuple find_repeats(Index index, bint is_shared):
    """Flag each of the private, flat keys that comes more than once, and a few others.

    Return the flags, and a copy of the keys with -1 for those. Threads can share the marking, at
    the price of atomic operations.
    """
    cdef Repeats job
    cdef intp n = index.view.length, n_tasks = ceil_div(n, GRAIN), n_places = index.view.size + 1
    job.hash_bits, job.is_shared = 0, is_shared
    if n_places // 64 > n:
        job.hash_bits = bit_length(32 * n | 63)
        n_places = <intp>1 << job.hash_bits
    cdef intp n_words = ceil_div(n_places, 32)
    cdef cnp.ndarray marks = new_zeros(1, &n_words, cnp.PyArray_DescrFromType(cnp.NPY_INTP))
    cdef cnp.ndarray flags = new_vector(n, cnp.NPY_BOOL)
    cdef cnp.ndarray singles = new_vector(n, cnp.PyArray_TYPE(index.columns))
    job.marks, job.flags = <intp*>cnp.PyArray_DATA(marks), <uint8_t*>cnp.PyArray_DATA(flags)
    describe(singles, &job.singles)
    cdef Pass marking = Pass(&index.view, -1, mark_keys, &job)
    cdef intp n_workers = workers_for(n_tasks if is_shared else 1)
    with nogil:
        parallel_for(pass_task, &marking, n_tasks, n_workers)
    visit_keys(index, -1, flag_keys, &job)
    return flags, singles


cdef int write_changes(void* state, intp start, intp* keys, intp n) noexcept nogil:
    cdef uint8_t* changes = <uint8_t*>state + start
    cdef intp i
    for i in range(n):
        changes[i] = keys[i] != keys[i - 1]
    return OK


def mark_changes(Index index, cnp.ndarray out):
    """Flag in `out` each of the valid keys that differs from the one before it."""
    assert cnp.PyArray_ISCARRAY(out) and len(out) >= index.view.length
    visit_keys(index, index.view.size, write_changes, cnp.PyArray_DATA(out))


cdef struct Offsets:
    const IndexView* keys
    intp* offsets
    intp* edges  # per task, the key that it saw before its first and its last key
    bint has_failed


cdef intp write_offsets(
    const Offsets* job, const id_t* ids, intp start, intp n, intp last
) noexcept nogil:
    """Note where keys change, and return the last one, or UNSORTED. `ids[-1]` must exist.

    A key that equals the one before it needs no check, so the ids may be the caller's own.
    """
    cdef intp changes[BLOCK]
    cdef uint8_t flags[BLOCK]
    cdef id_t differences = ids[n - 1] ^ <id_t>last
    cdef intp* offsets = job.offsets
    cdef intp i, key, segment, limit = job.keys.size + job.keys.drop
    prefetch_bytes(ids, 2 * BLOCK * sizeof(id_t), BLOCK * sizeof(id_t))
    for i in range(0 if differences else n):  # within a long run, this is all there is to do
        differences |= ids[i] ^ ids[i - 1]
    if not differences:
        return last
    for i in range(n):
        flags[i] = ids[i] != ids[i - 1]
    for i in range(find_set(flags, n, changes)):
        key = read_once(ids + changes[i])
        if key <= last or key >= limit:
            return UNSORTED
        # Short gaps are filled without a branch on their length, which would be mispredicted.
        offsets[key] = offsets[last + 1] = offsets[(last + 1 + key) >> 1] = start + changes[i]
        for segment in range(last + 2, key if key - last > 3 else 0):
            offsets[segment] = start + changes[i]
        last = key
    return last


cdef int offsets_task(void* context, intp task, intp worker) noexcept nogil:
    cdef Offsets* job = <Offsets*>context
    cdef const Table* ids = plain_ids(job.keys)
    cdef int64_t keys[BLOCK + 1]
    cdef intp n, last = -1, start = task * GRAIN, stop = min(start + GRAIN, job.keys.length)
    if job.has_failed or start and load_keys(job.keys, start - 1, 1, job.keys.size, &last):
        return BAD_INDEX
    job.edges[2 * task] = last
    while start < stop:
        n = min(<intp>BLOCK, stop - start)
        if ids != NULL and start > 0 and ids.item_size == 4:
            last = write_offsets(job, <const int32_t*>ids.data + start, start, n, last)
        elif ids != NULL and start > 0:
            last = write_offsets(job, <const int64_t*>ids.data + start, start, n, last)
        elif load_keys(job.keys, start, n, job.keys.size, <intp*>keys + 1):
            last = UNSORTED
        else:
            keys[0] = last
            last = write_offsets(job, &keys[1], start, n, last)
        if last == UNSORTED:
            job.has_failed = True
            return BAD_INDEX
        start += n
    job.edges[2 * task + 1] = last
    return OK


cpdef cnp.ndarray offsets_if_sorted(Index index):
    """Return where each key's run begins and the last one ends, or None unless all keys are
    sorted and valid. Dropped keys may trail.
    """
    cdef cnp.npy_intp task, n_tasks = ceil_div(index.view.length, GRAIN), last = -1
    cdef cnp.npy_intp n_offsets = index.view.size + 1, n_edges = 2 * n_tasks
    cdef cnp.ndarray offsets = new_vector(n_offsets, cnp.NPY_INTP)
    cdef cnp.ndarray edges = new_vector(n_edges, cnp.NPY_INTP)
    cdef Offsets job = Offsets(
        &index.view, <intp*>cnp.PyArray_DATA(offsets), <intp*>cnp.PyArray_DATA(edges), False
    )
    if run(offsets_task, &job, n_tasks):
        return None
    for task in range(n_tasks):
        if job.edges[2 * task] != last:  # another thread changed the ids between two reads
            return None
        last = job.edges[2 * task + 1]
    for task in range(last + 1, n_offsets):
        job.offsets[task] = index.view.length
    return offsets


cdef struct Largest:
    Table ids
    int64_t* results


cdef int largest_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Largest* job = <Largest*>context
    cdef int64_t buffer[BLOCK]
    cdef int64_t largest[16]  # independent chains
    cdef const int64_t* ids
    cdef intp c, i, n, start = task * GRAIN, stop = min(start + GRAIN, job.ids.n_rows)
    for c in range(16):
        largest[c] = -1
    while start < stop:
        n = min(<intp>BLOCK, stop - start)
        ids = <int64_t*>view_or_load(&job.ids, Lane(0, 0, 1), Rows(start, NULL, n), INT64, buffer)
        for i in range(n // 16):
            for c in range(16):
                largest[c] = max(largest[c], ids[16 * i + c])
        for i in range(n & -16, n):
            largest[0] = max(largest[0], ids[i])
        start += n
    for c in range(16):
        largest[0] = max(largest[0], largest[c])
    job.results[task] = largest[0]
    return OK


cpdef intp largest(cnp.ndarray ids) except -2:
    """Return the largest of the 1-D `ids` that fits int64, and -1 if none is above that."""
    cdef Largest job
    describe(ids, &job.ids)
    cdef cnp.npy_intp task, n_tasks = ceil_div(job.ids.n_rows, GRAIN)
    cdef int64_t result = -1
    cdef cnp.ndarray results = new_vector(n_tasks, cnp.NPY_INT64) if n_tasks > 1 else None
    job.results = &result if results is None else <int64_t*>cnp.PyArray_DATA(results)
    run(largest_task, &job, n_tasks)
    for task in range(n_tasks):
        result = max(result, job.results[task])
    return result


cdef struct Relabel:
    const IndexView* keys
    intp* labels
    intp* distinct
    intp n_distinct
    int* table  # open addressing; a label plus one, or 0
    int table_bits


cdef int relabel_task(void* context, intp task, intp worker) noexcept nogil:
    cdef Relabel* job = <Relabel*>context
    cdef intp i, key
    cdef uint64_t at, mask = (1ULL << job.table_bits) - 1
    if load_keys(job.keys, 0, job.keys.length, -1, job.labels):
        return BAD_INDEX
    for i in range(job.keys.length):
        key = job.labels[i]
        if key < 0:
            continue
        at = scrambled(key, job.table_bits)
        while job.table[at] and job.distinct[job.table[at] - 1] != key:
            at = (at + 1) & mask
        if not job.table[at]:
            job.distinct[job.n_distinct] = key
            job.n_distinct += 1
            job.table[at] = job.n_distinct
        job.labels[i] = job.table[at] - 1
    return OK


cpdef tuple relabel(Index index):
    """Number the distinct keys of a short index as they first appear.

    Return the keys and an index of their numbers, or None if a key is bad.
    """
    cdef cnp.npy_intp n = index.view.length
    assert n < 1 << 28
    cdef int table_bits = bit_length(n) + 2
    cdef cnp.npy_intp table_size = 1 << table_bits
    cdef cnp.ndarray labels = new_vector(n, cnp.NPY_INTP)
    cdef cnp.ndarray distinct = new_vector(n, cnp.NPY_INTP)
    cdef cnp.ndarray table = cnp.PyArray_ZEROS(1, &table_size, cnp.NPY_INT, 0)
    cdef Relabel job = Relabel(
        &index.view, <intp*>cnp.PyArray_DATA(labels), <intp*>cnp.PyArray_DATA(distinct), 0,
        <int*>cnp.PyArray_DATA(table), table_bits,
    )
    if run(relabel_task, &job, 1):
        return None
    return distinct[:job.n_distinct], new_index(labels, (job.n_distinct,), index.view.drop, None)
