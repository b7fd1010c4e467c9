"""Sort and select int64 words, with no branch that depends on a comparison of two of them.

One quickselect does both: it descends into the parts that hold a wanted place. The smallest parts
are ordered by counting, which vectorises. A long array is first cut by value, on many threads.
"""

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from sparsekit._kernels.runtime.columns cimport Columns4, Columns8, Columns16, Columns32
from sparsekit._kernels.runtime.common cimport GRAIN, OK, bit_length, intp, scrambled, share
from sparsekit._kernels.runtime.pool cimport parallel_for, workers_for
from sparsekit._kernels.runtime.scratch cimport new_vector

cnp.import_array()

cdef enum:
    N_SAMPLES = 15  # from which the pivot of a large part is chosen
    MAX_PARTS = 256  # pieces of a long array, and buckets of its values
    MAX_BANDS = 16  # wanted places that each get a bucket of the values around them

ctypedef fused width_t:
    Columns4
    Columns8
    Columns16
    Columns32

cdef struct Cut:
    int64_t* words
    intp n
    Wanted wanted
    const Crew* crew
    intp n_pieces, n_buckets
    int64_t splitters[MAX_PARTS]  # the least word of each bucket but the first
    intp starts[MAX_PARTS + 1]  # of the buckets, once the pieces are joined

cdef struct Extent:
    int64_t low, high
    int64_t varying  # the bits in which keys differ

cdef struct Packing:
    const int64_t* keys
    int64_t* items
    intp n, n_pieces
    Extent* extents  # of the pieces
    int64_t low
    int shift, item_bits
    bint is_exact  # no bit that is shifted out varies
    const int64_t* words  # once they are sorted


cdef inline void place_by_counting(
    width_t* width, const int64_t* keys, const int64_t* items, intp n, int64_t* out
) noexcept nogil:
    cdef int64_t own[FEW]
    cdef int64_t carried[FEW]
    cdef int64_t n_below[FEW]
    cdef uint8_t n_equal[FEW]
    cdef intp i, j
    memcpy(own, keys, sizeof(width_t) * sizeof(int64_t))
    memcpy(carried, items, sizeof(width_t) * sizeof(int64_t))
    memset(n_equal, 0, sizeof(width_t))
    for i in range(<intp>sizeof(width_t)):
        n_below[i] = 0
    for j in range(n):
        for i in range(<intp>sizeof(width_t)):
            n_below[i] -= -<int64_t>(keys[j] < own[i])
    for j in range(n):
        i = n_below[j]
        out[i + n_equal[i]] = carried[j]
        n_equal[i] += 1


cdef void sort_few(const int64_t* keys, int64_t* items, intp n) noexcept nogil:
    """Put up to FEW items in the stable order of their keys, which may be the items themselves."""
    if n <= 4:
        place_by_counting(<Columns4*>NULL, keys, items, n, items)
    elif n <= 8:
        place_by_counting(<Columns8*>NULL, keys, items, n, items)
    elif n <= 16:
        place_by_counting(<Columns16*>NULL, keys, items, n, items)
    else:
        place_by_counting(<Columns32*>NULL, keys, items, n, items)


cdef intp split(int64_t* words, intp start, intp stop, int64_t pivot) noexcept nogil:
    """Move the words below `pivot` to the front, and return where the others begin."""
    cdef intp i, cut = start
    cdef int64_t word
    for i in range(start, stop):
        word = words[i]
        words[i] = words[cut]
        words[cut] = word
        cut += word < pivot
    return cut


cdef int64_t midrange(const int64_t* words, intp n) noexcept nogil:
    cdef int64_t low = words[0], high = words[0]
    cdef intp i
    for i in range(n):
        low, high = min(low, words[i]), max(high, words[i])
    return high - <int64_t>(<uint64_t>(high - low) >> 1)


cdef inline int64_t draw(const int64_t* words, intp n, intp number) noexcept nogil:
    """Return a word from a sequence of places that spreads evenly and follows no period."""
    return words[<intp>(<double><int64_t>scrambled(n + number, 32) / 4294967296.0 * n)]


cdef int64_t choose_pivot(const int64_t* words, intp n, intp target) noexcept nogil:
    """Return a word that likely leaves the place `target` near the end of a small part."""
    cdef int64_t samples[N_SAMPLES + 1]
    cdef int64_t a, b, c
    cdef intp i
    if n < 8 * FEW:
        a, b, c = words[n >> 2], words[n >> 1], words[n - (n >> 2)]
        return max(min(a, b), min(max(a, b), c))
    for i in range(N_SAMPLES + 1):
        samples[i] = draw(words, n, i)
    place_by_counting(<Columns16*>NULL, samples, samples, N_SAMPLES, samples)
    i = target * N_SAMPLES // n
    return samples[min(i + 2, N_SAMPLES // 2) if 2 * target < n else max(i - 2, N_SAMPLES // 2)]


cdef inline Wanted take_before(Wanted* wanted, intp stop) noexcept nogil:
    """Remove the places before `stop` from `wanted`, and return them."""
    cdef Wanted before = Wanted(wanted.places, 0)
    while before.n < wanted.n and wanted.places[before.n] < stop:
        before.n += 1
    if before.n:
        wanted[0] = Wanted(wanted.places + before.n, wanted.n - before.n)
    return before


cdef void quickselect(
    int64_t* words, intp start, intp stop, Wanted wanted, int patience
) noexcept nogil:
    """Once `patience` runs out, pivots halve the range of the values, which takes 64 steps at most.
    So no input is quadratic.
    """
    cdef intp cut, target
    cdef int64_t pivot
    cdef Wanted before
    while wanted.n or wanted.places == NULL:
        if stop - start <= FEW:
            sort_few(words + start, words + start, stop - start)
            return
        patience -= 1
        if patience < 0:
            pivot = midrange(words + start, stop - start)
        else:
            target = wanted.places[wanted.n >> 1] if wanted.n else (start + stop) >> 1
            pivot = choose_pivot(words + start, stop - start, target - start)
        cut = split(words, start, stop, pivot)
        if cut == start:  # the pivot is the least word, and all its copies are done at once
            start = stop if pivot == INT64_MAX else split(words, start, stop, pivot + 1)
            take_before(&wanted, start)
            continue
        before = take_before(&wanted, cut)
        if cut - start < stop - cut:  # recursion takes the smaller part, and so stays shallow
            quickselect(words, start, cut, before, patience)
            start = cut
        else:
            quickselect(words, cut, stop, wanted, patience)
            stop, wanted = cut, before


cdef void select_between(int64_t* words, intp start, intp stop, Wanted wanted) noexcept nogil:
    quickselect(words, start, stop, wanted, 2 * bit_length(stop - start))


cdef inline intp count_pieces(intp n) noexcept nogil:
    return min(n // GRAIN, <intp>MAX_PARTS)


cdef inline void add_splitter(Cut* job, int64_t word) noexcept nogil:
    """Begin a bucket at `word`. A word that is offered twice is common, and gets its own."""
    if job.n_buckets > 1 and word <= job.splitters[job.n_buckets - 1]:
        if word < job.splitters[job.n_buckets - 1] or word == INT64_MAX:
            return
        word += 1
    job.splitters[job.n_buckets] = word
    job.n_buckets += 1


cdef void choose_splitters(Cut* job) noexcept nogil:
    """Cut the values evenly, or else on both sides of each wanted place."""
    cdef int64_t* samples = job.crew.spare
    cdef intp i, centre, n_samples = min(job.n // 256, 16384)
    cdef intp margin = 3 << bit_length(n_samples) // 2 >> 1  # about three standard deviations
    for i in range(n_samples):
        samples[i] = draw(job.words, job.n, i)
    select_between(samples, 0, n_samples, Wanted(NULL, 0))
    job.n_buckets = 1
    if 0 < job.wanted.n <= MAX_BANDS:
        for i in range(job.wanted.n):
            if i == 0 or job.wanted.places[i] > job.wanted.places[i - 1] + 1:
                centre = job.wanted.places[i] * n_samples // job.n
                add_splitter(job, samples[max(centre - margin, 0)])
                add_splitter(job, samples[min(centre + margin, n_samples - 1)])
    else:
        for i in range(1, job.n_pieces):
            add_splitter(job, samples[share(n_samples, i, job.n_pieces)])


cdef inline intp* bounds_of(const Cut* job, intp piece) noexcept nogil:
    return job.crew.bounds + piece * (job.n_buckets + 1)


cdef void split_buckets(const Cut* job, intp* bounds, intp first, intp last) noexcept nogil:
    cdef intp middle = (first + last) >> 1
    if middle > first:
        bounds[middle] = split(job.words, bounds[first], bounds[last], job.splitters[middle])
        split_buckets(job, bounds, first, middle)
        split_buckets(job, bounds, middle, last)


cdef int split_piece(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Cut* job = <Cut*>context
    cdef intp* bounds = bounds_of(job, piece)
    bounds[0] = share(job.n, piece, job.n_pieces)
    bounds[job.n_buckets] = share(job.n, piece + 1, job.n_pieces)
    split_buckets(job, bounds, 0, job.n_buckets)
    return OK


cdef inline bint has_one_value(const Cut* job, intp bucket) noexcept nogil:
    cdef int64_t high = job.splitters[bucket + 1] - 1 if bucket + 1 < job.n_buckets else INT64_MAX
    return bucket > 0 and job.splitters[bucket] == high


cdef int finish_bucket(void* context, intp bucket, intp worker) noexcept nogil:
    cdef const Cut* job = <Cut*>context
    cdef Wanted wanted = job.wanted
    cdef intp i, piece, start = job.starts[bucket], stop = start
    cdef const intp* bound
    take_before(&wanted, start)
    wanted = take_before(&wanted, job.starts[bucket + 1])
    if has_one_value(job, bucket):
        for i in range(wanted.n):
            job.crew.spare[wanted.places[i]] = job.splitters[bucket]
        for i in range(start, start if wanted.places else job.starts[bucket + 1]):
            job.crew.spare[i] = job.splitters[bucket]
        return OK
    for piece in range(job.n_pieces if wanted.n or wanted.places == NULL else 0):
        bound = bounds_of(job, piece) + bucket
        memcpy(job.crew.spare + stop, job.words + bound[0], (bound[1] - bound[0]) * sizeof(int64_t))
        stop += bound[1] - bound[0]
    select_between(job.crew.spare, start, stop, wanted)
    return OK


cdef void select_together(int64_t* words, intp n, Wanted wanted, const Crew* crew) noexcept nogil:
    """Order each piece by bucket where it lies, then join and finish the buckets that matter."""
    cdef Cut job
    cdef intp piece, bucket
    job.words, job.n, job.wanted, job.crew = words, n, wanted, crew
    job.n_pieces = count_pieces(n)
    choose_splitters(&job)
    parallel_for(split_piece, &job, job.n_pieces, crew.n_workers)
    memset(job.starts, 0, sizeof(job.starts))
    for piece in range(job.n_pieces):
        for bucket in range(job.n_buckets + 1):
            job.starts[bucket] += bounds_of(&job, piece)[bucket] - bounds_of(&job, piece)[0]
    parallel_for(finish_bucket, &job, job.n_buckets, crew.n_workers)


cdef cnp.ndarray hire(Crew* crew, intp n):
    """Equip `crew` for up to `n` words, and return the owner of its scratch."""
    cdef intp n_pieces = count_pieces(n)
    cdef intp n_bounds = n_pieces * (max(n_pieces, 2 * MAX_BANDS + 1) + 1)
    cdef cnp.ndarray owner = new_vector(n + FEW + n_bounds, cnp.NPY_INT64)
    crew.n_workers = workers_for(n_pieces)
    crew.spare = <int64_t*>cnp.PyArray_DATA(owner)
    crew.bounds = <intp*>(crew.spare + n + FEW)
    return owner


cdef const int64_t* select(int64_t* words, intp n, Wanted wanted, const Crew* crew) noexcept nogil:
    """Shuffle `words`, and return an array that has at each wanted place what sorting would."""
    if n <= FEW:
        sort_few(words, words, n)
    elif crew == NULL or n < LONG:
        select_between(words, 0, n, wanted)
    else:
        select_together(words, n, wanted, crew)
        return crew.spare
    return words


cdef inline intp start_of(const Packing* job, intp piece) noexcept nogil:
    return job.n if piece == job.n_pieces else share(job.n, piece, job.n_pieces)


cdef inline Extent survey(const Packing* job, intp start, intp stop) noexcept nogil:
    cdef int64_t key, first = job.keys[job.items[0]]
    cdef Extent extent = Extent(first, first, 0)
    cdef intp i
    for i in range(start, stop):
        key = job.keys[job.items[i]]
        extent = Extent(min(extent.low, key), max(extent.high, key), extent.varying | key ^ first)
    return extent


cdef int survey_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef const Packing* job = <Packing*>context
    job.extents[piece] = survey(job, start_of(job, piece), start_of(job, piece + 1))
    return OK


cdef int pack_task(void* context, intp piece, intp worker) noexcept nogil:
    cdef Packing job = (<Packing*>context)[0]
    cdef uint64_t distance
    cdef intp i
    for i in range(start_of(&job, piece), start_of(&job, piece + 1)):
        distance = job.keys[job.items[i]] - job.low
        job.items[i] |= distance >> job.shift << job.item_bits
    return OK


cdef int unpack_task(void* context, intp piece, intp worker) noexcept nogil:
    """Unpack the ties that begin in a piece. With one piece, the words may be the items."""
    cdef Packing job = (<Packing*>context)[0]
    cdef int64_t first, mask = (1LL << job.item_bits) - 1
    cdef intp i, start = start_of(&job, piece), stop = start_of(&job, piece + 1)
    if job.is_exact:
        for i in range(start, stop):
            job.items[i] = job.words[i] & mask
        return OK
    while 0 < start < stop and job.words[start] ^ job.words[start - 1] <= mask:
        start += 1
    while start < stop:
        first, i = job.words[start], start + 1
        job.items[start] = first & mask
        while i < job.n and job.words[i] ^ first <= mask:
            job.items[i] = job.words[i] & mask
            i += 1
        if i - start > 1:
            argsort(job.keys, job.items + start, i - start, NULL)
        start = i
    return OK


cdef void argsort_packed(Packing* job, const Crew* crew) noexcept nogil:
    """Pack each item into one word, below as many of its key's leading bits as fit, and sort those.

    Items that these bits do not tell apart are then sorted again, among themselves.
    """
    cdef intp piece, n_workers = crew.n_workers if crew else 1
    cdef Extent other, extent
    job.n_pieces = count_pieces(job.n) if crew else 1
    job.extents = <Extent*>crew.spare if crew else &extent
    parallel_for(survey_task, job, job.n_pieces, n_workers)
    extent = job.extents[0]
    for piece in range(1, job.n_pieces):
        other = job.extents[piece]
        extent.low, extent.high = min(extent.low, other.low), max(extent.high, other.high)
        extent.varying |= other.varying
    if extent.varying:
        job.low, job.item_bits = extent.low, bit_length(job.items[job.n - 1])
        job.shift = max(0, bit_length(extent.high - extent.low) + job.item_bits - 63)
        job.is_exact = not extent.varying & ((1LL << job.shift) - 1)
        parallel_for(pack_task, job, job.n_pieces, n_workers)
        job.words = sort(job.items, job.n, crew)
        parallel_for(unpack_task, job, job.n_pieces, n_workers)


cdef void argsort(const int64_t* keys, int64_t* items, intp n, const Crew* crew) noexcept nogil:
    """Put `items`, which are rising positions in `keys`, in the stable order of their keys."""
    cdef int64_t few[FEW]
    cdef Packing job
    cdef intp i
    if n <= FEW:
        for i in range(n):
            few[i] = keys[items[i]]
        sort_few(few, items, n)
    else:
        job.keys, job.items, job.n = keys, items, n
        argsort_packed(&job, crew if n >= LONG else <Crew*>NULL)


def order_of(const int64_t[::1] keys not None):
    """Return the stable order of some private keys."""
    cdef intp n = len(keys)
    cdef cnp.ndarray order = new_vector(n + FEW, cnp.NPY_INT64)
    cdef int64_t* items = <int64_t*>cnp.PyArray_DATA(order)
    cdef Crew crew
    _spare = hire(&crew, n)
    with nogil:
        argsort(&keys[0], count_up(items, n), n, &crew)
    return order[:n]
