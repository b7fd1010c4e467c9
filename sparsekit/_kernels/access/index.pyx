"""Read ids and coordinates as checked flat keys.

`load_keys` checks the very value that it hands on, as must any loop that reads `plain_ids`, through
`read_once`. So not even an array that another thread is changing can lead a kernel astray.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport INT32_MAX, UINT32_MAX, int32_t, int64_t, uint32_t, uint64_t

from sparsekit._kernels.access.tables cimport Lane, Rows, Table, describe, load
from sparsekit._kernels.runtime.columns cimport Columns1, Columns2, Columns3
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    INT32,
    INT64,
    OK,
    intp,
    sk_forget_memory,
)

cnp.import_array()

ctypedef fused depth_t:
    Columns1
    Columns2
    Columns3


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Index:
    """Coordinates within `limits`, which kernels read as row-major keys below `size`.

    `columns` is one array of ids, an array of shape (length, axes), or a tuple with an array per
    axis. With `drop`, coordinates out of range are skipped instead of reported. `origin` is
    kept for whoever words that report.
    """

    def __init__(self, columns, tuple limits, bint drop=False, tuple origin=None):
        assert self.limits is None
        self.set_up(columns, limits, drop, origin)

    cdef int set_up(self, columns, tuple limits, bint drop, tuple origin) except -1:
        cdef intp a, n_axes = len(limits)
        cdef Table* table
        cdef bint is_tuple = type(columns) is tuple
        self.columns, self.limits, self.origin = columns, limits, origin
        self.view = IndexView(
            &self.only_axis, n_axes, len(columns[0] if is_tuple else columns), 1, drop, False
        )
        if n_axes > 1:
            self.view.axes = <Axis*>PyMem_Malloc(n_axes * sizeof(Axis))
            if self.view.axes == NULL:
                raise MemoryError
        for a in range(n_axes):
            table = &self.view.axes[a].coordinates
            describe(columns[a] if is_tuple else columns, table)
            assert table.n_rows == self.view.length and table.width == (1 if is_tuple else n_axes)
            if not is_tuple:
                table.data += a * table.column_stride
            table.column_stride = table.item_size
            self.view.axes[a].limit = limits[a]
            self.view.axes[a].is_narrow = max(self.view.size, self.view.axes[a].limit) <= UINT32_MAX
            with cython.overflowcheck(True):
                self.view.size = self.view.size * self.view.axes[a].limit
        if 1 <= n_axes <= (1 if is_tuple else 3) and 0 < self.view.size <= INT32_MAX:
            self.view.is_packed = cnp.PyArray_IS_C_CONTIGUOUS(columns[0] if is_tuple else columns)
        return 0

    def __dealloc__(self):
        if self.view.axes != &self.only_axis:
            PyMem_Free(self.view.axes)

    def __len__(self):
        return self.view.length

    @property
    def size(self):
        return self.view.size

    @property
    def drop(self):
        return self.view.drop


cdef Index new_index(columns, tuple limits, bint drop, tuple origin):
    cdef Index index = Index.__new__(Index)
    index.set_up(columns, limits, drop, origin)
    return index


cdef inline bint append_axis(
    const id_t* coordinates, intp step, intp n, const IndexView* keys, intp axis, intp* out
) noexcept nogil:
    """Extend the keys in `out` by one axis, and tell whether its coordinates were all in range."""
    cdef intp i, limit = keys.axes[axis].limit
    cdef id_t value, signs = 0, last = min(limit - 1, INT32_MAX) if id_t is int32_t else limit - 1
    cdef bint is_narrow = keys.axes[axis].is_narrow
    for i in range(n):
        value = coordinates[i * step]
        signs |= value | last - value  # negative unless 0 <= value <= last
        if axis == 0:
            out[i] = value
        elif is_narrow:
            out[i] = <uint64_t><uint32_t>out[i] * <uint32_t>limit + value
        else:
            out[i] = out[i] * limit + value
    return signs >= 0


cdef inline bint append_in_place(
    const id_t* coordinates, intp step, intp n, const IndexView* keys, intp axis, intp* out
) noexcept nogil:
    if step == 1:
        return append_axis(coordinates, 1, n, keys, axis, out)
    return append_axis(coordinates, step, n, keys, axis, out)


cdef inline bint load_packed(
    depth_t* depth, const id_t* coordinates, intp n, const IndexView* keys, intp* out
) noexcept nogil:
    """Flatten the rows of a C array of points, in a shape of under 2**31 cells, in one pass."""
    cdef id_t x, y, z, signs = 0
    cdef id_t n_x = keys.axes[0].limit, n_y = 1 if depth_t is Columns1 else keys.axes[1].limit
    cdef id_t n_z = keys.axes[2].limit if depth_t is Columns3 else 1
    cdef uint32_t key, last = keys.size - 1
    cdef intp i
    for i in range(n):
        x = coordinates[i * sizeof(depth_t)]
        y = 0 if depth_t is Columns1 else coordinates[i * sizeof(depth_t) + 1]
        z = coordinates[i * sizeof(depth_t) + 2] if depth_t is Columns3 else 0
        signs |= x | n_x - 1 - x | y | n_y - 1 - y | z | n_z - 1 - z
        key = (<uint32_t>x * <uint32_t>n_y + <uint32_t>y) * <uint32_t>n_z + <uint32_t>z
        out[i] = min(key, last)  # for the same reason as are_below
    return signs >= 0


cdef bint load_points(
    const id_t* coordinates, intp n, const IndexView* keys, intp* out
) noexcept nogil:
    if keys.n_axes == 1:
        return load_packed(<Columns1*>NULL, coordinates, n, keys, out)
    if keys.n_axes == 2:
        return load_packed(<Columns2*>NULL, coordinates, n, keys, out)
    return load_packed(<Columns3*>NULL, coordinates, n, keys, out)


cdef bint are_below(const intp* keys, intp n, intp size) noexcept nogil:
    """Check finished keys, since the compiler may have read a coordinate anew to check it."""
    cdef intp i, signs = 0
    sk_forget_memory()
    for i in range(n):
        signs |= keys[i] | size - 1 - keys[i]
    return signs >= 0


cdef bint load_valid(const IndexView* keys, intp start, intp n, intp* out) noexcept nogil:
    cdef int64_t widened[BLOCK]
    cdef const Table* table
    cdef const char* first
    cdef intp a, stride
    cdef bint is_native, valid
    for a in range(keys.n_axes):
        table = &keys.axes[a].coordinates
        stride = table.row_stride
        first = table.data + start * stride
        is_native = table.aligned and not table.swapped
        if is_native and table.kind == INT64:
            if keys.is_packed:
                return load_points(<const int64_t*>first, n, keys, out)
            valid = append_in_place(<const int64_t*>first, stride // 8, n, keys, a, out)
        elif is_native and table.kind == INT32:
            if keys.is_packed:
                return load_points(<const int32_t*>first, n, keys, out)
            valid = append_in_place(<const int32_t*>first, stride // 4, n, keys, a, out)
        else:
            load(table, Lane(0, 0, 1), Rows(start, NULL, n), INT64, widened)
            valid = append_axis(&widened[0], 1, n, keys, a, out)
        if not valid:
            return False
    return are_below(out, n, keys.size)


cdef void load_dropping(
    const IndexView* keys, intp start, intp n, intp dropped, intp* out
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


cdef int load_keys(
    const IndexView* keys, intp start, intp n, intp dropped, intp* out
) noexcept nogil:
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
