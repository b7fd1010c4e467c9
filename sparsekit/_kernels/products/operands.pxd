# What the products share: their number types, and how they cut rows into pieces.

cimport numpy as cnp
from libc.stdint cimport int64_t

from sparsekit._kernels.runtime.common cimport intp, share

ctypedef float complex complex64_t
ctypedef double complex complex128_t

# Unsigned integers are multiplied as signed ones, which wrap to the same bits.
ctypedef fused value_t:
    float
    double
    int64_t
    complex64_t
    complex128_t

# Sums are kept in the widest type of the values' kind.
ctypedef fused total_t:
    double
    int64_t
    complex128_t


cdef inline total_t widened(value_t value, const total_t* like) noexcept nogil:
    if value_t is total_t or (value_t is float and total_t is double):
        return value
    elif value_t is complex64_t and total_t is complex128_t:
        return <total_t>value
    else:
        return 0  # Cython makes every pair of types, but no other is called


cdef inline void narrow(total_t total, value_t* out) noexcept nogil:
    if value_t is total_t or (value_t is float and total_t is double):
        out[0] = <value_t>total
    elif value_t is complex64_t and total_t is complex128_t:
        out[0] = <value_t>total


cdef inline intp first_row(
    const intp* offsets, intp n_rows, intp piece, intp n_pieces
) noexcept nogil:
    """Return where a piece of whole rows begins, counting a row like one more entry."""
    cdef intp middle, low = 0, high = n_rows
    cdef intp cost = share(offsets[n_rows] + n_rows, piece, n_pieces)
    while low < high:
        middle = (low + high) // 2
        if offsets[middle] + middle < cost:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline bint is_value_type(cnp.ndarray array) noexcept:
    if cnp.PyArray_ISINTEGER(array):
        return cnp.PyArray_ITEMSIZE(array) == 8
    return cnp.PyArray_TYPE(array) in (
        cnp.NPY_FLOAT32, cnp.NPY_FLOAT64, cnp.NPY_COMPLEX64, cnp.NPY_COMPLEX128
    )


cdef inline intp total_size(cnp.ndarray values) noexcept:
    return 16 if cnp.PyArray_ISCOMPLEX(values) else 8
