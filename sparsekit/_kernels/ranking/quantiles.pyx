"""Find the quantiles of each segment, or the two items between which each lies.

Results are C arrays with a leading axis for the levels. The caller fills them beforehand, since
empty segments are not written.
"""

cimport numpy as cnp
from libc.math cimport NAN, isfinite
from libc.stdint cimport INT64_MIN, int64_t, uint32_t, uint64_t

from sparsekit._kernels.ranking.ordinals cimport TIME, Scale, number_of, ordinal_of_zero, time_of
from sparsekit._kernels.ranking.selection cimport FEW, Wanted, argsort, count_up, select
from sparsekit._kernels.ranking.walk cimport (
    Needs,
    Run,
    Runs,
    own_cell,
    row_of,
    visit_runs,
)
from sparsekit._kernels.runtime.common cimport intp

cnp.import_array()

METHODS = ("linear", "lower", "higher", "nearest", "midpoint")

cdef enum Method:
    LINEAR, LOWER, HIGHER, NEAREST, MIDPOINT

cdef struct Job:
    const double* levels  # rising
    intp n_levels, n_cells
    Method method
    bint skips
    const int64_t* zeros  # per run, implicit; or NULL
    char* out
    intp item_size
    int64_t* lower
    int64_t* upper

# A quantile is `fraction` of the way from the sorted item at `place` to the next.
cdef struct Point:
    intp place
    double fraction

# Implicit zeros lie, in sorted order, after the negative items.
cdef struct Zeros:
    intp first, n


cdef inline Point point_at(const Job* job, intp level, intp n) noexcept nogil:
    cdef double exact = job.levels[level] * (n - 1)
    cdef intp place = min(<intp>exact, n - 1)
    if exact == place or place == n - 1 or job.method == LOWER:
        return Point(place, 0)
    if job.method == LINEAR:
        return Point(place, exact - place)
    if job.method == MIDPOINT:
        return Point(place, 0.5)
    if job.method == NEAREST and (exact < place + 0.5 or exact == place + 0.5 and place % 2 == 0):
        return Point(place, 0)
    return Point(place + 1, 0)


cdef inline double between_numbers(double low, double high, double fraction) noexcept nogil:
    cdef double gap = high - low
    if low == high:
        return low
    if fraction == 0.5 or not isfinite(gap):
        return low * (1 - fraction) + high * fraction
    return low + gap * fraction if fraction < 0.5 else high - gap * (1 - fraction)


cdef inline int64_t between_times(int64_t low, int64_t high, double fraction) noexcept nogil:
    """Interpolate in 128-bit fixed point, to the nearest unit. A half goes towards zero."""
    cdef uint64_t gap = high - low, part = <uint64_t>(fraction * 18446744073709551616.0)
    cdef uint64_t a = gap >> 32, b = <uint32_t>gap, c = part >> 32, d = <uint32_t>part
    cdef uint64_t middle = a * d + (b * d >> 32)
    cdef uint64_t whole = a * c + (middle >> 32) + (b * c + <uint32_t>middle >> 32)
    cdef int64_t floor = low + <int64_t>whole
    return floor + (gap * part > (1ULL << 63) - (floor < 0))


cdef inline void write_number(const Job* job, intp cell, double number) noexcept nogil:
    if job.item_size == 4:
        (<float*>job.out)[cell] = <float>number
    else:
        (<double*>job.out)[cell] = number


cdef inline Zeros find_zeros(const Job* job, const Run* run) noexcept nogil:
    cdef Zeros zeros = Zeros(0, job.zeros[run.number] if job.zeros else 0)
    cdef int64_t zero = ordinal_of_zero(run.source.values.scale)
    cdef intp i
    for i in range(run.n if zeros.n else 0):
        zeros.first += run.ordinals[i] < zero
    return zeros


cdef inline intp stored_place(Zeros zeros, intp place) noexcept nogil:
    """Return a place among the stored items alone, or -1 for an implicit zero."""
    if place < zeros.first:
        return place
    return place - zeros.n if place >= zeros.first + zeros.n else -1


cdef inline int64_t ordinal_at(
    const int64_t* ordered, Zeros zeros, intp place, Scale scale
) noexcept nogil:
    place = stored_place(zeros, place)
    return ordered[place] if place >= 0 else ordinal_of_zero(scale)


cdef const int64_t* order_around_levels(const Job* job, const Run* run, Zeros zeros) noexcept nogil:
    cdef intp* places = <intp*>run.spare
    cdef intp level, side, place, last = -1, n_places = 0
    cdef Point point
    for level in range(job.n_levels):
        point = point_at(job, level, run.n - run.n_missing + zeros.n)
        for side in range(1 + (point.fraction > 0)):
            place = stored_place(zeros, point.place + side)
            if place > last:
                places[n_places] = last = place
                n_places += 1
    return select(run.ordinals, run.n if n_places else 0, Wanted(places, n_places), run.crew)


cdef void write_quantiles(const void* state, const Run* run) noexcept nogil:
    cdef const Job* job = <Job*>state
    cdef Scale scale = run.source.values.scale
    cdef Zeros zeros = find_zeros(job, run)
    cdef intp level, cell = own_cell(run), n = run.n - run.n_missing + zeros.n
    cdef const int64_t* ordered
    cdef int64_t low, high
    cdef Point point
    if run.n_missing and not job.skips:
        for level in range(job.n_levels):
            if scale == TIME:
                (<int64_t*>job.out)[level * job.n_cells + cell] = INT64_MIN
            else:
                write_number(job, level * job.n_cells + cell, NAN)
        return
    if n == 0:
        return
    if run.n <= FEW:
        ordered = select(run.ordinals, run.n, Wanted(NULL, 0), NULL)
    else:
        ordered = order_around_levels(job, run, zeros)
    for level in range(job.n_levels):
        point = point_at(job, level, n)
        low = ordinal_at(ordered, zeros, point.place, scale)
        high = ordinal_at(ordered, zeros, point.place + (point.fraction > 0), scale)
        if scale == TIME:
            (<int64_t*>job.out)[cell] = between_times(time_of(low), time_of(high), point.fraction)
        else:
            write_number(
                job, cell,
                between_numbers(number_of(low, scale), number_of(high, scale), point.fraction),
            )
        cell += job.n_cells


cdef void write_neighbours(const void* state, const Run* run) noexcept nogil:
    cdef const Job* job = <Job*>state
    cdef intp level, cell = own_cell(run), n = run.n - run.n_missing
    cdef bint is_spoiled = run.n_missing and not job.skips
    cdef int64_t* items = count_up(run.spare, run.n)
    cdef Point point
    argsort(run.ordinals, items, run.n, run.crew)
    for level in range(job.n_levels if n or is_spoiled else 0):
        point = Point(n, 0) if is_spoiled else point_at(job, level, n)
        job.lower[cell] = row_of(run.source, run.start + items[point.place])
        job.upper[cell] = row_of(run.source, run.start + items[point.place + (point.fraction > 0)])
        (<double*>job.out)[cell] = point.fraction
        cell += job.n_cells


cdef Job prepare(const double[::1] levels, str method, bint skipna, cnp.ndarray out):
    cdef int number = METHODS.index(method)
    assert cnp.PyArray_ISCARRAY(out) and len(out) == len(levels)
    return Job(
        &levels[0], len(levels), cnp.PyArray_SIZE(out) // max(len(levels), 1), <Method>number,
        skipna, NULL, cnp.PyArray_BYTES(out), cnp.PyArray_ITEMSIZE(out), NULL, NULL,
    )


def evaluate(
    Runs runs not None, levels, method, skipna, const int64_t[::1] zeros, cnp.ndarray out not None
):
    """Write the quantiles at private, rising `levels` to float32, float64 or times."""
    cdef Job job = prepare(levels, method, skipna, out)
    if zeros is not None:
        job.zeros = &zeros[0]
    visit_runs(runs, write_quantiles, &job, Needs(2 * job.n_levels, False))


def locate(
    Runs runs not None, levels, method, skipna, cnp.ndarray lower not None,
    cnp.ndarray upper not None, cnp.ndarray fractions not None,
):
    """Write the int64 rows on both sides of each quantile, and its float64 way between them."""
    cdef Job job = prepare(levels, method, skipna, fractions)
    job.lower, job.upper = <int64_t*>cnp.PyArray_DATA(lower), <int64_t*>cnp.PyArray_DATA(upper)
    visit_runs(runs, write_neighbours, &job, Needs(0, True))
