"""Carry blocks between arrays of any number type and layout, and buffers of a work type.

Every kernel computes on such blocks. That is how a handful of compiled types serve all dtypes and
strides without a copy of the whole input.
"""

cimport numpy as cnp
from libc.stdint cimport (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)

from sparsekit._kernels.access.floats cimport (
    Bfloat,
    Half,
    from_bfloat,
    from_half,
    round_to_odd,
    sk_narrow_floats,
    sk_widen_halves,
    to_bfloat,
    to_half,
)
from sparsekit._kernels.access.items cimport Items, copy_items
from sparsekit._kernels.runtime cimport common
from sparsekit._kernels.runtime.common cimport (
    OK,
    OVERFLOW,
    Kind,
    intp,
    prefetch_bytes,
    work_size,
    work_t,
)

cnp.import_array()

cdef enum:
    ROWS_AHEAD = 16

ctypedef struct Bool:
    uint8_t bits

ctypedef fused stored_t:
    Bool
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t
    Half
    Bfloat
    float
    double

ctypedef struct Load:
    char unused
ctypedef struct Store:
    char unused

ctypedef fused way_t:
    Load
    Store

cdef struct Window:
    char* data
    intp row_stride, column_stride
    const intp* numbers
    intp n, width


cdef Kind kind_of(cnp.dtype dtype) except *:
    cdef int log_size = common.bit_length(dtype.itemsize) - 1
    if dtype.kind == b"m" or dtype.kind == b"M":
        return common.INT64
    if dtype.kind == b"b":
        return common.BOOL
    if dtype.kind == b"i" or dtype.kind == b"u":
        return <Kind>(common.INT8 + 2 * log_size + (dtype.kind == b"u"))
    if dtype.kind == b"f" and log_size <= 3:
        return common.FLOAT16 if log_size == 1 else <Kind>(common.FLOAT32 + log_size - 2)
    if (<object>dtype).type.__name__ == "bfloat16":
        return common.BFLOAT16
    raise TypeError(f"no kernel for dtype {dtype}")


cdef int describe(cnp.ndarray array, Table* table) except -1:
    """Fill `table` from an array of shape (rows,), (rows, columns) or (planes, rows, columns)."""
    cdef int ndim = cnp.PyArray_NDIM(array)
    cdef cnp.npy_intp* shape = cnp.PyArray_DIMS(array)
    cdef cnp.npy_intp* strides = cnp.PyArray_STRIDES(array)
    cdef int along = ndim == 3
    assert 1 <= ndim <= 3
    table.data = cnp.PyArray_BYTES(array)
    table.kind = kind_of(array.descr)
    table.item_size = cnp.PyArray_ITEMSIZE(array)
    table.swapped = cnp.PyArray_ISBYTESWAPPED(array)
    table.aligned = cnp.PyArray_ISALIGNED(array)
    table.n_planes = shape[0] if along else 1
    table.plane_stride = strides[0] if along else 0
    table.n_rows = shape[along]
    table.row_stride = strides[along]
    table.width = shape[ndim - 1] if ndim > 1 else 1
    table.column_stride = strides[ndim - 1] if table.width > 1 else table.item_size
    return 0


cdef inline work_t clamp(work_t value, int64_t low, int64_t high) noexcept nogil:
    if work_t is not uint64_t:
        value = <work_t>low if value < <work_t>low else value
    return <work_t>high if value > <work_t>high else value


cdef inline bint carry_item(way_t* way, stored_t* item, work_t* value) noexcept nogil:
    """Convert one item, and tell whether it did not fit. Narrow integers saturate."""
    cdef work_t exact, fitted
    cdef int64_t low = 0, span = 1LL << 8 * min(sizeof(stored_t), 4)
    cdef float single
    cdef bint misfit = False
    if way_t is Load:
        if stored_t is Bool:
            value[0] = item.bits != 0
        elif stored_t is Half:
            value[0] = <work_t>from_half(item.bits)
        elif stored_t is Bfloat:
            value[0] = <work_t>from_bfloat(item.bits)
        else:
            value[0] = <work_t>item[0]
    elif stored_t is Half or stored_t is Bfloat:
        single = <float>value[0] if work_t is float else round_to_odd(<double>value[0])
        item.bits = to_half(single) if stored_t is Half else to_bfloat(single)
    elif stored_t is float or stored_t is double or stored_t is int64_t or stored_t is uint64_t:
        item[0] = <stored_t>value[0]
    else:
        if stored_t is Bool:
            item.bits = value[0] > 0
        else:
            if stored_t is int8_t or stored_t is int16_t or stored_t is int32_t:
                low = -(span >> 1)
            exact = value[0]
            fitted = clamp(exact, low, low + span - 1)
            item[0] = <stored_t>fitted
            misfit = fitted != exact
    return misfit


cdef inline bint carry_run(way_t* way, stored_t* items, work_t* values, intp n) noexcept nogil:
    cdef intp i, done = 0
    cdef int misfit = 0
    if stored_t is Half and work_t is float:
        if way_t is Load:
            done = sk_widen_halves(items, values, n)
        else:
            done = sk_narrow_floats(items, values, n)
    for i in range(done, n):
        misfit |= carry_item(way, items + i, values + i)
    return misfit


cdef bint carry_window(way_t* way, stored_t* like, Window window, work_t* values) noexcept nogil:
    cdef intp i, c, size = sizeof(stored_t)
    cdef intp n = window.n, width = window.width, stride = window.row_stride
    cdef const intp* numbers = window.numbers
    cdef bint is_dense = window.column_stride == size
    cdef char* row
    cdef work_t repeated
    cdef int misfit = 0
    if numbers == NULL and is_dense and stride == width * size:
        n, width = 1, n * width
    elif way_t is Load and width == 1 and stride == 0 and n:
        carry_item(way, <stored_t*>window.data, &repeated)
        for i in range(n):
            values[i] = repeated
        return False
    elif width == 1 and numbers == NULL:
        for i in range(n):
            misfit |= carry_item(way, <stored_t*>(window.data + i * stride), values + i)
        return misfit
    elif width == 1:
        for i in range(n):
            misfit |= carry_item(way, <stored_t*>(window.data + numbers[i] * stride), values + i)
        return misfit
    cdef bint prefetches = way_t is Load and numbers != NULL and is_dense
    for i in range(min(n, <intp>ROWS_AHEAD) if prefetches else 0):
        prefetch_bytes(window.data, numbers[i] * stride, width * size)
    for i in range(n):
        row = window.data + (numbers[i] if numbers else i) * stride
        if is_dense:
            if prefetches and i + ROWS_AHEAD < n:
                prefetch_bytes(window.data, numbers[i + ROWS_AHEAD] * stride, width * size)
            misfit |= carry_run(way, <stored_t*>row, values, width)
        else:
            for c in range(width):
                misfit |= carry_item(way, <stored_t*>(row + c * window.column_stride), values + c)
        values += width
    return misfit


cdef bint carry_kind(way_t* way, Kind kind, Window window, work_t* values) noexcept nogil:
    if kind == common.FLOAT32:
        return carry_window(way, <float*>NULL, window, values)
    if kind == common.FLOAT64:
        return carry_window(way, <double*>NULL, window, values)
    if kind == common.INT64:
        return carry_window(way, <int64_t*>NULL, window, values)
    if kind == common.UINT64:
        return carry_window(way, <uint64_t*>NULL, window, values)
    if kind == common.INT32:
        return carry_window(way, <int32_t*>NULL, window, values)
    if kind == common.UINT32:
        return carry_window(way, <uint32_t*>NULL, window, values)
    if kind == common.INT16:
        return carry_window(way, <int16_t*>NULL, window, values)
    if kind == common.UINT16:
        return carry_window(way, <uint16_t*>NULL, window, values)
    if kind == common.INT8:
        return carry_window(way, <int8_t*>NULL, window, values)
    if kind == common.UINT8:
        return carry_window(way, <uint8_t*>NULL, window, values)
    if kind == common.FLOAT16:
        return carry_window(way, <Half*>NULL, window, values)
    if kind == common.BFLOAT16:
        return carry_window(way, <Bfloat*>NULL, window, values)
    return carry_window(way, <Bool*>NULL, window, values)


cdef bint carry(way_t* way, Kind kind, Window window, Kind work, void* block) noexcept nogil:
    if work == common.FLOAT32:
        return carry_kind(way, kind, window, <float*>block)
    if work == common.FLOAT64:
        return carry_kind(way, kind, window, <double*>block)
    if work == common.INT64:
        return carry_kind(way, kind, window, <int64_t*>block)
    return carry_kind(way, kind, window, <uint64_t*>block)


cdef inline Window window_on(const Table* table, Lane lane, Rows rows) noexcept nogil:
    return Window(
        address(table, lane, 0 if rows.numbers else rows.first),
        table.row_stride, table.column_stride, rows.numbers, rows.n, lane.width,
    )


cdef void load_bytewise(const Table* table, Window window, Kind work, char* block) noexcept nogil:
    """Load unaligned or byte-swapped items, by way of a clean copy of a few rows."""
    cdef uint64_t clean[common.MAX_WIDTH]
    cdef intp size = table.item_size, flip = size - 1 if table.swapped else 0
    cdef intp i, c, b, n = 0
    cdef const char* row
    for i in range(window.n):
        row = window.data + (window.numbers[i] if window.numbers else i) * window.row_stride
        for c in range(window.width):
            for b in range(size):
                (<char*>clean)[(n + c) * size + b] = row[c * window.column_stride + (b ^ flip)]
        n += window.width
        if n + window.width > common.MAX_WIDTH or i + 1 == window.n:
            carry(<Load*>NULL, table.kind, Window(<char*>clean, 0, size, NULL, 1, n), work, block)
            block += n * work_size(work)
            n = 0


cdef void load(const Table* table, Lane lane, Rows rows, Kind work, void* block) noexcept nogil:
    """Fill `block`, row after row, with a lane's items as the type `work`."""
    cdef intp row_bytes = lane.width * table.item_size
    cdef bint is_cached = table.n_rows * row_bytes <= 2 * common.CACHED_BYTES
    if rows.numbers != NULL and (row_bytes <= 32 or is_cached) and has_plain_rows(table, work):
        copy_items(
            Items(<char*>block, row_bytes, row_bytes), NULL,
            Items(address(table, lane, 0), table.row_stride, row_bytes), rows.numbers, rows.n,
        )
    elif table.aligned and not table.swapped:
        carry(<Load*>NULL, table.kind, window_on(table, lane, rows), work, block)
    else:
        load_bytewise(table, window_on(table, lane, rows), work, <char*>block)


cdef int store(const Table* table, Lane lane, Rows rows, Kind work, void* block) noexcept nogil:
    """Do the reverse of `load`. The table must be aligned and in native byte order."""
    if carry(<Store*>NULL, table.kind, window_on(table, lane, rows), work, block):
        return OVERFLOW
    return OK


cdef int check_fit(const Table* table, Kind work, void* block, intp n) noexcept nogil:
    """Return what storing `n` items would, and spoil them instead of writing the table."""
    cdef Window window = Window(<char*>block, work_size(work), table.item_size, NULL, n, 1)
    return OVERFLOW if carry(<Store*>NULL, table.kind, window, work, block) else OK
