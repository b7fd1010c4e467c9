cimport numpy as cnp

from sparsekit._kernels.access.index cimport Index

cpdef sums(tuple shape, cnp.dtype dtype, Index index, cnp.ndarray rows)
cpdef merge(cnp.ndarray target, reduction, Index index, cnp.ndarray rows)
