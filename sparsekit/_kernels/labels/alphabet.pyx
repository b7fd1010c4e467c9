"""Sort distinct strings of any kind by their code points.

As many letters as fit are packed into a word, by which the strings are sorted. Those that share
the word are then sorted by their next letters.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy

from sparsekit._kernels.labels.texts cimport (
    Text,
    Texts,
    close_texts,
    open_texts,
    prefetch_item,
    prefetch_object,
    text_at,
)
from sparsekit._kernels.ranking.selection cimport FEW, Crew, argsort, count_up, hire
from sparsekit._kernels.runtime.common cimport OK, bit_length, ceil_div, intp, sk_atomic_or
from sparsekit._kernels.runtime.pool cimport parallel_for, workers_for
from sparsekit._kernels.runtime.scratch cimport new_vector

cnp.import_array()

cdef enum:
    PIECE = 4096  # strings
    AHEAD = 16
    NOT_A_STRING = -1

# Strings that are known to share their first `depth` letters.
cdef struct Tie:
    intp start, n, depth

cdef struct Job:
    Texts texts
    const intp* rows
    int64_t* order
    int64_t* words
    intp any_letter  # all letters, or-ed
    int letter_bits
    Tie tie


cdef inline uint32_t letter_at(Text text, intp at) noexcept nogil:
    cdef uint32_t letter = 0
    if text.letter_size == 1:
        memcpy(&letter, text.data + at, 1)
    elif text.letter_size == 2:
        memcpy(&letter, text.data + 2 * at, 2)
    else:
        memcpy(&letter, text.data + 4 * at, 4)
    return letter


cdef inline intp count_letters(Text text) noexcept nogil:
    return text.size >> (text.letter_size >> 1) if text.letter_size else 0


cdef inline Text tied_text(const Job* job, intp i) noexcept nogil:
    """Return a text of the tie, and prefetch later ones, which are scattered over the keys."""
    cdef const int64_t* items = job.order + job.tie.start
    prefetch_item(&job.texts, job.rows[items[min(i + 2 * AHEAD, job.tie.n - 1)]])
    prefetch_object(&job.texts, job.rows[items[min(i + AHEAD, job.tie.n - 1)]])
    return text_at(&job.texts, job.rows[items[i]])


cdef int survey_task(void* context, intp task, intp worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef intp i, at, any_letter = 0
    cdef Text text
    for i in range(task * PIECE, min((task + 1) * PIECE, job.tie.n)):
        text = tied_text(job, i)
        for at in range(count_letters(text)):
            any_letter |= letter_at(text, at) + <intp>1
    sk_atomic_or(&job.any_letter, any_letter)
    return OK


cdef int pack_task(void* context, intp task, intp worker) noexcept nogil:
    """Pack each letter plus one, so that the end of a string comes before any letter."""
    cdef const Job* job = <Job*>context
    cdef const int64_t* items = job.order + job.tie.start
    cdef intp i, at, n, depth = job.tie.depth, per_word = 63 // job.letter_bits
    cdef int64_t word
    cdef Text text
    for i in range(task * PIECE, min((task + 1) * PIECE, job.tie.n)):
        text = tied_text(job, i)
        n, word = max(0, min(count_letters(text) - depth, per_word)), 0
        for at in range(depth, depth + n):
            word = (word << job.letter_bits) + letter_at(text, at) + 1
        word <<= (per_word - n) * job.letter_bits
        job.words[items[i]] = word if text.letter_size else NOT_A_STRING
    return OK


cdef intp break_ties(Job* job, Tie* pending, const Crew* crew, intp n_workers) noexcept nogil:
    """Sort `job.tie`, and return the number of items that are not strings."""
    cdef intp i, start, n_pending = 1, n_others = 0
    cdef int64_t* items
    cdef int64_t word
    pending[0] = job.tie
    while n_pending:
        n_pending -= 1
        job.tie = pending[n_pending]
        items, start = job.order + job.tie.start, 0
        parallel_for(pack_task, job, ceil_div(job.tie.n, PIECE), n_workers)
        argsort(job.words, items, job.tie.n, crew)
        for i in range(1, job.tie.n + 1):
            word = job.words[items[i - 1]]
            if i < job.tie.n and job.words[items[i]] == word:
                continue
            if word == NOT_A_STRING:
                n_others += i - start
            elif word and i - start > 1:
                pending[n_pending] = Tie(
                    job.tie.start + start, i - start, job.tie.depth + 63 // job.letter_bits
                )
                n_pending += 1
            start = i
    return n_others


def order_strings(cnp.ndarray keys not None, const intp[::1] rows not None):
    """Return the order of `keys[rows]`, and how many are not strings, which come first.

    The rows are trusted.
    """
    cdef intp n = len(rows), n_workers = workers_for(ceil_div(n, PIECE))
    cdef cnp.ndarray order = new_vector(n + FEW, cnp.NPY_INT64)
    cdef cnp.ndarray words = new_vector(n, cnp.NPY_INT64)
    cdef cnp.ndarray pending = new_vector((n // 2 + 1) * sizeof(Tie), cnp.NPY_UINT8)
    cdef Crew crew
    cdef Job job
    _spare = hire(&crew, n)
    job.rows, job.order = &rows[0], count_up(<int64_t*>cnp.PyArray_DATA(order), n)
    job.words, job.any_letter, job.tie = <int64_t*>cnp.PyArray_DATA(words), 1, Tie(0, n, 0)
    job.texts = open_texts(keys)
    parallel_for(survey_task, &job, ceil_div(n, PIECE), n_workers)
    job.letter_bits = bit_length(job.any_letter)
    cdef intp n_others = break_ties(&job, <Tie*>cnp.PyArray_DATA(pending), &crew, n_workers)
    close_texts(&job.texts)
    return order[:n], n_others
