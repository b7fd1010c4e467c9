# Types, sizes and small helpers that every kernel shares.

from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t

ctypedef Py_ssize_t intp

cdef extern from "platform.h" nogil:
    void sk_prefetch(uintptr_t address)
    int64_t sk_opaque(int64_t value)
    void sk_forget_memory()
    bint sk_unlikely(bint condition)
    int sk_leading_zeros(uint64_t bits)
    intp sk_atomic_load(intp* cell)
    intp sk_atomic_or(intp* cell, intp value)

cdef enum:
    BLOCK = 512  # entries staged at a time, so that all staging stays in the L1 cache
    MAX_WIDTH = 512  # columns handled at a time
    BUFFER_BYTES = 32768
    CACHE_LINE = 64
    CACHED_BYTES = 524288  # a table up to this size stays in the L2 cache without prefetching
    L1_BYTES = 32768
    MAX_PREFETCHED = 512  # bytes of a row, after which the hardware takes over
    GRAIN = 32768  # items that are worth a task of their own

# What a task returns. The flags of all tasks are or-ed.
cdef enum:
    OK = 0
    BAD_INDEX = 1
    OVERFLOW = 2
    DECLINED = 4  # the kernel would be inaccurate on this input, and has done nothing

cdef enum Kind:
    BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64
    FLOAT16, BFLOAT16, FLOAT32, FLOAT64

# Arithmetic is compiled for these types alone. Others are converted block by block.
ctypedef fused work_t:
    float
    double
    int64_t
    uint64_t

# Terms that are added one by one may also be int32.
ctypedef fused number_t:
    float
    double
    int64_t
    uint64_t
    int32_t


cdef inline intp work_size(Kind work) noexcept nogil:
    return 4 if work == FLOAT32 else 8


cdef inline intp ceil_div(intp a, intp b) noexcept nogil:
    return (a + b - 1) // b


cdef inline int bit_length(uint64_t value) noexcept nogil:
    return 64 - sk_leading_zeros(value) if value else 0


cdef inline uint64_t scrambled(intp key, int n_bits) noexcept nogil:
    return <uint64_t>key * 0x9E3779B97F4A7C15ULL >> (64 - n_bits)


cdef inline intp share(intp total, intp part, intp n_parts) noexcept nogil:
    """Return where `part` begins when `total` is cut evenly into `n_parts`."""
    return total // n_parts * part + min(part, total % n_parts)


cdef inline intp rows_ahead(intp row_bytes, intp most) noexcept nogil:
    """Return how early to prefetch scattered rows, so that about 100 cache lines are under way."""
    return min(most, 4 + 6144 // (row_bytes + 44))


cdef inline bint stay_close(uint64_t first, uint64_t last, uint64_t n) noexcept nogil:
    """Tell from their ends whether `n` keys are likely in order, which the hardware prefetches."""
    return last - first <= 8 * n


cdef inline void prefetch_bytes(const void* base, intp offset, intp n_bytes) noexcept nogil:
    cdef intp line
    for line in range(ceil_div(n_bytes, CACHE_LINE)):
        sk_prefetch(<uintptr_t>base + offset + line * CACHE_LINE)
    sk_prefetch(<uintptr_t>base + offset + n_bytes - 1)  # few rows begin on a cache line
