cimport numpy as cnp

from sparsekit._kernels.runtime.common cimport MAX_WIDTH, Kind, ceil_div, intp

# An array seen as (planes, rows, columns). Reductions run along the rows.
cdef struct Table:
    char* data
    intp n_planes, n_rows, width
    intp plane_stride, row_stride, column_stride
    intp item_size
    Kind kind
    bint swapped
    bint aligned

# Up to MAX_WIDTH columns of one plane. Lanes are independent of each other.
cdef struct Lane:
    intp plane, column, width

# `n` rows: those listed in `numbers`, or those from `first` on if it is NULL.
cdef struct Rows:
    intp first
    const intp* numbers
    intp n

cdef Kind kind_of(cnp.dtype dtype) except *
cdef int describe(cnp.ndarray array, Table* table) except -1
cdef void load(const Table* table, Lane lane, Rows rows, Kind work, void* block) noexcept nogil
cdef int store(const Table* table, Lane lane, Rows rows, Kind work, void* block) noexcept nogil
cdef int check_fit(const Table* table, Kind work, void* block, intp n) noexcept nogil


cdef inline Rows rows_after(Rows rows) noexcept nogil:
    rows.first += rows.n
    if rows.numbers:
        rows.numbers += rows.n
    return rows


cdef inline intp count_lanes(const Table* table) noexcept nogil:
    return table.n_planes * ceil_div(table.width, MAX_WIDTH)


cdef inline Lane lane_at(const Table* table, intp number) noexcept nogil:
    cdef intp per_plane = ceil_div(table.width, MAX_WIDTH)
    cdef intp column = number % per_plane * MAX_WIDTH
    return Lane(number // per_plane, column, min(<intp>MAX_WIDTH, table.width - column))


cdef inline char* address(const Table* table, Lane lane, intp row) noexcept nogil:
    return table.data + (
        lane.plane * table.plane_stride + row * table.row_stride + lane.column * table.column_stride
    )


cdef inline bint has_plain_rows(const Table* table, Kind work) noexcept nogil:
    """Tell whether each row can be used where it lies, as a C array of the type `work`."""
    return (
        table.kind == work and table.aligned and not table.swapped
        and table.column_stride == table.item_size
    )


cdef inline bint is_plain_block(const Table* table, Lane lane, Kind work) noexcept nogil:
    return has_plain_rows(table, work) and table.row_stride == lane.width * table.item_size


cdef inline const char* view_or_load(
    const Table* table, Lane lane, Rows rows, Kind work, void* buffer
) noexcept nogil:
    if rows.numbers == NULL and is_plain_block(table, lane, work):
        return address(table, lane, rows.first)
    load(table, lane, rows, work, buffer)
    return <const char*>buffer
