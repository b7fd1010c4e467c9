# Prefetch arrays that are read in sequence, from within a loop that also reads at random.
#
# Random reads crowd the sequential ones out of the hardware's prefetcher, and a whole block of
# prefetches stalls just as the reads would. A few lines per chunk of work halve the time.

from libc.stdint cimport uintptr_t

from sparsekit._kernels.runtime.common cimport BLOCK, CACHE_LINE, ceil_div, intp, sk_prefetch

cdef enum:
    CHUNK = 64  # items
    ITEMS_AHEAD = 2 * BLOCK  # for a loop whose next block of keys may have been begun already
    MAX_STREAMS = 6

cdef struct Streams:
    intp n
    uintptr_t addresses[MAX_STREAMS]
    intp strides[MAX_STREAMS]


cdef inline void follow(Streams* streams, const char* data, intp stride) noexcept nogil:
    if streams.n < MAX_STREAMS and 0 < stride <= 32:
        streams.addresses[streams.n] = <uintptr_t>data
        streams.strides[streams.n] = stride
        streams.n += 1


cdef inline void prefetch_chunk(const Streams* streams, intp position) noexcept nogil:
    cdef intp s, quad, line
    cdef uintptr_t address
    for s in range(streams.n):
        address = streams.addresses[s] + position * streams.strides[s]
        for quad in range(ceil_div(streams.strides[s] * (CHUNK // CACHE_LINE), 4)):
            for line in range(4):  # the loop would cost more than its one instruction
                sk_prefetch(address + (4 * quad + line) * CACHE_LINE)
