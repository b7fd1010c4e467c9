# The states of a whole run of terms that lie in the L1 cache, from independent chains.

from sparsekit._kernels.reduce.states cimport (
    Greatest,
    Least,
    Mask,
    Moments,
    Slot,
    distance,
    further,
    is_missing,
    mask_of,
    masked,
    real,
    slot_of,
    state_t,
    value_t,
    worst,
)
from sparsekit._kernels.runtime.common cimport intp

cdef enum:
    N_CHAINS = 4


cdef inline bint bound_run(
    const value_t* values, intp n, Mask skips, Mask has_nat, Slot* cell
) noexcept nogil:
    """Write the bounds of N_CHAINS or more terms, unless missing values leave them to steps."""
    cdef value_t lows[N_CHAINS]
    cdef value_t highs[N_CHAINS]
    cdef Slot n_missing[N_CHAINS]
    cdef intp c, i = 0, first
    for c in range(N_CHAINS):
        lows[c], highs[c] = worst(<Least*>NULL, values), worst(<Greatest*>NULL, values)
        n_missing[c] = 0
    while i < n:
        first = min(i, n - N_CHAINS)  # the last terms overlap those before
        for c in range(N_CHAINS):
            n_missing[c] -= is_missing(values[first + c], has_nat) & mask_of(first + c >= i)
            lows[c] = further(<Least*>NULL, values[first + c], lows[c])
            highs[c] = further(<Greatest*>NULL, values[first + c], highs[c])
        i += N_CHAINS
    cell[0] = n - (n_missing[0] + n_missing[1] + n_missing[2] + n_missing[3])
    cell[1] = slot_of(furthest(<Least*>NULL, &lows[0]))
    cell[2] = slot_of(furthest(<Greatest*>NULL, &highs[0]))
    return cell[0] == n or skips and value_t is double  # comparisons skip NaN, and nothing else


cdef inline value_t furthest(state_t* state, const value_t* chains) noexcept nogil:
    return further(
        state, further(state, chains[0], chains[1]), further(state, chains[2], chains[3])
    )


cdef inline intp find_value(const value_t* values, intp n, value_t wanted) noexcept nogil:
    cdef intp i = 0
    while i < n - 1 and values[i] != wanted:
        i += 1
    return i


cdef inline void sum_run(
    state_t* state, const value_t* values, intp n, Mask skips, Mask has_nat, Slot* cell
) noexcept nogil:
    """Write the count, total or moments of N_CHAINS or more terms."""
    cdef Slot counts[N_CHAINS]
    cdef double sums[N_CHAINS]
    cdef double squares[N_CHAINS]
    cdef intp c, i = 0, first
    cdef Mask is_present
    cdef double term
    while state_t is Moments and i < n - 1 and is_missing(values[i], has_nat) & skips:
        i += 1
    cdef value_t centre = values[i]
    for c in range(N_CHAINS):
        counts[c], sums[c], squares[c] = 0, 0, 0
    while i < n:
        first = min(i, n - N_CHAINS)  # the last terms overlap those before, which are masked
        for c in range(N_CHAINS):
            is_present = ~(is_missing(values[first + c], has_nat) & skips) & mask_of(first + c >= i)
            term = distance(values[first + c], centre) if state_t is Moments else values[first + c]
            term = masked(term, is_present)
            counts[c] -= is_present
            sums[c] += term
            squares[c] += term * term
        i += N_CHAINS
    cell[0] = counts[0] + counts[1] + counts[2] + counts[3]
    real(cell)[2 if state_t is Moments else 1] = (sums[0] + sums[1]) + (sums[2] + sums[3])
    if state_t is Moments:
        cell[1] = slot_of(centre)
        real(cell)[3] = (squares[0] + squares[1]) + (squares[2] + squares[3])
