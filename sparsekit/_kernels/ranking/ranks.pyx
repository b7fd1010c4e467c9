"""Rank the items of each segment, and count its distinct ones.

Results are C arrays, which the caller fills beforehand: what has no item is not written.
"""

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport int64_t, uintptr_t

from sparsekit._kernels.ranking.selection cimport argsort, count_up, sort
from sparsekit._kernels.ranking.walk cimport (
    Needs,
    Run,
    Runs,
    RunsView,
    cell_of,
    own_cell,
    row_of,
    visit_runs,
)
from sparsekit._kernels.runtime.common cimport GRAIN, OK, ceil_div, intp, sk_prefetch
from sparsekit._kernels.runtime.pool cimport parallel_for

cnp.import_array()

METHODS = ("average", "min", "max", "dense", "ordinal")

cdef enum:
    AHEAD = 48  # items

cdef enum Method:
    AVERAGE, MIN, MAX, DENSE, ORDINAL

cdef struct Distinct:
    bint skips
    int64_t* out

cdef struct Ranks:
    Method method
    bint skips
    double* out

# Copies, which the compiler can keep in registers while ranks are stored.
cdef struct Ranking:
    Ranks job
    Run run
    RunsView source
    double* out  # of the run's lane
    intp n_ranked
    intp n_left  # entries in this run and all later ones


cdef void write_distinct(const void* state, const Run* run) noexcept nogil:
    cdef const Distinct* job = <Distinct*>state
    cdef const int64_t* ordered = sort(run.ordinals, run.n, run.crew)
    cdef intp i, count = 1, n = run.n - run.n_missing * job.skips
    for i in range(1, n):
        count += ordered[i] != ordered[i - 1]
    if n:
        job.out[own_cell(run)] = count


def count_distinct(Runs runs not None, bint skipna, cnp.ndarray out not None):
    """Write the number of distinct values in each segment, as int64."""
    cdef Distinct job = Distinct(skipna, <int64_t*>cnp.PyArray_DATA(out))
    visit_runs(runs, write_distinct, &job, Needs(0, False))


cdef inline bint is_tied(const Ranking* ranking, intp place) noexcept nogil:
    cdef const Run* run = &ranking.run
    if ranking.job.method == ORDINAL:
        return False
    return run.ordinals[run.spare[place]] == run.ordinals[run.spare[place - 1]]


cdef inline double* rank_cell(const Ranking* ranking, intp item) noexcept nogil:
    cdef intp row = row_of(&ranking.source, ranking.run.start + item)
    return ranking.out + row * ranking.source.values.table.width


cdef inline void write_rank(const Ranking* ranking, intp place, double rank) noexcept nogil:
    """Write a rank, and prefetch for a later one, which may be in a later run."""
    cdef const Run* run = &ranking.run
    cdef intp ahead = min(place + AHEAD, ranking.n_left - 1)
    if ahead < run.n:
        ahead = run.spare[ahead]
        sk_prefetch(<uintptr_t>(run.ordinals + ahead))
    sk_prefetch(<uintptr_t>rank_cell(ranking, ahead))
    rank_cell(ranking, run.spare[place])[0] = rank


cdef inline void rank_between(const Ranking* ranking, intp start, intp stop) noexcept nogil:
    """Rank the sorted items whose tie begins from `start` to `stop`."""
    cdef Method method = ranking.job.method
    cdef intp i, end, n_ties = 0
    cdef double rank
    for i in range(max(start, ranking.n_ranked), stop):
        write_rank(ranking, i, NAN)
    stop = min(stop, ranking.n_ranked)
    while 0 < start < stop and is_tied(ranking, start):
        start += 1
    while start < stop:
        end = start + 1
        while end < ranking.n_ranked and is_tied(ranking, end):
            end += 1
        n_ties += 1
        if method == AVERAGE:
            rank = 0.5 * (start + 1 + end)
        else:
            rank = n_ties if method == DENSE else end if method == MAX else start + 1
        write_rank(ranking, start, rank)
        for i in range(start + 1, end):
            write_rank(ranking, i, rank)
        start = end


cdef int rank_task(void* context, intp task, intp worker) noexcept nogil:
    cdef Ranking ranking = (<Ranking*>context)[0]
    rank_between(&ranking, task * GRAIN, min((task + 1) * GRAIN, ranking.run.n))
    return OK


cdef void write_ranks(const void* state, const Run* run) noexcept nogil:
    cdef const Ranks* job = <Ranks*>state
    cdef const RunsView* source = run.source
    cdef bint is_spoiled = run.n_missing and not job.skips
    argsort(run.ordinals, count_up(run.spare, run.n), 0 if is_spoiled else run.n, run.crew)
    cdef Ranking shared, ranking = Ranking(
        job[0], run[0], source[0], job.out + cell_of(run, 0, source.values.table.n_rows),
        0 if is_spoiled else run.n - run.n_missing, source.offsets[source.n_runs] - run.start,
    )
    if run.crew == NULL or job.method == DENSE:  # which counts the ties before it
        rank_between(&ranking, 0, run.n)
    else:
        shared = ranking
        parallel_for(rank_task, &shared, ceil_div(run.n, GRAIN), run.crew.n_workers)


def rank(Runs runs not None, str method, bint skipna, cnp.ndarray out not None):
    """Write each item's rank within its segment, as float64 in the table's shape."""
    cdef int number = METHODS.index(method)
    cdef Ranks job = Ranks(<Method>number, skipna, <double*>cnp.PyArray_DATA(out))
    visit_runs(runs, write_ranks, &job, Needs(0, True))
