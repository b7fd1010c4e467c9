from sparsekit._kernels.access.claims cimport Owners
from sparsekit._kernels.access.terms cimport TermsView
from sparsekit._kernels.reduce.results cimport Results

cdef int reduce(const TermsView* terms, Owners owners, const Results* results) except -1
