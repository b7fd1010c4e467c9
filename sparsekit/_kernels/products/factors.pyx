"""Multiply each entry's value by a row of every dense factor, and sum the products at once.

No product is ever stored. A block of entries is staged as a weight and a pointer per factor. Then
each entry's rows are multiplied in registers, a tile of columns at a time, and added to its totals.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from sparsekit._kernels.access.index cimport Index, IndexView, load_keys
from sparsekit._kernels.products.operands cimport (
    first_row,
    is_value_type,
    narrow,
    total_t,
    value_t,
    widened,
)
from sparsekit._kernels.runtime.columns cimport Columns1, Columns2, Columns4, Columns8, Columns16
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    CACHED_BYTES,
    GRAIN,
    MAX_PREFETCHED,
    OK,
    intp,
    prefetch_bytes,
    share,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, run, slot
from sparsekit._kernels.runtime.scratch cimport desk
from sparsekit._kernels.sparse.lines cimport SLACK, Lines, number_lines

cnp.import_array()

cdef enum:
    MAX_FACTORS = 64
    STAGED = 256  # entries
    AHEAD = 12  # entries
    MAX_PIECES = 1024

ctypedef fused tile_t:
    Columns1
    Columns2
    Columns4
    Columns8
    Columns16

cdef enum Sum:
    OF_COLUMNS, OF_RUNS, BY_ID

cdef struct Factor:
    const char* data
    intp stride
    const IndexView* rows

cdef struct Job:
    Factor values
    Factor scalars[MAX_FACTORS]  # the factors of one column, which go into the weights
    Factor tables[MAX_FACTORS]  # those too large for the cache come first
    intp n_scalars, n_tables, n_uncached
    intp length, width
    int value_type
    Sum sum
    const intp* offsets
    const IndexView* ids
    char* out
    intp n_segments, row_bytes
    intp n_pieces, n_parts
    Slots partials  # the totals of every piece but the first

cdef struct Stage:
    double complex weights[STAGED]
    intp numbers[STAGED + AHEAD + SLACK]
    const char* rows[MAX_FACTORS][STAGED + AHEAD]


cdef inline int stage_block(
    const Job* job, Stage* stage, intp start, intp n, const value_t* like, total_t* weights
) noexcept nogil:
    cdef intp i, k, n_ahead = min(n + AHEAD, job.length - start)
    cdef Factor factor = job.values
    for i in range(n):
        weights[i] = widened((<value_t*>(factor.data + (start + i) * factor.stride))[0], weights)
    for k in range(job.n_scalars):
        factor = job.scalars[k]
        if load_keys(factor.rows, start, n, 0, stage.numbers):
            return BAD_INDEX
        for i in range(n):
            weights[i] = weights[i] * widened(
                (<value_t*>(factor.data + stage.numbers[i] * factor.stride))[0], weights
            )
    for k in range(job.n_tables):
        factor = job.tables[k]
        if load_keys(factor.rows, start, n_ahead, 0, stage.numbers):
            return BAD_INDEX
        for i in range(n_ahead):
            stage.rows[k][i] = factor.data + stage.numbers[i] * factor.stride
        for i in range(n_ahead, n + AHEAD):
            stage.rows[k][i] = factor.data
    return OK


cdef inline void add_tile(
    tile_t* tile, const Stage* stage, intp n_tables, intp entry, intp column, const value_t* row,
    total_t weight, total_t* totals,
) noexcept nogil:
    cdef total_t products[16]
    cdef intp c, k, width = sizeof(tile_t)
    row = <const value_t*>stage.rows[0][entry] + column
    for c in range(width):
        products[c] = widened(row[c], totals)
    for k in range(1, n_tables):
        row = <const value_t*>stage.rows[k][entry] + column
        for c in range(width):
            products[c] = products[c] * widened(row[c], totals)
    for c in range(width):
        totals[c] = totals[c] + weight * products[c]


cdef inline void add_product(
    const Job* job, const Stage* stage, intp n_tables, intp entry, const value_t* like,
    total_t weight, total_t* totals, intp step,
) noexcept nogil:
    """Add an entry's product to a row of totals, or with a `step` of 0, all its tiles to one."""
    cdef intp k, c = 0, width = job.width
    cdef intp n_bytes = min(width * <intp>sizeof(value_t), <intp>MAX_PREFETCHED)
    for k in range(job.n_uncached):
        prefetch_bytes(stage.rows[k][entry + AHEAD], 0, n_bytes)
    while c + 16 <= width:
        add_tile(<Columns16*>NULL, stage, n_tables, entry, c, like, weight, totals + c * step)
        c += 16
    if width & 8:
        add_tile(<Columns8*>NULL, stage, n_tables, entry, c, like, weight, totals + c * step)
        c += 8
    if width & 4:
        add_tile(<Columns4*>NULL, stage, n_tables, entry, c, like, weight, totals + c * step)
        c += 4
    if width & 2:
        add_tile(<Columns2*>NULL, stage, n_tables, entry, c, like, weight, totals + c * step)
        c += 2
    if width & 1:
        add_tile(<Columns1*>NULL, stage, n_tables, entry, c, like, weight, totals + c * step)


cdef inline void sum_block(
    const Job* job, const Stage* stage, intp n_tables, intp n, value_t* out, total_t* totals
) noexcept nogil:
    """Add each product to the totals of the segment in `stage.numbers`, or sum it into `out`."""
    cdef const total_t* weights = <const total_t*>stage.weights
    cdef total_t lanes[16]
    cdef intp i, c
    if job.sum != OF_COLUMNS:
        for i in range(n):
            add_product(
                job, stage, n_tables, i, out, weights[i], totals + stage.numbers[i] * job.width, 1
            )
        return
    for i in range(n):
        for c in range(16):
            lanes[c] = 0
        add_product(job, stage, n_tables, i, out, weights[i], &lanes[0], 0)
        for c in range(4):
            lanes[c] = (lanes[c] + lanes[c + 4]) + (lanes[c + 8] + lanes[c + 12])
        narrow((lanes[0] + lanes[2]) + (lanes[1] + lanes[3]), out + i)


cdef int sum_piece(const Job* job, intp piece, value_t* out, total_t* totals) noexcept nogil:
    cdef Stage* stage = <Stage*>desk()
    cdef total_t* weights = <total_t*>stage.weights
    cdef intp start = share(job.length, piece, job.n_pieces)
    cdef intp stop = share(job.length, piece + 1, job.n_pieces)
    cdef intp i, n, segment = 0, last
    if job.sum == OF_RUNS:
        segment = first_row(job.offsets, job.n_segments, piece, job.n_pieces)
        last = first_row(job.offsets, job.n_segments, piece + 1, job.n_pieces)
        start, stop = job.offsets[segment], job.offsets[last]
        memset(totals + segment * job.width, 0, (last - segment) * job.row_bytes)
    elif job.sum == BY_ID:
        if piece:
            totals = <total_t*>slot(&job.partials, piece - 1)
        memset(totals, 0, job.n_segments * job.row_bytes)
    while start < stop:
        n = min(<intp>STAGED, stop - start)
        if stage_block(job, stage, start, n, out, weights):
            return BAD_INDEX
        if job.sum == OF_RUNS:
            segment = number_lines(
                Lines(job.offsets, job.n_segments), segment, start, n, 1, <int64_t*>stage.numbers
            )
        elif job.sum == BY_ID and load_keys(job.ids, start, n, 0, stage.numbers):
            return BAD_INDEX
        if job.n_tables == 2:  # the constants make the usual counts faster
            sum_block(job, stage, 2, n, out + start, totals)
        elif job.n_tables == 3:
            sum_block(job, stage, 3, n, out + start, totals)
        elif job.n_tables:
            sum_block(job, stage, job.n_tables, n, out + start, totals)
        elif job.sum == OF_COLUMNS:
            for i in range(n):
                narrow(weights[i], out + start + i)
        else:
            for i in range(n):
                totals[stage.numbers[i]] = totals[stage.numbers[i]] + weights[i]
        start += n
    return OK


cdef int sum_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    if job.value_type == cnp.NPY_FLOAT32:
        return sum_piece(job, piece, <float*>job.out, <double*>job.out)
    if job.value_type == cnp.NPY_FLOAT64:
        return sum_piece(job, piece, <double*>job.out, <double*>job.out)
    if job.value_type == cnp.NPY_COMPLEX128:
        return sum_piece(job, piece, <double complex*>job.out, <double complex*>job.out)
    return sum_piece(job, piece, <int64_t*>job.out, <int64_t*>job.out)


cdef int join_task(void* context, intp part, intp worker) noexcept nogil:
    """Add the later pieces' totals to the first's, in order. Complex ones add as their parts."""
    cdef const Job* job = <Job*>context
    cdef intp i, piece, n = job.n_segments * job.row_bytes // 8
    cdef intp start = share(n, part, job.n_parts), stop = share(n, part + 1, job.n_parts)
    cdef char* out = job.out
    cdef const char* partial
    for piece in range(job.n_pieces - 1):
        partial = slot(&job.partials, piece)
        if cnp.PyTypeNum_ISINTEGER(job.value_type):
            for i in range(start, stop):
                (<int64_t*>out)[i] += (<const int64_t*>partial)[i]
        else:
            for i in range(start, stop):
                (<double*>out)[i] += (<const double*>partial)[i]
    return OK


cdef Factor describe_factor(cnp.ndarray array, const IndexView* rows) except *:
    assert cnp.PyArray_ISBEHAVED_RO(array)
    return Factor(cnp.PyArray_BYTES(array), cnp.PyArray_STRIDE(array, 0), rows)


@cython.final
cdef class Products:
    """The products ``values[e] * table[rows[e]] * ...``, for factors given as (table, rows).

    All arrays have one dtype: float32, float64, complex128 or an integer of 64 bits. A table has
    contiguous rows, of one column or of as many as the widest. Each method returns a status.
    """

    cdef Job job
    cdef tuple owners

    def __cinit__(self, cnp.ndarray values not None, list factors not None):
        cdef Job* job = &self.job
        cdef cnp.ndarray table
        cdef Index rows
        cdef Factor factor
        self.owners = values, tuple(factors)
        assert is_value_type(values) and len(factors) <= MAX_FACTORS
        job.values, job.value_type = describe_factor(values, NULL), cnp.PyArray_TYPE(values)
        job.length, job.width = len(values), 1
        for table, rows in factors:
            assert table.ndim == 2 and table.dtype == values.dtype and not rows.view.drop
            assert rows.view.length == job.length and rows.view.size == len(table)
            factor = describe_factor(table, &rows.view)
            if cnp.PyArray_DIM(table, 1) == 1:
                job.scalars[job.n_scalars] = factor
                job.n_scalars += 1
                continue
            assert cnp.PyArray_STRIDE(table, 1) == cnp.PyArray_ITEMSIZE(table)
            assert job.width in (1, cnp.PyArray_DIM(table, 1))
            job.width = cnp.PyArray_DIM(table, 1)
            job.tables[job.n_tables] = factor
            if cnp.PyArray_NBYTES(table) > CACHED_BYTES:
                job.tables[job.n_tables] = job.tables[job.n_uncached]
                job.tables[job.n_uncached] = factor
                job.n_uncached += 1
            job.n_tables += 1
        job.row_bytes = job.width * max(8, cnp.PyArray_ITEMSIZE(values))

    cdef int start(self, Sum sum, cnp.ndarray out, intp n_bytes) except -1:
        cdef Job* job = &self.job
        assert cnp.PyArray_ISCARRAY(out) and cnp.PyArray_NBYTES(out) == n_bytes
        job.sum, job.out, job.n_segments = sum, cnp.PyArray_BYTES(out), len(out)
        job.n_pieces = 1 + min(job.length * (job.width + 8) // (8 * GRAIN), <intp>MAX_PIECES)
        return 0

    def sum_columns(self, cnp.ndarray out not None):
        """Write the sum of each product's columns to `out`, which is like the values."""
        self.start(OF_COLUMNS, out, self.owners[0].nbytes)
        return run(sum_task, &self.job, self.job.n_pieces)

    def sum_runs(self, cnp.ndarray offsets not None, cnp.ndarray out not None):
        """Sum the products between trusted `offsets` into a table of totals."""
        assert cnp.PyArray_ISCARRAY_RO(offsets) and cnp.PyArray_ITEMSIZE(offsets) == sizeof(intp)
        self.start(OF_RUNS, out, (len(offsets) - 1) * self.job.row_bytes)
        self.job.offsets = <const intp*>cnp.PyArray_DATA(offsets)
        assert self.job.offsets[self.job.n_segments] == self.job.length
        return run(sum_task, &self.job, self.job.n_pieces)

    def sum_by_id(self, Index ids not None, intp n_pieces, cnp.ndarray out not None):
        """Sum the products into a table of totals, of which each piece has a copy."""
        cdef Job* job = &self.job
        assert ids.view.length == job.length and not ids.view.drop and n_pieces > 0
        self.start(BY_ID, out, ids.view.size * job.row_bytes)
        job.ids, job.n_pieces = &ids.view, n_pieces
        job.n_parts = 1 + (n_pieces - 1) * cnp.PyArray_SIZE(out) // (4 * GRAIN)
        _scratch = allocate_slots(&job.partials, n_pieces - 1, cnp.PyArray_NBYTES(out))
        return run(sum_task, job, n_pieces) or run(join_task, job, job.n_parts)
