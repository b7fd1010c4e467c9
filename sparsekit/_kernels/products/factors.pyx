"""Multiply each entry's value by a row of every dense factor, and sum the products at once.

No product is ever stored. A block of entries is staged as weights and addresses of rows. Then a
tile of a constant number of columns runs down the block, and multiplies the rows in registers.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from sparsekit._kernels.access.index cimport Index, IndexView, follow_keys, load_keys
from sparsekit._kernels.products.operands cimport (
    complex64_t,
    complex128_t,
    first_row,
    is_value_type,
    narrow,
    total_size,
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
    sk_unlikely,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, run, slot
from sparsekit._kernels.runtime.scratch cimport desk
from sparsekit._kernels.runtime.streams cimport CHUNK, Streams, follow, prefetch_chunk

cnp.import_array()

cdef enum:
    MAX_FACTORS = 64
    STAGED = 256  # entries
    AHEAD = 16  # entries
    PITCH = STAGED + AHEAD
    MAX_PIECES = 1024
    MAX_CHAINED = 512  # columns, so that each of 16 chains sums at most 32 float32 terms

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
    Factor scalars[MAX_FACTORS]  # those of one column among wider ones, which go into the weights
    Factor tables[MAX_FACTORS]
    intp n_scalars, n_tables
    intp length, width
    int value_type
    Streams streams
    Sum sum
    const intp* offsets
    const IndexView* ids
    char* out
    intp n_segments, row_bytes
    intp n_pieces, n_parts
    Slots partials  # the totals of every piece but the first

cdef struct Stage:
    complex128_t weights[STAGED]
    intp addresses[(1 + MAX_FACTORS) * PITCH]  # of each entry's totals, and then of its rows
    uint64_t scattered  # a bit for each table whose rows are worth prefetching

# Some staged entries. It is passed by value, so that the compiler knows that no store changes it.
cdef struct Block:
    const void* weights
    const intp* addresses
    uint64_t scattered
    intp n_tables, start, n, width


cdef inline int stage_addresses(Factor factor, intp start, intp n, intp* out) noexcept nogil:
    cdef intp i, first = <intp>factor.data
    if load_keys(factor.rows, start, n, 0, out):
        return BAD_INDEX
    if <uint64_t>(factor.rows.size | factor.stride) <= UINT32_MAX:  # which AVX2 multiplies well
        for i in range(n):
            out[i] = first + <uint64_t><uint32_t>out[i] * <uint32_t>factor.stride
    else:
        for i in range(n):
            out[i] = first + out[i] * factor.stride
    return OK


cdef int stage_tables(const Job* job, Stage* stage, intp start, intp n) noexcept nogil:
    cdef intp k, n_bytes, n_ahead = min(n + AHEAD, job.length - start)
    cdef intp* addresses
    stage.scattered = 0
    for k in range(job.n_tables):
        addresses = stage.addresses + (1 + k) * PITCH
        n_bytes = job.tables[k].rows.size * max(job.tables[k].stride, -job.tables[k].stride)
        if stage_addresses(job.tables[k], start, n_ahead, addresses):
            return BAD_INDEX
        memset(addresses + n_ahead, 0, (n + AHEAD - n_ahead) * sizeof(intp))
        if n_bytes > 4 * CACHED_BYTES and not (
            addresses[0] <= addresses[n // 2] <= addresses[n - 1]
            and addresses[n - 1] - addresses[0] <= n * job.tables[k].stride
        ):
            stage.scattered |= 1ULL << k
    return OK


cdef inline int stage_weights(
    const Job* job, Stage* stage, intp start, intp n, const value_t* like, total_t* weights
) noexcept nogil:
    cdef intp i, k, stride = job.values.stride
    cdef const char* values = job.values.data + start * stride
    if stride == sizeof(value_t):
        for i in range(n):
            weights[i] = widened((<const value_t*>values)[i], weights)
    else:
        for i in range(n):
            weights[i] = widened((<const value_t*>(values + i * stride))[0], weights)
    for k in range(job.n_scalars):
        if stage_addresses(job.scalars[k], start, n, stage.addresses):
            return BAD_INDEX
        for i in range(n):
            weights[i] = weights[i] * widened((<const value_t*>stage.addresses[i])[0], weights)
    return OK


cdef inline void prefetch_rows(Block block, intp entry, intp offset, intp n_bytes) noexcept nogil:
    cdef intp k
    if sk_unlikely(block.scattered != 0):
        for k in range(block.n_tables):
            if block.scattered >> k & 1:
                prefetch_bytes(
                    <void*>block.addresses[(1 + k) * PITCH + entry + AHEAD], offset, n_bytes
                )


cdef inline void multiply_by(tile_t* tile, const value_t* row, value_t* out) noexcept nogil:
    cdef intp c, width = sizeof(tile_t)
    for c in range(width):
        out[c] = out[c] * row[c]


cdef inline void multiply_tile(
    tile_t* tile, Block block, intp entry, intp column, value_t* out
) noexcept nogil:
    cdef intp c, k, width = sizeof(tile_t)
    cdef const value_t** rows = <const value_t**>block.addresses + PITCH + entry
    cdef const value_t* row = rows[0] + column
    for c in range(width):
        out[c] = row[c]
    if block.n_tables > 1:
        multiply_by(tile, rows[PITCH] + column, out)
    if block.n_tables > 2:
        multiply_by(tile, rows[2 * PITCH] + column, out)
    for k in range(3, block.n_tables):
        multiply_by(tile, rows[k * PITCH] + column, out)


cdef inline void add_tile(
    tile_t* tile, Block block, const intp* offsets, intp column, value_t* products, total_t* totals
) noexcept nogil:
    """Add some columns of the products to the totals of their ids, or of the runs in `offsets`."""
    cdef const total_t* weights = <const total_t*>block.weights
    cdef total_t sums[16]
    cdef total_t* row
    cdef total_t weight
    cdef intp i, c, stop, done = 0, width = sizeof(tile_t)
    if offsets == NULL:
        for i in range(block.n):
            prefetch_rows(block, i, column * sizeof(value_t), width * sizeof(value_t))
            multiply_tile(tile, block, i, column, products)
            weight, row = weights[i], (<total_t**>block.addresses)[i] + column
            for c in range(width):
                row[c] = row[c] + weight * widened(products[c], totals)
        return
    while done < block.n:
        stop = min(block.n, offsets[1] - block.start)
        for c in range(width):
            sums[c] = totals[column + c]
        for i in range(done, stop):
            prefetch_rows(block, i, column * sizeof(value_t), width * sizeof(value_t))
            multiply_tile(tile, block, i, column, products)
            weight = weights[i]
            for c in range(width):
                sums[c] = sums[c] + weight * widened(products[c], totals)
        for c in range(width):
            totals[column + c] = sums[c]
        done, offsets, totals = stop, offsets + 1, totals + block.width


cdef inline void add_rows(
    Block block, const intp* offsets, const value_t* like, total_t* totals
) noexcept nogil:
    cdef value_t products[16]
    cdef intp tile, width = block.width
    for tile in range(width >> 4):
        add_tile(<Columns16*>NULL, block, offsets, 16 * tile, &products[0], totals)
    if width & 8:
        add_tile(<Columns8*>NULL, block, offsets, width & -16, &products[0], totals)
    if width & 4:
        add_tile(<Columns4*>NULL, block, offsets, width & -8, &products[0], totals)
    if width & 2:
        add_tile(<Columns2*>NULL, block, offsets, width & -4, &products[0], totals)
    if width & 1:
        add_tile(<Columns1*>NULL, block, offsets, width & -2, &products[0], totals)


cdef inline value_t sum_tiles(
    tile_t* tile, Block block, intp entry, intp column, intp stop, value_t* products
) noexcept nogil:
    """Sum an entry's product from `column` to `stop`, which is one tile or more."""
    cdef value_t chains[16]
    cdef intp c, _, width = sizeof(tile_t)
    multiply_tile(tile, block, entry, column, &chains[0])
    for _ in range((stop - column >> 4) - 1 if width == 16 else 0):
        column += width
        multiply_tile(tile, block, entry, column, products)
        for c in range(width):
            chains[c] = chains[c] + products[c]
    for c in range(8 if width > 8 else 0):
        chains[c] = chains[c] + chains[c + 8]
    for c in range(4 if width > 4 else 0):
        chains[c] = chains[c] + chains[c + 4]
    for c in range(2 if width > 2 else 0):
        chains[c] = chains[c] + chains[c + 2]
    return chains[0] + chains[1] if width > 1 else chains[0]


cdef inline void add_sums(
    tile_t* tile, Block block, intp column, intp stop, value_t* products, total_t* sums
) noexcept nogil:
    cdef intp i, n_bytes = min((stop - column) * <intp>sizeof(value_t), <intp>MAX_PREFETCHED)
    for i in range(block.n):
        prefetch_rows(block, i, column * sizeof(value_t), n_bytes)
        sums[i] = sums[i] + widened(sum_tiles(tile, block, i, column, stop, products), sums)


cdef inline void sum_columns(Block block, value_t* out, const total_t* weights) noexcept nogil:
    cdef value_t products[16]
    cdef total_t sums[CHUNK]
    cdef intp i, stop, column = 0, width = block.width
    for i in range(block.n):
        sums[i] = 0
    while column + 16 <= width:
        stop = min(column + MAX_CHAINED, width)
        add_sums(<Columns16*>NULL, block, column, stop, &products[0], &sums[0])
        column += MAX_CHAINED
    if width & 8:
        add_sums(<Columns8*>NULL, block, width & -16, width, &products[0], &sums[0])
    if width & 4:
        add_sums(<Columns4*>NULL, block, width & -8, width, &products[0], &sums[0])
    if width & 2:
        add_sums(<Columns2*>NULL, block, width & -4, width, &products[0], &sums[0])
    if width & 1:
        add_sums(<Columns1*>NULL, block, width & -2, width, &products[0], &sums[0])
    for i in range(block.n):
        narrow(weights[i] * sums[i], out + i)


cdef inline void sum_block(
    const Job* job, Block block, intp n_tables, intp segment, value_t* out, total_t* totals
) noexcept nogil:
    block.n_tables = n_tables
    if job.sum == OF_COLUMNS:
        sum_columns(block, out + block.start, <const total_t*>block.weights)
    elif job.sum == OF_RUNS:
        add_rows(block, job.offsets + segment, out, totals + segment * job.width)
    else:
        add_rows(block, NULL, out, totals)


cdef int sum_piece(const Job* job, intp piece, value_t* out, total_t* totals) noexcept nogil:
    cdef Stage* stage = <Stage*>desk()
    cdef total_t* weights = <total_t*>stage.weights
    cdef Block block = Block(NULL, NULL, 0, 0, share(job.length, piece, job.n_pieces), 0, job.width)
    cdef intp n, last, segment = 0, at = 0, stop = share(job.length, piece + 1, job.n_pieces)
    if job.sum == OF_RUNS:
        segment = first_row(job.offsets, job.n_segments, piece, job.n_pieces)
        last = first_row(job.offsets, job.n_segments, piece + 1, job.n_pieces)
        block.start, stop = job.offsets[segment], job.offsets[last]
        memset(totals + segment * job.width, 0, (last - segment) * job.row_bytes)
    elif job.sum == BY_ID:
        if piece:
            totals = <total_t*>slot(&job.partials, piece - 1)
        memset(totals, 0, job.n_segments * job.row_bytes)
    while block.start < stop:
        n = min(<intp>STAGED, stop - block.start)
        if at == 0 and (
            stage_weights(job, stage, block.start, n, out, weights)
            or stage_tables(job, stage, block.start, n)
            or job.sum == BY_ID and stage_addresses(
                Factor(<char*>totals, job.row_bytes, job.ids), block.start, n, stage.addresses
            )
        ):
            return BAD_INDEX
        prefetch_chunk(&job.streams, block.start + PITCH)
        block.weights, block.addresses = weights + at, stage.addresses + at
        block.n, block.scattered = min(<intp>CHUNK, n), stage.scattered
        while job.sum == OF_RUNS and job.offsets[segment + 1] <= block.start:
            segment += 1
        # The usual numbers of factors are faster as constants.
        if total_t is complex128_t and job.n_tables == 1:
            sum_block(job, block, 1, segment, out, totals)
        elif total_t is double and job.n_tables == 2:
            sum_block(job, block, 2, segment, out, totals)
        elif total_t is double and job.n_tables == 3:
            sum_block(job, block, 3, segment, out, totals)
        else:
            sum_block(job, block, job.n_tables, segment, out, totals)
        block.start, at = block.start + block.n, (at + CHUNK) % STAGED
    return OK


cdef int sum_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    if job.value_type == cnp.NPY_FLOAT32:
        return sum_piece(job, piece, <float*>job.out, <double*>job.out)
    if job.value_type == cnp.NPY_FLOAT64:
        return sum_piece(job, piece, <double*>job.out, <double*>job.out)
    if job.value_type == cnp.NPY_COMPLEX64:
        return sum_piece(job, piece, <complex64_t*>job.out, <complex128_t*>job.out)
    if job.value_type == cnp.NPY_COMPLEX128:
        return sum_piece(job, piece, <complex128_t*>job.out, <complex128_t*>job.out)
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

    All arrays have one dtype, which is among `value_t`. A table has contiguous rows,
    of one column or of as many as the widest. Each method returns a status.
    """

    cdef Job job
    cdef tuple owners

    def __cinit__(self, cnp.ndarray values not None, list factors not None):
        cdef Job* job = &self.job
        cdef cnp.ndarray table
        cdef Index rows
        self.owners = values, tuple(factors)
        assert is_value_type(values) and 1 <= len(factors) <= MAX_FACTORS
        job.values, job.value_type = describe_factor(values, NULL), cnp.PyArray_TYPE(values)
        job.length = len(values)
        follow(&job.streams, job.values.data, job.values.stride)
        for table, rows in factors:
            assert table.ndim == 2 and table.dtype == values.dtype and not rows.view.drop
            assert rows.view.length == job.length and rows.view.size == len(table)
            follow_keys(&job.streams, &rows.view)
            job.width = max(job.width, cnp.PyArray_DIM(table, 1))
        job.row_bytes = job.width * total_size(values)
        for table, rows in factors:
            if cnp.PyArray_DIM(table, 1) == job.width:
                assert cnp.PyArray_IS_C_CONTIGUOUS(table[:1])
                job.tables[job.n_tables] = describe_factor(table, &rows.view)
                job.n_tables += 1
            else:
                assert cnp.PyArray_DIM(table, 1) == 1
                job.scalars[job.n_scalars] = describe_factor(table, &rows.view)
                job.n_scalars += 1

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
        follow_keys(&job.streams, job.ids)
        job.n_parts = 1 + (n_pieces - 1) * cnp.PyArray_SIZE(out) // (4 * GRAIN)
        _scratch = allocate_slots(&job.partials, n_pieces - 1, cnp.PyArray_NBYTES(out))
        return run(sum_task, job, n_pieces) or run(join_task, job, job.n_parts)
