"""Choose how to do the work. Every threshold of the engine stands here, with its reason.

What decides the order of additions depends on the input alone, so the bits do too. The number of
threads only chooses between ways that add in the same order.
"""

import contextlib

from sparsekit._kernels.order.keys cimport looks_sorted
from sparsekit._kernels.reduce.direct cimport IN_ORDER, can_share_pieces
from sparsekit._kernels.runtime.common cimport GRAIN, MAX_WIDTH, bit_length, ceil_div
from sparsekit._kernels.runtime.pool cimport workers_for

cdef enum:
    SMALL = 2048  # items for which nothing but the fixed cost matters
    NARROW = 8  # columns that fit a cache line, so that a row costs about as much as one item
    WIDEST_DIRECT = 100  # columns; beyond, grouping the ids costs little beside reading the rows
    MOVED_BYTES = 32  # of a row that is cheaper to move with its id than to fetch at random
    CACHED_TOTALS = 1 << 20  # of 8 bytes, which two threads can keep in a small L3 cache
    BUCKET_TOTALS = 1 << 16  # which fit the L2 cache
    BUCKET_LENGTH = 1 << 14  # entries that are sorted within the L2 cache
    MIN_PARTITIONED = 1 << 13  # terms that pay for clearing a bucket's totals
    MAX_HASHED = 1 << 15  # ids whose hash table stays in the L2 cache
    TERMS_PER_TOTAL = 32  # in a piece, so that clearing and merging its totals costs little
    TERMS_PER_STATE = 256  # likewise, for states, whose merges do not vectorise
    MAX_PIECES = 64
    MANY_BUCKETS = 256  # a few for each of 64 threads
    SPREAD_COST = 6  # of partitioning first, in direct passes, with a margin
    MIN_PLANE_LENGTH = 64  # below this, starting on a plane costs more than reducing it
    MIN_THREADED_BYTES = 1 << 19  # a shorter copy is over before a worker has woken
    LAZY_BYTES = 1 << 25  # from here on, the system's zeros cost nothing until they are touched

cdef list choices = None
cdef int forced = -1


@contextlib.contextmanager
def watching(strategy=None):
    """Yield a list that receives each choice, which is `strategy` wherever that is legal."""
    global choices, forced
    outer = choices, forced
    choices, forced = [], -1 if strategy is None else strategy
    try:
        yield choices
    finally:
        choices, forced = outer


cpdef bint is_mostly_empty(intp length, intp size) noexcept:
    """Tell whether visiting every segment would cost more than finding those that occur."""
    return size // 4 > length + 64


cdef bint starts_blank(intp length, intp size) noexcept:
    """Tell whether to fill a new result in one sweep, and then write only the segments in use."""
    return size // 16 > length + 16 or forced == <int>Strategy.RELABELLED


def relabels_summary(Groups groups not None):
    """Tell whether to summarise only the segments in use, since each costs several states."""
    cdef bint relabels = starts_blank(groups.length, groups.size)
    if relabels and choices is not None:
        choices.append(Strategy.RELABELLED)
    return relabels


cdef bint prefers_immediate(const Problem* problem, Groups groups) except -1:
    """Tell whether segments have too few terms for separate totals to pay."""
    cdef intp length = problem.length, size = problem.size, width = problem.width
    if is_small(size * width):
        return False
    if problem.takes_singles:  # the repeats go by another strategy, so they must be few
        if width == 1 or is_small(length * width):  # a partition moves single items sooner
            return False
        return length * (1 if width > NARROW else 3) <= size
    if SMALL < length <= (4 * size if problem.merges else size // 2):
        if looks_sorted(groups.ids()):  # then threads share the rows for nothing
            return True
    if problem.is_int32 and (problem.merges or width > 1):  # totals are wider, and merge twice
        return length <= 4 * size or width > (1 if problem.merges else NARROW)
    if problem.merges and width == 1:  # one thread does most of the work
        return 2 * length <= min(size, CACHED_TOTALS * (1 if problem.is_screened else 4))
    if problem.merges or width > NARROW:
        return length <= 2 * size
    return 2 * length < size and (width > 1 or size <= CACHED_TOTALS)


cdef bint is_legal(Strategy strategy, const Problem* problem) noexcept:
    if strategy == Strategy.IMMEDIATE:
        return problem.can_be_immediate
    if strategy == Strategy.RELABELLED:
        return problem.can_relabel
    return strategy != Strategy.PARTITIONED or problem.n_lanes == 1


cdef Strategy prefer(const Problem* problem, Groups groups) except *:
    cdef intp length = problem.length, size = problem.size, width = problem.width
    cdef bint is_narrow = width <= NARROW
    cdef bint can_partition = problem.can_carry and is_narrow and problem.row_bytes <= MOVED_BYTES
    if problem.can_be_immediate and groups.has_index and prefers_immediate(problem, groups):
        return Strategy.IMMEDIATE
    if problem.can_relabel and is_mostly_empty(length, size):
        if can_partition and problem.merges and length > max(<intp>MIN_PARTITIONED, size >> 12):
            return Strategy.PARTITIONED
        return Strategy.RELABELLED
    if not groups.has_index:
        return Strategy.GROUPED
    cdef intp n_totals = size * problem.totals_per_row
    if is_small(length * width) and is_small(size * width):
        return Strategy.DIRECT
    if not (is_narrow and length < 3 * size) and groups.is_sorted():  # short runs gain nothing
        return Strategy.GROUPED
    if not is_narrow:  # gathered rows are read at random either way, which favours grouping
        if width > WIDEST_DIRECT // (4 if problem.is_gathered else 1) or length < 4 * size:
            return Strategy.GROUPED
        if n_totals * max(width, 16) > 16 * CACHED_TOTALS:
            return Strategy.GROUPED
        return Strategy.DIRECT
    # Many terms for each total pay for some misses of the cache, and a target takes some of it.
    cdef intp room = CACHED_TOTALS * (8 if length >= 3 * size else 3 if problem.merges else 5) // 4
    if n_totals <= CACHED_TOTALS // 8 or (n_totals <= room and size <= 2 * length):
        return Strategy.DIRECT
    if can_partition:
        return Strategy.PARTITIONED
    return Strategy.DIRECT if width == 1 and n_totals <= 4 * CACHED_TOTALS else Strategy.GROUPED


cdef Strategy choose(const Problem* problem, Groups groups) except *:
    cdef bint is_forced = forced >= 0 and is_legal(<Strategy>forced, problem)
    cdef Strategy strategy = <Strategy>forced if is_forced else prefer(problem, groups)
    if problem.is_in_order and strategy != Strategy.RELABELLED:
        strategy = Strategy.DIRECT
    if choices is not None:
        choices.append(strategy)
    return strategy


cdef intp count_pieces(const Problem* problem) noexcept:
    """Return how many pieces of a direct reduction get totals of their own: a power of two."""
    cdef intp n = problem.length, n_rows = problem.size + 1
    if problem.is_in_order:
        return IN_ORDER
    cdef intp terms_per_row = TERMS_PER_STATE if problem.is_summary else TERMS_PER_TOTAL
    cdef intp affordable = n // (terms_per_row * n_rows)
    if problem.n_lanes <= 3:  # more lanes keep two threads busy by themselves
        affordable = max(affordable, min(2, n // n_rows))
    cdef intp n_grains = n * (min(problem.totals_per_row, <intp>MAX_WIDTH) + 1) // GRAIN
    return 1 << bit_length(min(n_grains, affordable, MAX_PIECES // problem.n_lanes) >> 1)


cdef bint spreads_pieces(const Problem* problem, intp n_pieces) except -1:
    """Tell whether so many threads would idle in a direct reduction that buckets serve better."""
    return (
        n_pieces != IN_ORDER and can_share_pieces(problem.length, n_pieces)
        and problem.n_lanes == 1 and problem.size >= MANY_BUCKETS
        and workers_for(MANY_BUCKETS) >= SPREAD_COST * n_pieces
    )


cdef intp count_buckets(const Problem* problem) except -1:
    """Buckets never change the order of a segment's terms, so their number may follow threads."""
    cdef intp n_buckets = problem.size * problem.totals_per_row // BUCKET_TOTALS
    cdef intp n_grains = problem.length * problem.totals_per_row // GRAIN
    return max(n_buckets, min(n_grains // 2, 4 * workers_for(n_grains)))


cdef bint spreads_owners(intp length, intp row_bytes) except -1:
    """Tell whether to put unsorted keys in buckets, where else every thread reads all of them."""
    return workers_for(length * (row_bytes + 16) // (32 * GRAIN)) >= SPREAD_COST


cpdef intp count_running_pieces(intp length, intp size, intp width, intp n_planes) noexcept:
    """Pieces cost a second pass, which one thread loses and two more than win back."""
    cdef intp n_lanes = n_planes * ceil_div(width, MAX_WIDTH)
    cdef intp n_grains = length * (min(width, <intp>MAX_WIDTH) + 1) // (4 * GRAIN)
    cdef intp affordable = length // (6 * (size + 1))
    if 4 * n_lanes > MAX_PIECES:
        return 1
    return 1 << bit_length(min(n_grains, affordable, MAX_PIECES // n_lanes) >> 1)


def count_early_rows(intp length, intp size):
    """Return among how many shuffled rows every segment is likely to occur, if that is few."""
    cdef intp n_rows = size * (bit_length(size) + 4)
    return n_rows if 0 < n_rows <= length // 4 and length >= GRAIN else 0


cdef bint is_small(intp n_items) noexcept:
    return n_items <= SMALL


cdef bint are_zeros_lazy(intp n_bytes) noexcept:
    return n_bytes >= LAZY_BYTES


cdef bint is_worth_threads(intp n_bytes) noexcept:
    return n_bytes >= MIN_THREADED_BYTES


cdef bint is_worth_thinning(intp length, intp size, intp row_bytes) noexcept:
    """Tell whether finding the rows that later ones overwrite costs little beside copying them."""
    cdef intp n_bytes = length * row_bytes
    return row_bytes >= 128 and is_worth_threads(n_bytes) and size < min(n_bytes, 1LL << 31)


cdef bint is_worth_hashing(intp length) noexcept:
    return length <= MAX_HASHED


cdef intp count_sorting_buckets(intp n) noexcept:
    return n // BUCKET_LENGTH


cdef bint is_short_plane(intp length) noexcept:
    return length < MIN_PLANE_LENGTH
