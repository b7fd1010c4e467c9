cimport numpy as cnp

from sparsekit._kernels.access.terms cimport TermsView
from sparsekit._kernels.reduce.results cimport Results

cdef int reduce(const TermsView* terms, cnp.ndarray offsets, const Results* results) except -1
