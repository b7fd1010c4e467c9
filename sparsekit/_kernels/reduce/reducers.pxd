# Folds: the reductions that keep one total per cell. Each is a starting value and a step.
#
# A fused type of tag structs stands in for templates. `if op_t is Sum` is decided when the code
# is translated, so each operation gets a loop of its own. Tags travel as null pointers.

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, INT64_MIN, UINT64_MAX, int64_t, uint64_t

from sparsekit._kernels.runtime.common cimport (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    Kind,
    number_t,
    work_t,
)

cdef enum Op:
    SUM, PROD, MIN, MAX

cdef enum:
    # float32 terms that are added one after another. With 10 additions to join those of a block,
    # and 5 roundings for weights, divisors and storing, the error stays below 4e-6.
    MAX_CHAIN = 50

ctypedef struct Sum:
    char unused
ctypedef struct Prod:
    char unused
ctypedef struct Min:
    char unused
ctypedef struct Max:
    char unused

ctypedef fused op_t:
    Sum
    Prod
    Min
    Max


cdef inline Kind work_kind(Op op, Kind source, Kind result) noexcept nogil:
    """Return the compiled type in which a fold gets from `source` to `result`."""
    cdef bint is_narrow = FLOAT16 <= source <= FLOAT32 and result <= FLOAT32
    if result >= FLOAT16:
        return FLOAT32 if is_narrow and op != PROD else FLOAT64
    return UINT64 if source == UINT64 or result == UINT64 else INT64


cdef inline Kind total_kind(Op op, Kind work) noexcept nogil:
    """Return the type of running totals: float32 is too narrow for long sums."""
    return FLOAT64 if work == FLOAT32 and op == SUM else work


cdef inline work_t identity(op_t* op, const work_t* like) noexcept nogil:
    if op_t is Sum:
        return 0
    elif op_t is Prod:
        return 1
    elif work_t is int64_t:
        return INT64_MAX if op_t is Min else INT64_MIN
    elif work_t is uint64_t:
        return UINT64_MAX if op_t is Min else 0
    else:
        return <work_t>(INFINITY if op_t is Min else -INFINITY)


cdef inline number_t step(op_t* op, number_t total, number_t term) noexcept nogil:
    if op_t is Sum:
        return total + term
    elif op_t is Prod:
        return total * term
    else:
        # The comparison keeps a NaN total, and the last line adopts a NaN term.
        if op_t is Min:
            total = term if term < total else total
        else:
            total = term if term > total else total
        return term if term != term else total
