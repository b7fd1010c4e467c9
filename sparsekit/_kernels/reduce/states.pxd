# The states of a summary: how each starts, takes a term, merges with another, and is read.
#
# A state is a few 8-byte slots, of which the first is 0 until a term has come. Slot k of a cell
# lies at `cell[k * gap]`, so that the cells of a row can be interleaved for vector instructions.
# For the same reason conditions are masks, of all ones or all zeros, rather than branches.

from libc.math cimport INFINITY, NAN, fabs, frexp, isfinite, isinf, ldexp, log, sqrt
from libc.stdint cimport INT64_MIN, int64_t, uint64_t

from sparsekit._kernels.access.floats cimport Double, exp_below_40
from sparsekit._kernels.reduce.reducers cimport Max, Min, identity
from sparsekit._kernels.runtime.common cimport intp, sk_unlikely

ctypedef int64_t Slot
ctypedef int64_t Mask

ctypedef fused value_t:
    double
    int64_t
    uint64_t

ctypedef struct Count:  # count
    char unused
ctypedef struct Truths:  # count, how many are not zero
    char unused
ctypedef struct Total:  # count, sum; for integers also the sum's upper 64 bits
    char unused
ctypedef struct WeightedTotal:  # count, sum of the weighted terms, sum of the weights
    char unused
ctypedef struct Product:  # count, product, its power of two; for integers its size as a float
    char unused
ctypedef struct ComplexProduct:  # as Product, where each even cell also serves the next
    char unused
ctypedef struct Moments:  # count, centre, sum of the deviations from that, sum of their squares
    char unused
ctypedef struct Powers:  # count, maximum, sum of exp(term - maximum)
    char unused
ctypedef struct Bounds:  # count, minimum, maximum; a missing value stays in the minimum
    char unused
ctypedef struct Least:  # position + 1, value
    char unused
ctypedef struct Greatest:
    char unused
ctypedef struct First:  # position + 1
    char unused
ctypedef struct Last:
    char unused

ctypedef fused state_t:
    Count
    Truths
    Total
    WeightedTotal
    Product
    ComplexProduct
    Moments
    Powers
    Bounds
    Least
    Greatest
    First
    Last

cdef enum:
    # Moments move their centre to the mean after this many terms, which bounds what can cancel.
    RECENTRE_EVERY = 128

cdef struct Term:
    Mask is_present
    Mask has_nat  # INT64_MIN is a missing value, as NaN is
    int64_t position
    double weight
    bint is_imaginary
    bint is_cached  # the cell then has many terms, so that a branch on its first is foreseen


cdef inline intp count_slots(state_t* state, const value_t* like) noexcept nogil:
    if state_t is Count or state_t is First or state_t is Last:
        return 1
    elif state_t is Truths or state_t is Least or state_t is Greatest:
        return 2
    elif state_t is Total and value_t is double:
        return 2
    else:
        return 4 if state_t is Moments else 3


cdef inline double* real(const Slot* slot) noexcept nogil:
    return <double*>slot


cdef inline Slot slot_of(value_t value) noexcept nogil:
    cdef Double both
    if value_t is double:
        both.value = value
        return both.bits
    else:
        return value


cdef inline Mask mask_of(bint condition) noexcept nogil:
    return -<Mask>condition


cdef inline Slot choose(Mask mask, Slot chosen, Slot other) noexcept nogil:
    return chosen & mask | other & ~mask


cdef inline double masked(double value, Mask mask) noexcept nogil:
    cdef Double both
    both.bits = slot_of(value) & mask
    return both.value


cdef inline Mask is_missing(value_t value, Mask has_nat) noexcept nogil:
    if value_t is double:
        return mask_of(value != value)
    else:
        return mask_of(<int64_t>value == INT64_MIN) & has_nat


cdef inline value_t worst(state_t* state, const value_t* like) noexcept nogil:
    if state_t is Least:
        return identity(<Min*>NULL, like)
    else:
        return identity(<Max*>NULL, like)


cdef inline bint is_beyond(state_t* state, value_t value, value_t best) noexcept nogil:
    return value < best if state_t is Least else value > best


cdef inline value_t further(state_t* state, value_t value, value_t best) noexcept nogil:
    return value if is_beyond(state, value, best) else best


cdef inline Mask beats(state_t* state, value_t value, value_t best, Mask has_nat) noexcept nogil:
    """Tell whether `value` is the more extreme. A missing value beats all others."""
    cdef Mask wins = mask_of(is_beyond(state, value, best))
    return (wins | is_missing(value, has_nat)) & ~is_missing(best, has_nat)


cdef inline double distance(value_t value, value_t centre) noexcept nogil:
    if value_t is double:
        return value - centre
    elif sk_unlikely((<int64_t>(value - centre) < 0) != (value < centre)):
        return <double>value - <double>centre
    else:
        return <double><int64_t>(value - centre)


cdef inline void add_wide(Slot* cell, intp gap, uint64_t low, int64_t high) noexcept nogil:
    cell[gap] += low
    cell[2 * gap] += high + (<uint64_t>cell[gap] < low)


cdef inline bint is_moderate(double size) noexcept nogil:
    """Tell whether a magnitude is within 2**-500 and 2**500, in one comparison."""
    return (<uint64_t>slot_of(size) >> 52) - 523 < 1000


cdef inline int scale_of(double size) noexcept nogil:
    cdef int exponent = 0
    if isfinite(size):
        frexp(size, &exponent)
    return exponent


cdef inline void multiply(Slot* cell, intp gap, double factor) noexcept nogil:
    """Keep the power of two apart when the product strays, so that no order can overflow."""
    cdef double before = real(cell)[gap], product = before * factor
    cdef int ours, theirs
    if sk_unlikely(not is_moderate(fabs(product))) and before != 0:
        ours, theirs = scale_of(before), scale_of(factor)
        product = ldexp(before, -ours) * ldexp(factor, -theirs)
        cell[2 * gap] += ours + theirs
    real(cell)[gap] = product


cdef inline void multiply_complex(Slot* cell, intp gap, double c, double d) noexcept nogil:
    cdef double a = real(cell)[gap], b = real(cell)[gap + 1]
    cdef int ours, theirs
    if a == 1 and b == 0 or c == 1 and d == 0:  # that 0 would make NaN of an infinite part
        real(cell)[gap], real(cell)[gap + 1] = a * c, b + d
        return
    if sk_unlikely(not is_moderate((fabs(a) + fabs(b)) * (fabs(c) + fabs(d)))):
        ours, theirs = scale_of(max(fabs(a), fabs(b))), scale_of(max(fabs(c), fabs(d)))
        a, b, c, d = ldexp(a, -ours), ldexp(b, -ours), ldexp(c, -theirs), ldexp(d, -theirs)
        cell[2 * gap] += ours + theirs
        cell[2 * gap + 1] += ours + theirs
    real(cell)[gap], real(cell)[gap + 1] = a * c - b * d, a * d + b * c


cdef inline void add_powers(Slot* cell, intp gap, double top, double total) noexcept nogil:
    cdef double before = real(cell)[gap], held = real(cell)[2 * gap]
    cdef double ratio = exp_below_40(0.0 if top == before else -fabs(top - before))
    real(cell)[gap] = top if top > before else before
    real(cell)[2 * gap] = held * ratio + total if top > before else held + total * ratio


cdef inline void widen(
    Slot* cell, intp gap, value_t low, value_t high, Mask is_present
) noexcept nogil:
    cdef value_t* bounds = <value_t*>cell
    cdef value_t least = further(<Least*>NULL, low, bounds[gap])
    cdef value_t greatest = further(<Greatest*>NULL, high, bounds[2 * gap])
    if gap == 1 and not sk_unlikely(low != low or not is_present):
        bounds[gap], bounds[2 * gap] = least, greatest
    else:
        cell[gap] = choose(is_present, slot_of(low if low != low else least), cell[gap])
        cell[2 * gap] = choose(is_present, slot_of(greatest), cell[2 * gap])


cdef inline void move_centre(Slot* cell, intp gap, value_t centre) noexcept nogil:
    cdef double move = distance(centre, (<value_t*>cell)[gap]), deviations = real(cell)[2 * gap]
    (<value_t*>cell)[gap] = centre
    real(cell)[2 * gap] = deviations - cell[0] * move
    if not isinf(real(cell)[3 * gap]):
        real(cell)[3 * gap] -= move * (deviations + real(cell)[2 * gap])


cdef inline void recentre(Slot* cell, intp gap, const value_t* like) noexcept nogil:
    cdef value_t centre = (<value_t*>cell)[gap]
    cdef double move = real(cell)[2 * gap] / cell[0]
    if cell[0] == 0:
        return
    if value_t is double:
        move_centre(cell, gap, centre + move)
    else:
        move_centre(cell, gap, <value_t>(centre + 2 * <value_t><int64_t>(move / 2)))


cdef inline void start_cell(
    state_t* state, Slot* cell, intp gap, const value_t* like
) noexcept nogil:
    """Finish starting a cell that holds zeros."""
    if state_t is Product or state_t is ComplexProduct:
        (<value_t*>cell)[gap] = 1
        if value_t is not double:
            real(cell)[2 * gap] = 1
    elif state_t is Powers:
        real(cell)[gap] = -INFINITY
    elif state_t is Bounds:
        (<value_t*>cell)[gap] = worst(<Least*>NULL, like)
        (<value_t*>cell)[2 * gap] = worst(<Greatest*>NULL, like)
    elif state_t is Least or state_t is Greatest:
        (<value_t*>cell)[gap] = worst(state, like)


cdef inline void step_extreme(
    state_t* state, Slot* cell, intp gap, value_t value, Term term
) noexcept nogil:
    cdef value_t best = (<value_t*>cell)[gap]
    cdef Mask wins = mask_of(is_beyond(state, value, best))
    cdef bint is_usual = is_beyond(state, value, worst(state, &value)) and not term.has_nat
    if gap == 1 and not sk_unlikely(not (is_usual and term.is_present)):  # half the instructions
        cell[0] = choose(wins, term.position + 1, cell[0])
        (<value_t*>cell)[gap] = further(state, value, best)
        return
    wins = mask_of(cell[0] == 0) | beats(state, value, best, term.has_nat)
    cell[0] = choose(wins & term.is_present, term.position + 1, cell[0])
    cell[gap] = choose(wins & term.is_present, slot_of(value), cell[gap])


cdef inline Mask step_moments(Slot* cell, intp gap, value_t value, Term term) noexcept nogil:
    if not term.is_cached:
        cell[gap] = choose(mask_of(cell[0] == 0), slot_of(value), cell[gap])
    elif sk_unlikely(cell[0] == 0):
        cell[gap] = slot_of(value)
    cdef double deviation = masked(distance(value, (<value_t*>cell)[gap]), term.is_present)
    cell[0] -= term.is_present
    real(cell)[2 * gap] += deviation
    real(cell)[3 * gap] += deviation * deviation
    return term.is_present & mask_of(cell[0] & (RECENTRE_EVERY - 1) == 0)


cdef inline Mask step(
    state_t* state, Slot* cell, intp gap, const value_t* values, Term term
) noexcept nogil:
    """Take `values[0]`, which comes after all earlier terms. Tell whether to `recentre` now."""
    cdef value_t value = values[0]
    cdef Mask is_due = 0, is_present = term.is_present
    if state_t is First:
        cell[0] = choose(is_present & mask_of(cell[0] == 0), term.position + 1, cell[0])
    elif state_t is Last:
        cell[0] = choose(is_present, term.position + 1, cell[0])
    elif state_t is Least or state_t is Greatest:
        step_extreme(state, cell, gap, value, term)
    elif state_t is Moments:
        is_due = step_moments(cell, gap, value, term)
    else:
        cell[0] -= is_present
        if state_t is Truths:
            cell[gap] -= is_present & mask_of(value != 0)
        elif state_t is Total and value_t is double:
            real(cell)[gap] += masked(value, is_present)
        elif state_t is Total and value_t is not double:
            add_wide(cell, gap, value & is_present, mask_of(value < 0) & is_present)
        elif state_t is Bounds:
            widen(cell, gap, value, value, is_present)
        elif state_t is WeightedTotal:
            real(cell)[gap] += masked(value * term.weight, is_present)
            real(cell)[2 * gap] += masked(term.weight, is_present)
        elif state_t is Product and value_t is double:
            multiply(cell, gap, value if is_present else 1)
        elif state_t is Product:  # integers are never missing
            (<value_t*>cell)[gap] *= value
            real(cell)[2 * gap] *= value
        elif state_t is ComplexProduct and is_present and not term.is_imaginary:
            multiply_complex(cell, gap, value, values[1])
        elif state_t is Powers and is_present:
            add_powers(cell, gap, value, 1)
    return is_due


cdef inline void merge(
    state_t* state, Slot* cell, intp gap, const Slot* other, intp other_gap, const value_t* like,
    Term term,
) noexcept nogil:
    """Take all the terms of another cell, whether they came earlier or later."""
    cdef Slot theirs[4]
    cdef value_t* values = <value_t*>theirs
    cdef intp k
    cdef bint replaces = cell[0] == 0
    for k in range(count_slots(state, like)):
        theirs[k] = other[k * other_gap]
    if state_t is Count or state_t is Truths or state_t is Total or state_t is WeightedTotal:
        replaces = False  # their sums need no branch
    elif theirs[0] == 0:
        return
    elif state_t is First or state_t is Last:
        replaces |= theirs[0] < cell[0] if state_t is First else theirs[0] > cell[0]
    elif state_t is Least or state_t is Greatest:
        replaces |= beats(state, values[1], (<value_t*>cell)[gap], term.has_nat) != 0 or (
            theirs[0] < cell[0] and not beats(state, (<value_t*>cell)[gap], values[1], term.has_nat)
        )
    elif state_t is ComplexProduct or state_t is Bounds:
        replaces = False
    if replaces:
        for k in range(count_slots(state, like)):
            cell[k * gap] = theirs[k]
        return

    if state_t is Truths:
        cell[gap] += theirs[1]
    elif state_t is Total and value_t is not double:
        add_wide(cell, gap, theirs[1], theirs[2])
    elif state_t is Total or state_t is WeightedTotal:
        for k in range(1, count_slots(state, like)):
            real(cell)[k * gap] += real(theirs)[k]
    elif state_t is Product and value_t is not double:
        (<value_t*>cell)[gap] *= values[1]
        real(cell)[2 * gap] *= real(theirs)[2]
    elif state_t is Product or state_t is ComplexProduct:
        cell[2 * gap] += theirs[2]
        if state_t is Product:
            multiply(cell, gap, real(theirs)[1])
        elif not term.is_imaginary:
            multiply_complex(cell, gap, real(theirs)[1], real(other)[other_gap + 1])
    elif state_t is Bounds:
        widen(cell, gap, values[1], values[2], -1)
    elif state_t is Powers:
        add_powers(cell, gap, real(theirs)[1], real(theirs)[2])
    elif state_t is Moments:
        if theirs[0] > cell[0]:  # the centre of the larger side is the nearer to the mean
            move_centre(cell, gap, values[1])
        else:
            move_centre(&theirs[0], 1, (<value_t*>cell)[gap])
        real(cell)[2 * gap] += real(theirs)[2]
        real(cell)[3 * gap] += real(theirs)[3]
    if not (state_t is First or state_t is Last or state_t is Least or state_t is Greatest):
        cell[0] += theirs[0]
    if state_t is Moments and cell[0] >= RECENTRE_EVERY:
        recentre(cell, gap, like)


cdef inline void merge_zeros(
    state_t* state, Slot* cell, intp gap, int64_t n_zeros, const value_t* like, Term term
) noexcept nogil:
    """Take so many zeros, as if they stood at position 0."""
    cdef Slot zeros[4]
    cdef intp k
    for k in range(4):
        zeros[k] = 0
    zeros[0] = n_zeros
    if state_t is First or state_t is Last or state_t is Least or state_t is Greatest:
        zeros[0] = n_zeros > 0
    elif state_t is Powers:
        real(zeros)[2] = n_zeros
    merge(state, cell, gap, &zeros[0], 1, like, term)


cdef inline double sum_of(const Slot* cell, intp gap, const value_t* like) noexcept nogil:
    if value_t is double:
        return real(cell)[gap]
    else:
        return <double>cell[gap] + ldexp(<double>(cell[2 * gap] + (cell[gap] < 0)), 64)


cdef inline int64_t whole_mean_of(const Slot* cell, intp gap) noexcept nogil:
    """Divide the 128-bit sum by the count, towards zero. Floats give all but the last digits."""
    cdef int64_t count = max(cell[0], 1)
    cdef int64_t guess = <int64_t>(sum_of(cell, gap, <int64_t*>NULL) / count * (1 - 1e-15))
    cdef int64_t rest = cell[gap] - guess * count
    return guess + rest // count  # the guess errs towards zero, so the two have the same sign


cdef inline double product_of(const Slot* cell, intp gap) noexcept nogil:
    if cell[2 * gap] == 0:
        return real(cell)[gap]
    return ldexp(real(cell)[gap], max(-4096, min(cell[2 * gap], 4096)))


cdef inline double variance_of(const Slot* cell, intp gap, double ddof) noexcept nogil:
    cdef double deviations = real(cell)[2 * gap], squares = real(cell)[3 * gap]
    if not (isinf(squares) and isfinite(deviations)):
        squares -= deviations * (deviations / cell[0])
    return (0 if squares < 0 else squares) / (cell[0] - ddof) if cell[0] > ddof else NAN


cdef inline double deviation_of(const Slot* cell, intp gap, double ddof) noexcept nogil:
    return sqrt(variance_of(cell, gap, ddof))


cdef inline double logsumexp_of(const Slot* cell, intp gap) noexcept nogil:
    return real(cell)[gap] + log(real(cell)[2 * gap])
