"""Find each sample's bin among rising edges, however uneven.

A grid of even cells gives the first bin that a sample can be in. A binary search without branches
does the rest, in as many steps as the most crowded cell needs, which is usually one.
"""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t

from sparsekit._kernels.access.items cimport Items, items_of
from sparsekit._kernels.access.tables cimport Lane, Rows, Table, describe, kind_of, view_or_load
from sparsekit._kernels.labels.ids cimport read_ids, write_ids
from sparsekit._kernels.runtime.common cimport (
    BLOCK,
    FLOAT64,
    GRAIN,
    INT64,
    Kind,
    bit_length,
    ceil_div,
    intp,
)
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.scratch cimport new_vector

cnp.import_array()

cdef enum:
    CELLS_PER_BIN = 32
    MAX_CELLS = 65536

ctypedef fused edge_t:
    double
    int64_t
    uint64_t

cdef struct Grid:
    double origin, scale, last_cell
    intp* first_bins
    int n_steps

cdef struct Job:
    Table samples
    Kind work
    const void* edges
    intp n_bins
    Grid grid
    Items ids
    bint is_first


cdef inline int32_t cell_of(Grid grid, double sample) noexcept nogil:
    """Return a cell that never falls as the sample rises, which is all that the search needs."""
    cdef double cell = (sample - grid.origin) * grid.scale
    cell = cell if cell > 0 else 0
    return <int32_t>(cell if cell < grid.last_cell else grid.last_cell)


cdef void lay_grid(Grid* grid, const edge_t* edges, intp n_bins, intp n_cells) noexcept nogil:
    """Cover the inner edges, since the outer ones may be infinite."""
    cdef intp cell, first, crowd = 0, edge = 1
    grid.origin, grid.last_cell = <double>edges[1], n_cells - 1
    grid.scale = n_cells / (<double>edges[n_bins - 1] - grid.origin)
    if not (isfinite(grid.scale) and grid.scale > 0):
        grid.scale = 0
    for cell in range(n_cells):
        first = edge
        while edge < n_bins and cell_of(grid[0], <double>edges[edge]) == cell:
            edge += 1
        grid.first_bins[cell] = first - 1
        crowd = max(crowd, edge - first)
    grid.n_steps = bit_length(crowd)


cdef void search(const Job* job, const edge_t* samples, intp n, int64_t* bins) noexcept nogil:
    cdef int32_t cells[BLOCK]
    cdef const edge_t* edges = <edge_t*>job.edges
    cdef edge_t low = edges[0], high = edges[job.n_bins]
    cdef Grid grid = job.grid
    cdef intp i, step, stride, probe, last = job.n_bins - 1
    for i in range(n):
        cells[i] = cell_of(grid, <double>samples[i])
    for i in range(n):
        bins[i] = grid.first_bins[cells[i]]
    for step in range(grid.n_steps - 1, -1, -1):
        stride = <intp>1 << step
        for i in range(n):
            probe = min(bins[i] + stride, last)
            bins[i] += (probe - bins[i]) & -<intp>(samples[i] >= edges[probe])
    for i in range(n):
        bins[i] = bins[i] if (samples[i] >= low) & (samples[i] <= high) else -1


cdef int assign_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef int64_t buffer[BLOCK]
    cdef int64_t bins[BLOCK]
    cdef const char* samples
    cdef intp i, n, start = task * GRAIN, stop = min(start + GRAIN, job.samples.n_rows)
    cdef int status = 0
    while start < stop:
        n = min(<intp>BLOCK, stop - start)
        samples = view_or_load(&job.samples, Lane(0, 0, 1), Rows(start, NULL, n), job.work, buffer)
        if job.work == FLOAT64:
            search(job, <const double*>samples, n, bins)
        elif job.work == INT64:
            search(job, <const int64_t*>samples, n, bins)
        else:
            search(job, <const uint64_t*>samples, n, bins)
        if not job.is_first:
            read_ids(job.ids, start, n, buffer)
            for i in range(n):
                bins[i] = (buffer[i] * job.n_bins + bins[i]) | (buffer[i] | bins[i]) >> 63
        status |= write_ids(job.ids, start, n, bins)
        start += n
    return status


def assign(
    cnp.ndarray samples not None, cnp.ndarray edges not None, cnp.ndarray ids not None,
    bint is_first,
):
    """Extend row-major `ids` by an axis of bins, and tell whether any row is now dropped.

    `edges` are private and rise. They are float64, int64 or uint64, as which samples are compared.
    """
    cdef Job job
    describe(samples, &job.samples)
    job.work, job.edges, job.n_bins = kind_of(edges.descr), cnp.PyArray_DATA(edges), len(edges) - 1
    job.ids, job.is_first = items_of(ids), is_first
    cdef intp n_cells = min(CELLS_PER_BIN * job.n_bins, <intp>MAX_CELLS, len(samples) + 1)
    cdef cnp.ndarray first_bins = new_vector(n_cells, cnp.NPY_INTP)
    job.grid.first_bins = <intp*>cnp.PyArray_DATA(first_bins)
    if job.work == FLOAT64:
        lay_grid(&job.grid, <const double*>job.edges, job.n_bins, n_cells)
    elif job.work == INT64:
        lay_grid(&job.grid, <const int64_t*>job.edges, job.n_bins, n_cells)
    else:
        lay_grid(&job.grid, <const uint64_t*>job.edges, job.n_bins, n_cells)
    return run(assign_task, &job, ceil_div(len(samples), GRAIN)) != 0
