from libc.stdint cimport uint8_t

from sparsekit._kernels.runtime.common cimport intp

cdef intp find_set(const uint8_t* flags, intp n, intp* positions) noexcept nogil
