"""Hand each column of each segment to a visitor, as ordinals in scratch memory.

Short runs are loaded in batches, and each batch is a task. A run that would keep one thread busy
long after the others is left to the end, and gets a crew.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uintptr_t

from sparsekit._kernels.access.items cimport Items, items_of
from sparsekit._kernels.access.tables cimport Lane, Rows, Table, address
from sparsekit._kernels.ranking.ordinals cimport count_missing, describe_values, load_ordinals
from sparsekit._kernels.ranking.selection cimport FEW, LONG, Crew, hire
from sparsekit._kernels.runtime.common cimport BLOCK, GRAIN, OK, ceil_div, intp, sk_prefetch
from sparsekit._kernels.runtime.pool cimport Slots, allocate_slots, parallel_for, slot, workers_for

cnp.import_array()

cdef enum:
    BATCH = 2048  # entries; their rows stay in the cache from one column to the next
    MIN_LANES = 8  # per task, which are the columns that share a cache line
    MIN_TASKS = 64
    HAS_MISSING = 8  # a task's status

cdef struct Job:
    const RunsView* runs
    Visitor visit
    const void* state
    intp n_lanes, lanes_per_task, n_batches
    intp longest  # of the runs that are visited in batches
    intp spare_at  # in a slot, after the ordinals
    Slots scratch


@cython.final
@cython.no_gc
cdef class Runs:
    """The rows of a table, segment by segment.

    `offsets` cut `order`, or the rows themselves, into runs. If only some of the `n_segments` have
    a run, `segments` lists them. All three arrays are trusted.
    """

    def __cinit__(
        self, cnp.ndarray table not None, const intp[::1] offsets not None, cnp.ndarray order,
        const intp[::1] segments, intp n_segments,
    ):
        self.owners = table, offsets, order, segments
        describe_values(table, &self.view.values)
        self.view.offsets, self.view.n_runs = &offsets[0], len(offsets) - 1
        self.view.order = Items(NULL, 0, 0) if order is None else items_of(order)
        assert self.view.order.stride == self.view.order.size or len(order) <= 1
        self.view.segments = NULL
        if segments is not None:
            self.view.segments = &segments[0]
        self.view.n_segments = n_segments


cdef bint load_entries(
    const RunsView* runs, Lane lane, intp start, intp stop, int64_t* out
) noexcept nogil:
    """Write the ordinals of some entries, and tell whether any is missing."""
    cdef intp numbers[BLOCK]
    cdef Rows rows = Rows(start, NULL, 0)
    cdef bint has_missing = False
    cdef intp i
    if runs.order.data:
        rows.numbers = numbers
    while rows.first < stop:
        rows.n = min(<intp>BLOCK, stop - rows.first)
        for i in range(rows.n if rows.numbers else 0):
            numbers[i] = row_of(runs, rows.first + i)
            sk_prefetch(<uintptr_t>address(&runs.values.table, lane, numbers[i]))
        has_missing |= load_ordinals(&runs.values, lane, rows, out + rows.first - start)
        rows.first += rows.n
    return has_missing


cdef intp first_run(const RunsView* runs, intp batch) noexcept nogil:
    """Return the first run that starts in `batch` or later."""
    cdef intp middle, low = 0, high = runs.n_runs
    while low < high:
        middle = (low + high) >> 1
        if runs.offsets[middle] < batch * BATCH:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline Run begin_lane(const Job* job, intp number, intp worker) noexcept nogil:
    cdef intp width = job.runs.values.table.width
    cdef int64_t* words = <int64_t*>slot(&job.scratch, worker)
    cdef Lane lane = Lane(number // width, number % width, 1)
    return Run(job.runs, lane, 0, 0, 0, 0, 0, words, words + job.spare_at, NULL)


cdef inline void move_to(Run* run, intp number) noexcept nogil:
    run.number = number
    run.segment = run.source.segments[number] if run.source.segments else number
    run.start = run.source.offsets[number]
    run.n = run.source.offsets[number + 1] - run.start


cdef int batch_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const intp* offsets = job.runs.offsets
    cdef intp lane, number, batch = task % job.n_batches
    cdef intp first_lane = task // job.n_batches * job.lanes_per_task
    cdef intp first = first_run(job.runs, batch), last = first_run(job.runs, batch + 1)
    cdef bint has_missing
    cdef Run run
    if first < last and offsets[last] - offsets[last - 1] > job.longest:
        last -= 1
    for lane in range(first_lane, min(first_lane + job.lanes_per_task, job.n_lanes)):
        run = begin_lane(job, lane, worker)
        has_missing = load_entries(job.runs, run.lane, offsets[first], offsets[last], run.ordinals)
        for number in range(first, last):
            move_to(&run, number)
            if run.n:
                run.n_missing = count_missing(run.ordinals, run.n) if has_missing else 0
                job.visit(job.state, &run)
                run.ordinals += run.n
    return OK


cdef int load_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Run* run = <Run*>context
    cdef intp start = run.start + task * GRAIN, stop = min(start + GRAIN, run.start + run.n)
    if load_entries(run.source, run.lane, start, stop, run.ordinals + task * GRAIN):
        return HAS_MISSING
    return OK


cdef void visit_long_runs(const Job* job, const Crew* crew) noexcept nogil:
    cdef intp lane, number
    cdef bint has_missing
    cdef Run run
    for number in range(job.runs.n_runs):
        if job.runs.offsets[number + 1] - job.runs.offsets[number] <= job.longest:
            continue
        for lane in range(job.n_lanes):
            run = begin_lane(job, lane, 0)
            run.crew = crew
            move_to(&run, number)
            has_missing = parallel_for(load_task, &run, ceil_div(run.n, GRAIN), crew.n_workers)
            run.n_missing = count_missing(run.ordinals, run.n) if has_missing else 0
            job.visit(job.state, &run)


cdef cnp.ndarray allocate_words(Job* job, intp n_workers, intp longest, Needs needs):
    job.spare_at = BATCH + longest + FEW
    cdef intp n_spare = needs.n_words + needs.has_word_per_entry * longest + FEW
    return allocate_slots(&job.scratch, n_workers, (job.spare_at + n_spare) * sizeof(int64_t))


cdef int visit_runs(Runs runs, Visitor visit, const void* state, Needs needs) except -1:
    cdef const Table* table = &runs.view.values.table
    cdef const intp* offsets = runs.view.offsets
    cdef intp i, n, n_entries = offsets[runs.view.n_runs], longest = 0
    cdef Job job
    cdef Crew crew
    job.runs, job.visit, job.state, job.longest = &runs.view, visit, state, 0
    job.n_lanes = table.n_planes * table.width
    cdef intp n_items = n_entries * job.n_lanes, limit = max(<intp>LONG, n_items // MIN_TASKS)
    if not n_items:
        return 0
    for i in range(runs.view.n_runs):
        n = offsets[i + 1] - offsets[i]
        longest, job.longest = max(longest, n), max(job.longest, n if n <= limit else 0)

    job.n_batches = ceil_div(n_entries, BATCH)
    job.lanes_per_task = MIN_LANES if table.width > 1 else 1
    job.lanes_per_task = max(job.lanes_per_task, BATCH // n_entries)
    cdef intp n_tasks = job.n_batches * ceil_div(job.n_lanes, job.lanes_per_task)
    # Each worker needs room for the longest run, and all together no more than for the items.
    cdef intp n_workers = workers_for(
        min(n_tasks, n_items // max(<intp>GRAIN // 4, 4 * job.longest))
    )
    _scratch = allocate_words(&job, n_workers, job.longest, needs)
    with nogil:
        parallel_for(batch_task, &job, n_tasks, n_workers)
    if longest > job.longest:
        _scratch = None
        _scratch = allocate_words(&job, 1, longest, needs), hire(&crew, longest)
        with nogil:
            visit_long_runs(&job, &crew)
    return 0
