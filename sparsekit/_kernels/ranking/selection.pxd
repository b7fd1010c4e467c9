cimport numpy as cnp
from libc.stdint cimport int64_t

from sparsekit._kernels.runtime.common cimport GRAIN, intp

cdef enum:
    FEW = 32  # words that are ordered by counting; every buffer has room for this many more
    LONG = 4 * GRAIN  # words that are worth a crew

# The threads that share one long array, and their scratch. NULL stands for the caller alone.
cdef struct Crew:
    intp n_workers
    int64_t* spare
    intp* bounds

# The places, rising, whose words are wanted. NULL stands for all.
cdef struct Wanted:
    const intp* places
    intp n

cdef cnp.ndarray hire(Crew* crew, intp n)
cdef const int64_t* select(int64_t* words, intp n, Wanted wanted, const Crew* crew) noexcept nogil
cdef void argsort(const int64_t* keys, int64_t* items, intp n, const Crew* crew) noexcept nogil


cdef inline const int64_t* sort(int64_t* words, intp n, const Crew* crew) noexcept nogil:
    return select(words, n, Wanted(NULL, 0), crew)


cdef inline int64_t* count_up(int64_t* out, intp n) noexcept nogil:
    cdef intp i
    for i in range(n):
        out[i] = i
    return out
