"""Multiply a complex matrix in rows by a vector. With one number for each entry, staging would
double the cost, so a single loop checks, gathers, multiplies and sums.
"""

cimport numpy as cnp
from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint64_t

from sparsekit._kernels.access.index cimport Index, id_t, plain_ids, read_once
from sparsekit._kernels.access.tables cimport Table
from sparsekit._kernels.products.operands cimport first_row
from sparsekit._kernels.runtime.common cimport BAD_INDEX, DECLINED, GRAIN, OK, intp, sk_unlikely
from sparsekit._kernels.runtime.pool cimport run

cnp.import_array()

cdef struct Job:
    const intp* offsets
    const Table* columns
    const char* values
    const char* vector
    char* out
    intp n_rows, n_columns, n_pieces
    bint is_single


cdef inline int sum_rows(
    Job job, const id_t* columns, const floating* values, intp first, intp stop
) noexcept nogil:
    """A complex item is two parts. Totals are float64, in the order of the entries."""
    cdef const floating* vector = <const floating*>job.vector
    cdef floating* out = <floating*>job.out
    cdef double by_real[2]
    cdef double by_imaginary[2]
    cdef uint64_t column
    cdef intp row, i, k
    for row in range(first, stop):
        for k in range(2):
            by_real[k] = by_imaginary[k] = 0
        for i in range(job.offsets[row], job.offsets[row + 1]):
            column = read_once(columns + i)
            if sk_unlikely(column >= <uint64_t>job.n_columns):
                return BAD_INDEX
            for k in range(2):
                by_real[k] += <double>values[2 * i] * vector[2 * column + k]
                by_imaginary[k] += <double>values[2 * i + 1] * vector[2 * column + k]
        out[2 * row] = <floating>(by_real[0] - by_imaginary[1])
        out[2 * row + 1] = <floating>(by_real[1] + by_imaginary[0])
    return OK


cdef int sum_piece(const Job* job, intp piece, const id_t* columns) noexcept nogil:
    cdef intp first = first_row(job.offsets, job.n_rows, piece, job.n_pieces)
    cdef intp stop = first_row(job.offsets, job.n_rows, piece + 1, job.n_pieces)
    if job.is_single:
        return sum_rows(job[0], columns, <const float*>job.values, first, stop)
    return sum_rows(job[0], columns, <const double*>job.values, first, stop)


cdef int piece_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    if job.columns.item_size == 4:
        return sum_piece(job, piece, <const int32_t*>job.columns.data)
    return sum_piece(job, piece, <const int64_t*>job.columns.data)


def multiply(
    cnp.ndarray offsets not None, Index columns not None, cnp.ndarray values not None,
    cnp.ndarray vector not None, cnp.ndarray out not None,
):
    """Write each row's dot product, given trusted offsets, and return a status.

    It declines all but native C arrays that are all complex64, or all complex128.
    """
    cdef int kind = cnp.PyArray_TYPE(out)
    cdef Job job = Job(
        <const intp*>cnp.PyArray_DATA(offsets), plain_ids(&columns.view), cnp.PyArray_BYTES(values),
        cnp.PyArray_BYTES(vector), cnp.PyArray_BYTES(out), len(out), columns.view.size,
        1 + len(values) // GRAIN, kind == cnp.NPY_COMPLEX64,
    )
    if job.columns == NULL or kind not in (cnp.NPY_COMPLEX64, cnp.NPY_COMPLEX128):
        return DECLINED
    for array in values, vector:
        if cnp.PyArray_TYPE(array) != kind or not cnp.PyArray_ISCARRAY_RO(array):
            return DECLINED
    assert cnp.PyArray_ISCARRAY(out) and cnp.PyArray_ISCARRAY_RO(offsets)
    assert len(offsets) == job.n_rows + 1 and len(vector) == job.n_columns
    assert job.offsets[job.n_rows] == len(values) == columns.view.length
    return run(piece_task, &job, job.n_pieces)
