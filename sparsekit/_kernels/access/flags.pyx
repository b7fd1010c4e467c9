"""Find the positions of set flags, eight flags at a time and without a branch on any."""

from libc.stdint cimport uint8_t, uint64_t

from sparsekit._kernels.runtime.common cimport BLOCK, intp

# For each pattern of eight flags, where they are set and how many are.
cdef intp POSITIONS[256][8]
cdef uint8_t COUNTS[256]


cdef void fill_tables() noexcept:
    cdef int pattern, bit
    for pattern in range(256):
        for bit in range(8):
            if pattern >> bit & 1:
                POSITIONS[pattern][COUNTS[pattern]] = bit
                COUNTS[pattern] += 1


fill_tables()


cdef intp find_set(const uint8_t* flags, intp n, intp* positions) noexcept nogil:
    """Write where up to BLOCK flags are not zero, and return how many. `positions` holds BLOCK."""
    cdef uint64_t words[BLOCK >> 3]
    cdef uint8_t* bits = <uint8_t*>words
    cdef intp offsets[8]
    cdef intp i, word, pattern, n_set = 0
    if n & 7:
        words[n >> 3] = 0
    for i in range(n):
        bits[i] = flags[i] != 0
    for word in range((n + 7) >> 3):
        pattern = words[word] * 0x0102040810204080ULL >> 56  # one bit from each byte
        for i in range(8):
            offsets[i] = POSITIONS[pattern][i] + 8 * word
        for i in range(8):
            positions[n_set + i] = offsets[i]
        n_set += COUNTS[pattern]
    return n_set
