from libc.stdint cimport int32_t, int64_t

from sparsekit._kernels.access.tables cimport Table
from sparsekit._kernels.runtime.common cimport INT32, INT64, intp, sk_opaque
from sparsekit._kernels.runtime.streams cimport Streams, follow

ctypedef fused id_t:
    int32_t
    int64_t

cdef struct Axis:
    Table coordinates
    intp limit
    bint is_narrow  # it and the axes before it have 32-bit keys, which AVX2 multiplies well

cdef struct IndexView:
    Axis* axes
    intp n_axes
    intp length
    intp size
    bint drop
    bint is_packed  # a C array of points with up to 3 axes, in a shape of under 2**31 cells

cdef class Index:
    cdef IndexView view
    cdef Axis only_axis
    cdef readonly object columns
    cdef readonly tuple limits
    cdef readonly tuple origin
    cdef bint is_kept  # it is private, and will be used again

    cdef int set_up(self, columns, tuple limits, bint drop, tuple origin) except -1

cdef Index new_index(columns, tuple limits, bint drop, tuple origin)
cdef int load_keys(
    const IndexView* keys, intp start, intp n, intp dropped, intp* out
) noexcept nogil


cdef inline const Table* plain_ids(const IndexView* keys) noexcept nogil:
    """Return the ids if they are a C array of int32 or int64 that need only be checked."""
    cdef const Table* ids = &keys.axes.coordinates
    if keys.n_axes != 1 or keys.drop or ids.swapped or not ids.aligned:
        return NULL
    return ids if ids.row_stride == ids.item_size and ids.kind in (INT32, INT64) else NULL


cdef inline int64_t read_once(const id_t* address) noexcept nogil:
    return sk_opaque(address[0])


cdef inline void follow_keys(Streams* streams, const IndexView* keys) noexcept nogil:
    cdef intp a
    for a in range(1 if keys.is_packed else keys.n_axes):
        follow(streams, keys.axes[a].coordinates.data, keys.axes[a].coordinates.row_stride)
