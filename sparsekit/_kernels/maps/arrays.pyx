"""Add whole arrays, item by item and in their order.

A block of totals stays in the L2 cache while the arrays pass by, four at a time. More at once would
defeat the hardware's prefetcher, and fewer would cost more passes over the totals. float32 totals
join float64 ones before their error counts, and a block that overflows is done again in float64.
"""

cimport numpy as cnp
from cython cimport floating
from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t, uintptr_t

from sparsekit._kernels.access.floats cimport FE_OVERFLOW, Half, is_huge, take_flags, widen_halves
from sparsekit._kernels.access.tables cimport Lane, Rows, Table, kind_of, load, store
from sparsekit._kernels.reduce.reducers cimport MAX_CHAIN, SUM, total_kind, work_kind
from sparsekit._kernels.runtime.columns cimport Columns1, Columns2, Columns3, Columns4
from sparsekit._kernels.runtime.common cimport (
    BLOCK,
    CACHE_LINE,
    DECLINED,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    GRAIN,
    INT32,
    OK,
    OVERFLOW,
    Kind,
    ceil_div,
    intp,
    prefetch_bytes,
    sk_prefetch,
    work_size,
    work_t,
)
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, run, workers_for
from sparsekit._kernels.runtime.scratch cimport desk

cnp.import_array()

cdef enum:
    GROUP = 4  # arrays
    BYTES_AHEAD = 1024
    MAX_BLOCK = 16384  # items
    ADD_GRAIN = 4 * GRAIN  # less is likely to be in the cache of the caller, who just made it

ctypedef fused group_t:
    Columns1
    Columns2
    Columns3
    Columns4

ctypedef fused stored_t:
    float
    double
    int32_t
    int64_t
    Half

# The same stretch of several arrays.
cdef struct Stretch:
    const char** arrays
    intp n_arrays, start, n
    bint* is_huge  # NULL, or where to note that a float32 total of one array has become so

cdef struct Job:
    const char** arrays
    intp n_arrays
    Table like  # any one of them
    Table out
    Kind work
    intp block_length, divisor
    bint begins


cdef inline void add_items(
    group_t* group, const stored_t** rows, intp start, intp n, bint begins, work_t* totals,
    float* sizes,
) noexcept nogil:
    cdef work_t held[32]
    cdef float widened[32]
    cdef intp c, g
    for c in range(n):
        held[c] = 0 if begins else totals[start + c]
    for g in range(<intp>sizeof(group_t)):
        if stored_t is Half:
            widen_halves(<const uint16_t*>rows[g] + start, widened, n)
            for c in range(n):
                held[c] += <work_t>widened[c]
        else:
            for c in range(n):
                held[c] += <work_t>rows[g][start + c]
    for c in range(n):
        totals[start + c] = held[c]
    if group_t is Columns1 and stored_t is float and work_t is float:
        for c in range(n):
            sizes[c] = fabsf(held[c]) if fabsf(held[c]) > sizes[c] else sizes[c]


cdef inline void add_group(
    group_t* group, const stored_t* like, Stretch stretch, bint begins, work_t* totals
) noexcept nogil:
    """Add the first few arrays. Towards the end, prefetch those that come next."""
    cdef const stored_t* rows[GROUP]
    cdef uintptr_t upcoming[GROUP]
    cdef float sizes[16]
    cdef intp g, part, i, size = sizeof(stored_t), width = CACHE_LINE // size
    cdef intp n_lined = stretch.n & -width, turn = max(0, n_lined - BYTES_AHEAD // size)
    for g in range(<intp>sizeof(group_t)):
        rows[g] = <const stored_t*>stretch.arrays[g] + stretch.start
        upcoming[g] = <uintptr_t>rows[g] + BYTES_AHEAD
    for i in range(16):
        sizes[i] = 0
    i = 0
    for part in range(2):
        while i < (n_lined if part else turn):
            for g in range(<intp>sizeof(group_t)):
                sk_prefetch(upcoming[g] + i * size)
            if begins:
                sk_prefetch(<uintptr_t>(totals + i) + BYTES_AHEAD)
                add_items(group, rows, i, width, True, totals, sizes)
            else:
                add_items(group, rows, i, width, False, totals, sizes)
            i += width
        for g in range(min(<intp>sizeof(group_t), stretch.n_arrays - GROUP)):
            upcoming[g] = <uintptr_t>stretch.arrays[GROUP + g] + (stretch.start - turn) * size
    for i in range(n_lined, stretch.n):
        add_items(group, rows, i, 1, begins, totals, sizes)
    if stretch.is_huge:
        stretch.is_huge[0] = is_huge(sizes, 16)


cdef inline void add_groups(
    const stored_t* like, Stretch stretch, bint begins, work_t* totals
) noexcept nogil:
    while stretch.n_arrays >= GROUP:
        add_group(<Columns4*>NULL, like, stretch, begins, totals)
        stretch.arrays += GROUP
        stretch.n_arrays -= GROUP
        begins = False
    if stretch.n_arrays == 3:
        add_group(<Columns3*>NULL, like, stretch, begins, totals)
    elif stretch.n_arrays == 2:
        add_group(<Columns2*>NULL, like, stretch, begins, totals)
    elif stretch.n_arrays == 1:
        add_group(<Columns1*>NULL, like, stretch, begins, totals)


cdef bint add_unstaged(
    Kind kind, Stretch stretch, bint begins, Kind work, char* totals
) noexcept nogil:
    """Add the arrays where they lie, if there is a loop for their type, and tell whether so."""
    if kind == work == FLOAT32:
        add_groups(<float*>NULL, stretch, begins, <float*>totals)
    elif kind == FLOAT32 and work == FLOAT64:
        add_groups(<float*>NULL, stretch, begins, <double*>totals)
    elif kind == work == FLOAT64:
        add_groups(<double*>NULL, stretch, begins, <double*>totals)
    elif kind == work:  # wrapping sums are the same for both signs
        add_groups(<int64_t*>NULL, stretch, begins, <int64_t*>totals)
    elif kind == FLOAT16 and work == FLOAT32:
        add_groups(<Half*>NULL, stretch, begins, <float*>totals)
    elif kind == INT32:
        add_groups(<int32_t*>NULL, stretch, begins, <int64_t*>totals)
    else:
        return False
    return True


cdef void add_stretch(
    Table like, Stretch stretch, bint begins, Kind work, char* totals
) noexcept nogil:
    cdef uint64_t buffer[BLOCK]
    cdef const char* staged = <char*>buffer
    cdef intp a, block, start, n, size = like.item_size
    if add_unstaged(like.kind, stretch, begins, work, totals):
        return
    for a in range(stretch.n_arrays):
        like.data = <char*>stretch.arrays[a] + stretch.start * size
        for block in range(ceil_div(stretch.n, BLOCK)):
            start = block * BLOCK
            n = min(<intp>BLOCK, stretch.n - start)
            prefetch_bytes(like.data, (start + 2 * BLOCK) * size, BLOCK * size)
            load(&like, Lane(0, 0, 1), Rows(start, NULL, n), work, buffer)
            add_unstaged(
                work, Stretch(&staged, 1, 0, n, NULL), begins and a == 0, work,
                totals + start * work_size(work),
            )


cdef inline Stretch stretch_of(const Job* job, intp task) noexcept nogil:
    cdef intp start = task * job.block_length
    cdef intp n = min(job.block_length, job.out.n_rows - start)
    return Stretch(job.arrays, job.n_arrays, start, n, NULL)


cdef void add_chains(
    const Job* job, Stretch stretch, const char* partial, char* totals
) noexcept nogil:
    """Sum some arrays at a time in float32, and those sums in float64."""
    cdef intp first = 0
    while first < job.n_arrays:
        stretch.arrays = job.arrays + first
        stretch.n_arrays = min(MAX_CHAIN & -GROUP, job.n_arrays - first)
        add_stretch(job.like, stretch, True, FLOAT32, <char*>partial)
        add_unstaged(FLOAT32, Stretch(&partial, 1, 0, stretch.n, NULL), first == 0, FLOAT64, totals)
        first += stretch.n_arrays


cdef inline void divide(floating* totals, intp n, floating divisor) noexcept nogil:
    cdef intp i
    for i in range(n):
        totals[i] /= divisor


cdef int sum_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Stretch stretch = stretch_of(job, task)
    cdef char* scratch = <char*>desk()  # which holds 12 bytes for each item of a block
    cdef char* totals = scratch
    cdef Kind kind = job.work
    cdef bint is_narrow = kind == FLOAT32
    if is_narrow:
        take_flags(FE_OVERFLOW)  # forget whatever ran on this thread before
    if is_narrow and job.n_arrays > MAX_CHAIN:
        kind = FLOAT64
        add_chains(job, stretch, scratch + 8 * stretch.n, totals)
    else:
        if job.out.kind == kind:
            totals = job.out.data + stretch.start * job.out.item_size
        add_stretch(job.like, stretch, True, kind, totals)
    if is_narrow and take_flags(FE_OVERFLOW):
        kind, totals = FLOAT64, scratch
        add_stretch(job.like, stretch, True, kind, totals)
    if job.divisor != 1 and kind == FLOAT32:
        divide(<float*>totals, stretch.n, <float>job.divisor)
    elif job.divisor != 1:
        divide(<double*>totals, stretch.n, <double>job.divisor)
    if totals != scratch:
        return OK
    return store(&job.out, Lane(0, 0, 1), Rows(stretch.start, NULL, stretch.n), kind, totals)


cdef Table column_of(cnp.ndarray array) except *:
    """Describe a C array as one column, in which a complex item takes two rows."""
    cdef intp size = cnp.PyArray_ITEMSIZE(array), n = cnp.PyArray_SIZE(array)
    cdef Kind kind
    assert cnp.PyArray_ISCARRAY_RO(array)
    if cnp.PyArray_ISCOMPLEX(array):
        kind, size, n = FLOAT32 if size == 8 else FLOAT64, size // 2, 2 * n
    else:
        kind = kind_of(array.descr)
    return Table(cnp.PyArray_BYTES(array), 1, n, 1, 0, size, size, size, kind, False, True)


cdef bint is_like(candidate, cnp.ndarray first) except -1:
    if not cnp.PyArray_CheckExact(candidate):
        return False
    cdef cnp.ndarray array = <cnp.ndarray>candidate
    return (
        cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_SAMESHAPE(array, first)
        and (array.descr is first.descr or array.descr == first.descr)
    )


cdef int sum_into(cnp.ndarray out, tuple arrays, intp divisor) except -1:
    """Write the arrays' sum over `divisor` to the C array `out`, and return a status.

    It declines unless they are native, aligned C arrays of one shape and dtype.
    """
    cdef Job job
    cdef Slots pointers
    cdef const char* few[GROUP]
    cdef cnp.ndarray first = arrays[0]
    cdef intp a
    job.n_arrays, job.divisor = len(arrays), divisor
    job.arrays = few
    if job.n_arrays > GROUP:
        _pointers = allocate_slots(&pointers, 1, job.n_arrays * sizeof(char*))
        job.arrays = <const char**>pointers.data
    for a in range(job.n_arrays):
        if not is_like(arrays[a], first):
            return DECLINED
        job.arrays[a] = cnp.PyArray_BYTES(arrays[a])
    job.like, job.out = column_of(first), column_of(out)
    job.work = work_kind(SUM, job.like.kind, job.out.kind)
    cdef intp n = job.out.n_rows
    assert cnp.PyArray_ISWRITEABLE(out) and n == job.like.n_rows
    assert divisor == 1 or total_kind(SUM, job.work) == FLOAT64
    job.block_length = min(ceil_div(n + 1, 8 * BLOCK) * BLOCK, <intp>MAX_BLOCK)
    cdef intp n_tasks = ceil_div(n, job.block_length)
    cdef intp n_workers = workers_for(min(n_tasks, n * job.n_arrays // ADD_GRAIN))
    cdef int status
    with nogil:
        status = parallel_for(sum_task, &job, n_tasks, n_workers)
    return status


cdef int add_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Stretch stretch = stretch_of(job, task)
    cdef char* totals = job.out.data + stretch.start * job.out.item_size
    cdef bint has_grown = False
    stretch.is_huge = &has_grown
    add_stretch(job.like, stretch, job.begins, job.out.kind, totals)
    return OVERFLOW if has_grown else OK


cdef int add_into(cnp.ndarray total, cnp.ndarray addend, bint begins) except -1:
    """Add one C array to another of a work type, or overwrite that if the sum `begins`.

    The status is OVERFLOW if a float32 total has grown so large that the next addend could do so.
    """
    cdef Job job
    job.like, job.out = column_of(addend), column_of(total)
    job.arrays, job.n_arrays = <const char**>&job.like.data, 1
    job.block_length, job.begins = ADD_GRAIN, begins
    assert cnp.PyArray_ISWRITEABLE(total) and job.out.item_size == work_size(job.out.kind)
    assert job.out.n_rows == job.like.n_rows
    return run(add_task, &job, ceil_div(job.out.n_rows, ADD_GRAIN))
