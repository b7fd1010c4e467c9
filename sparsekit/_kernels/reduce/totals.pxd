from libc.stdint cimport uint64_t, uintptr_t

from sparsekit._kernels.reduce.reducers cimport Op
from sparsekit._kernels.runtime.common cimport Kind, intp
from sparsekit._kernels.runtime.streams cimport Streams

cdef enum:
    BYTES_AHEAD = 2048  # of terms in sequence, which the hardware prefetches too late

# Terms to be added to the totals that their ids name.
cdef struct Block:
    char* totals
    bint is_narrow  # the totals of 32-bit sums have 32 bits too
    double* counts  # may be NULL
    const void* ids
    intp id_size  # 4 is for a single column only
    intp n, width
    uint64_t n_valid
    bint prefetches
    const char** pointers  # NULL, or where the rows are if they are not in sequence
    const char* weights  # NULL, or one for each of those rows
    intp first  # the position of the first term
    uintptr_t upcoming  # rows in sequence that are read soon, and are prefetched one per term
    intp upcoming_stride
    const Streams* streams  # NULL if the totals are in the L1 cache
    bint ids_go_on  # by KEYS_AHEAD, for prefetching

cdef int add_block(Op op, Kind work, const char* terms, Block block) noexcept nogil
