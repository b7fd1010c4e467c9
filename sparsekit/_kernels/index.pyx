"""Read ids and coordinates as checked flat keys.

`load_keys` is the only way in which a kernel reads a caller's indices. It checks the very value
that it hands on, so not even an array that another thread is changing can lead a kernel astray.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t, uint64_t

from sparsekit._kernels.common cimport BAD_INDEX, BLOCK, INT32, INT64, OK, intp, prefetch_bytes
from sparsekit._kernels.tables cimport Lane, Rows, Table, describe, load

cnp.import_array()

ctypedef fused coordinate_t:
    int32_t
    int64_t


@cython.final
@cython.no_gc
cdef class Index:
    """Coordinates within `limits`, which kernels read as row-major keys below `size`.

    `columns` is one array of ids, an array of shape (length, axes), or a tuple with an array per
    axis. With `drop`, coordinates out of range are skipped instead of reported. `origin` is
    kept for whoever words that report.
    """

    def __cinit__(self, columns, tuple limits, bint drop=False, tuple origin=None):
        cdef intp a, n_axes = len(limits)
        cdef Table* table
        cdef bint is_tuple = type(columns) is tuple
        self.columns, self.limits, self.origin = columns, limits, origin
        self.keys = Keys(&self.only_axis, n_axes, len(columns[0] if is_tuple else columns), 1, drop)
        if n_axes > 1:
            self.keys.axes = <Axis*>PyMem_Malloc(n_axes * sizeof(Axis))
            if self.keys.axes == NULL:
                raise MemoryError
        for a in range(n_axes):
            table = &self.keys.axes[a].coordinates
            describe(columns[a] if is_tuple else columns, table)
            assert table.n_rows == self.keys.length and table.width == (1 if is_tuple else n_axes)
            if not is_tuple:
                table.data += a * table.column_stride
            table.column_stride = table.item_size
            self.keys.axes[a].limit = limits[a]
            with cython.overflowcheck(True):
                self.keys.size = self.keys.size * self.keys.axes[a].limit

    def __dealloc__(self):
        if self.keys.axes != &self.only_axis:
            PyMem_Free(self.keys.axes)

    def __len__(self):
        return self.keys.length

    @property
    def size(self):
        return self.keys.size

    @property
    def drop(self):
        return self.keys.drop


cdef inline bint append_axis(
    const coordinate_t* coordinates, intp step, intp n, intp limit, bint is_first, intp* keys
) noexcept nogil:
    """Extend `keys` by one axis, and tell whether all of its coordinates were in range."""
    cdef int64_t value, signs = 0
    cdef intp i
    for i in range(n):
        value = coordinates[i * step]
        signs |= value | limit - 1 - value  # negative unless 0 <= value < limit
        keys[i] = value if is_first else keys[i] * limit + value
    return signs >= 0


cdef inline bint append_in_place(
    const coordinate_t* coordinates, intp step, intp n, intp limit, bint is_first, intp* keys
) noexcept nogil:
    if step != 1:
        return append_axis(coordinates, step, n, limit, is_first, keys)
    prefetch_bytes(coordinates, n * sizeof(coordinate_t), n * sizeof(coordinate_t))
    return append_axis(coordinates, 1, n, limit, is_first, keys)


cdef bint load_valid(const Keys* keys, intp start, intp n, intp* out) noexcept nogil:
    cdef int64_t widened[BLOCK]
    cdef const Table* table
    cdef const char* first
    cdef intp a, limit, stride
    cdef bint is_native, valid
    for a in range(keys.n_axes):
        table, limit = &keys.axes[a].coordinates, keys.axes[a].limit
        stride = table.row_stride
        first = table.data + start * stride
        is_native = table.aligned and not table.swapped
        if is_native and table.kind == INT64:
            valid = append_in_place(<const int64_t*>first, stride // 8, n, limit, a == 0, out)
        elif is_native and table.kind == INT32:
            valid = append_in_place(<const int32_t*>first, stride // 4, n, limit, a == 0, out)
        else:
            load(table, Lane(0, 0, 1), Rows(start, NULL, n), INT64, widened)
            valid = append_axis(&widened[0], 1, n, limit, a == 0, out)
        if not valid:
            return False
    return True


cdef void load_dropping(
    const Keys* keys, intp start, intp n, intp dropped, intp* out
) noexcept nogil:
    cdef int64_t widened[BLOCK]
    cdef intp a, i, limit
    cdef bint valid
    for i in range(n):
        out[i] = 0
    for a in range(keys.n_axes):
        load(&keys.axes[a].coordinates, Lane(0, 0, 1), Rows(start, NULL, n), INT64, widened)
        limit = keys.axes[a].limit
        for i in range(n):
            valid = (<uint64_t>widened[i] < <uint64_t>limit) & (out[i] >= 0)
            out[i] = out[i] * limit + widened[i] if valid else -1
    for i in range(n):
        out[i] = dropped if out[i] < 0 else out[i]


cdef int load_keys(const Keys* keys, intp start, intp n, intp dropped, intp* out) noexcept nogil:
    """Write `n` keys from `start` on, each either below `keys.size` or equal to `dropped`."""
    cdef intp length, done = 0
    while done < n:
        length = min(<intp>BLOCK, n - done)
        if keys.n_axes == 0 or not load_valid(keys, start + done, length, out + done):
            if keys.n_axes and not keys.drop:
                return BAD_INDEX
            load_dropping(keys, start + done, length, dropped, out + done)
        done += length
    return OK
