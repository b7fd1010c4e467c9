from sparsekit._kernels.access.index cimport IndexView
from sparsekit._kernels.access.terms cimport TermsView
from sparsekit._kernels.order.partition cimport MAX_PIECE_LENGTH, Partition
from sparsekit._kernels.reduce.results cimport Results
from sparsekit._kernels.runtime.common cimport intp

cdef enum:
    IN_ORDER = 0  # as a number of pieces: add exactly as a loop over the terms does

cdef int reduce(
    const TermsView* terms, const IndexView* keys, const Results* results, intp n_pieces
) except -1
cdef int reduce_buckets(
    const TermsView* terms, Partition partition, const Results* results, intp n_pieces
) except -1


cdef inline bint can_share_pieces(intp length, intp n_pieces) noexcept nogil:
    """Tell whether `reduce_buckets` can keep these pieces apart, and so match `reduce` in bits."""
    return length >= 8 * n_pieces * MAX_PIECE_LENGTH
