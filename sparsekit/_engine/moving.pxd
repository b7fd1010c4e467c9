cimport numpy as cnp

from sparsekit._kernels.access.index cimport Index

cpdef tuple flat_view(cnp.ndarray array, Index index)
cpdef tuple gatherable(cnp.ndarray array, Index rows)
cpdef bint has_plain_items(cnp.ndarray table) noexcept
cpdef take(cnp.ndarray array, Index index, tuple batch_shape=*)
cpdef put(cnp.ndarray array, Index index, cnp.ndarray rows, bint is_distinct=*)
