"""Give equal keys the same slot of a hash table, which all threads fill together.

A slot holds a word: a key's ordinal or a text's digest, xor the seed. Once written it never
changes, so threads need no lock and share the table's cache lines. Which slot a key gets depends on
their timing, but the caller numbers the keys in sorted order. The table does not grow: a pass that
fills it, or has an unlucky seed, gives up, and the caller tries again.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t, uintptr_t

from sparsekit._kernels.access.items cimport Items, items_of
from sparsekit._kernels.access.tables cimport Lane, Rows
from sparsekit._kernels.labels.ids cimport write_ids
from sparsekit._kernels.labels.texts cimport (
    Texts,
    are_equal,
    close_texts,
    digest,
    open_texts,
    prefetch_item,
    prefetch_object,
    text_at,
)
from sparsekit._kernels.ranking.ordinals cimport Values, describe_values, load_ordinals
from sparsekit._kernels.runtime.common cimport (
    BLOCK,
    CACHED_BYTES,
    GRAIN,
    OK,
    bit_length,
    ceil_div,
    intp,
    scrambled,
    sk_atomic_load,
    sk_prefetch,
)
from sparsekit._kernels.runtime.pool cimport parallel_for, run, workers_for
from sparsekit._kernels.runtime.scratch cimport new_vector

cnp.import_array()

cdef extern from "platform.h" nogil:
    intp sk_atomic_add(intp* cell, intp value)
    bint sk_atomic_replace(intp* cell, intp old, intp value)

cdef enum:
    MAX_PROBES = 512  # far more than a table with room takes

cdef struct Job:
    Values values
    Texts texts
    intp n
    Items ids
    intp* table  # 0 is a free slot
    intp* rows  # for texts: one more than the first row that has each slot's text
    int n_bits
    uint64_t seed
    intp limit
    intp n_distinct, n_done
    bint has_failed


cdef inline intp home_of(intp word, int n_bits) noexcept nogil:
    cdef uint64_t mixed = scrambled(word, 64)
    return scrambled(mixed ^ mixed >> 32, n_bits)


cdef inline bint is_large(const Job* job) noexcept nogil:
    return sizeof(intp) << job.n_bits > CACHED_BYTES


cdef bint find_slots(Job* job, int64_t* words, intp n, int64_t* slots) noexcept nogil:
    """Probe linearly, a round at a time for the whole block, so that no branch awaits a load."""
    cdef int pending[BLOCK]
    cdef intp* table = job.table
    cdef uint64_t seed = job.seed
    cdef int n_bits = job.n_bits
    cdef intp i, j, _, held, n_left = 0, n_new = 0, has_zero = 0, mask = (<intp>1 << n_bits) - 1
    for i in range(n):
        words[i] ^= seed
        has_zero |= words[i] == 0
        slots[i] = home_of(words[i], n_bits)
    if has_zero:
        return False
    for i in range(n if is_large(job) else 0):
        sk_prefetch(<uintptr_t>(table + slots[i]))
    for i in range(n):
        pending[n_left] = i
        n_left += table[slots[i]] != words[i]
    for _ in range(MAX_PROBES):
        n, n_left = n_left, 0
        if n == 0:
            return not n_new or sk_atomic_add(&job.n_distinct, n_new) + n_new <= job.limit
        for j in range(n):
            i = pending[j]
            held = sk_atomic_load(table + slots[i])
            if held == 0:
                n_new += sk_atomic_replace(table + slots[i], 0, words[i])
                held = sk_atomic_load(table + slots[i])
            slots[i] = (slots[i] + (held != words[i])) & mask
            pending[n_left] = i
            n_left += table[slots[i]] != words[i]
    sk_atomic_add(&job.n_distinct, n_new)
    return False


cdef bint confirm_texts(const Job* job, intp start, intp n, const int64_t* slots) noexcept nogil:
    """Tell whether each text equals the others of its slot, and keep the first row of each."""
    cdef Texts texts = job.texts
    cdef intp others[BLOCK]
    cdef intp i, row
    for i in range(n):
        others[i] = job.rows[slots[i]] - 1
    for i in range(n if is_large(job) else 0):
        prefetch_item(&texts, others[i])
    for i in range(n if is_large(job) else 0):
        prefetch_object(&texts, max(others[i], 0))
    for i in range(n):
        row = start + i
        while <size_t>others[i] > <size_t>row:
            if sk_atomic_replace(job.rows + slots[i], others[i] + 1, row + 1):
                break
            others[i] = sk_atomic_load(job.rows + slots[i]) - 1
        if others[i] >= 0 and not are_equal(text_at(&texts, row), text_at(&texts, others[i])):
            return False
    return True


cdef void load_digests(const Job* job, intp start, intp n, int64_t* out) noexcept nogil:
    cdef Texts texts = job.texts
    cdef uint64_t seed = job.seed
    cdef intp i
    for i in range(n if is_large(job) else 0):
        prefetch_object(&texts, start + i)
    for i in range(n):
        prefetch_item(&texts, start + i + BLOCK)
        out[i] = digest(text_at(&texts, start + i), seed)


cdef int insert_task(void* context, intp task, intp worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t words[BLOCK]
    cdef int64_t slots[BLOCK]
    cdef intp n, start = task * GRAIN, stop = min(start + GRAIN, job.n)
    while start < stop and not job.has_failed:
        n = min(<intp>BLOCK, stop - start)
        if job.rows:
            load_digests(job, start, n, words)
        else:
            load_ordinals(&job.values, Lane(0, 0, 1), Rows(start, NULL, n), words)
        if not find_slots(job, words, n, slots):
            job.has_failed = True
        elif job.rows and not confirm_texts(job, start, n, slots):
            job.has_failed = True
        write_ids(job.ids, start, n, slots)
        start += n
    sk_atomic_add(&job.n_done, start - task * GRAIN)
    return OK


def insert(
    cnp.ndarray keys not None, cnp.ndarray ids not None, intp[::1] table not None, intp[::1] rows,
    uint64_t seed, intp limit,
):
    """Write each key's slot to `ids`. Return None, or on giving up (keys read, distinct ones).

    `table` is zeros, of a power of two in length, and takes up to `limit` distinct keys. Strings
    and objects need `rows`, which is alike. Objects that are not strings are equal only if they are
    the same one. `seed` is odd.
    """
    cdef Job job
    cdef intp n_tasks = ceil_div(len(keys), GRAIN), n_workers = workers_for(n_tasks)
    job.n, job.ids, job.table, job.rows = len(keys), items_of(ids), &table[0], NULL
    job.n_bits, job.seed, job.limit = bit_length(len(table) - 1), seed, limit
    job.n_distinct = job.n_done = 0
    job.has_failed = False
    if rows is None:
        describe_values(keys, &job.values)
    else:
        job.rows = &rows[0]
    job.texts = open_texts(keys)
    if not job.texts.letter_size or job.texts.allocator:
        parallel_for(insert_task, &job, n_tasks, n_workers)
        close_texts(&job.texts)
    else:
        run(insert_task, &job, n_tasks)
    return (job.n_done, job.n_distinct) if job.has_failed else None


def number_objects(cnp.ndarray keys not None):
    """Number objects by Python's equality as they first appear, and return the distinct ones."""
    cdef cnp.ndarray ids = new_vector(len(keys), cnp.NPY_INTP)
    cdef intp[::1] out = ids
    cdef dict numbers = {}
    cdef intp row
    for row in range(len(out)):
        key = cnp.PyArray_GETITEM(keys, cnp.PyArray_GETPTR1(keys, row))
        number = numbers.get(key)
        if number is None:
            number = numbers[key] = len(numbers)
        out[row] = number
    return ids, list(numbers)
