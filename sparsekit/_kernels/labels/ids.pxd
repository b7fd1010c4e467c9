# Private int32 or int64 ids, of which -1 is a dropped row.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from sparsekit._kernels.access.items cimport Items
from sparsekit._kernels.runtime.common cimport intp

cdef enum:
    HAS_DROPPED = 8  # a task's status


cdef inline void read_ids(Items ids, intp start, intp n, int64_t* out) noexcept nogil:
    cdef intp i
    if ids.size == 8:
        memcpy(out, <int64_t*>ids.data + start, n * 8)
    else:
        for i in range(n):
            out[i] = (<int32_t*>ids.data)[start + i]


cdef inline int write_ids(Items ids, intp start, intp n, const int64_t* block) noexcept nogil:
    """Store a block, and return HAS_DROPPED if it has a -1."""
    cdef int64_t signs = 0
    cdef intp i
    for i in range(n):
        signs |= block[i]
        if ids.size == 8:
            (<int64_t*>ids.data)[start + i] = block[i]
        else:
            (<int32_t*>ids.data)[start + i] = <int32_t>block[i]
    return HAS_DROPPED if signs < 0 else 0
