"""Memory for results, temporaries and staged blocks.

Arrays are NumPy's own in every way, but large ones get their memory from `blocks`. An array that
cannot exist is refused at once, with its shape and size.
"""

import math
import operator

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF

from sparsekit._kernels.runtime.blocks cimport handler
from sparsekit._kernels.runtime.system cimport (
    SK_GAP,
    sk_allow,
    sk_create_key,
    sk_forbid,
    sk_get_local,
    sk_key,
    sk_map_pages,
    sk_set_local,
    sk_unmap_pages,
)

import numpy as np

from sparsekit._kernels.runtime.blocks import MEMORY_BYTES

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int ndim, const intp* shape, cnp.dtype dtype, int is_fortran)
    object PyArray_Zeros(int ndim, const intp* shape, cnp.dtype dtype, int is_fortran)
    object PyDataMem_SetHandler(object handler)
    PyObject* PyDataMem_DefaultHandler

cdef enum:
    LARGE_BYTES = 1 << 16  # below this, malloc reuses memory well enough
    MAX_AXES = 64

# Some systems promise any amount of memory, and kill the process that goes on to use it.
cdef double max_bytes = 4 * MEMORY_BYTES
cdef sk_key desk_key


cdef void close_desk(void* pages) noexcept nogil:
    sk_allow(<char*>pages + DESK_BYTES, SK_GAP)
    sk_unmap_pages(pages, DESK_BYTES + SK_GAP)


if not sk_create_key(&desk_key, close_desk):
    raise ImportError("the process has no thread-local key left for sparsekit")


cdef void* desk() noexcept nogil:
    """Return the running task's DESK_BYTES for staging blocks, which no stack need then hold.

    A thread gets its desk on first use, and has it until it ends. Only that first use can give
    NULL, and the pool makes it before the thread runs any task.
    """
    cdef void* pages = sk_get_local(desk_key)
    if pages != NULL:
        return pages
    pages = sk_map_pages(DESK_BYTES + SK_GAP)
    if pages == NULL:
        return NULL
    sk_forbid(<char*>pages + DESK_BYTES, SK_GAP)
    if sk_set_local(desk_key, pages):
        return pages
    close_desk(pages)
    return NULL


cdef object refusal(tuple shape, cnp.dtype dtype):
    return MemoryError(
        f"a dense result of shape {shape} and dtype {dtype} needs "
        f"{math.prod(shape) * dtype.itemsize:,} bytes, which cannot be allocated"
    )


cdef inline object ask_numpy(int ndim, const intp* shape, cnp.dtype dtype, bint is_zeroed):
    Py_INCREF(dtype)  # NumPy takes the reference
    if is_zeroed:
        return PyArray_Zeros(ndim, shape, dtype, 0)
    return PyArray_Empty(ndim, shape, dtype, 0)


cdef object create_large(int ndim, const intp* shape, cnp.dtype dtype, bint is_zeroed):
    usual = PyDataMem_SetHandler(handler())
    try:
        if <PyObject*>usual != PyDataMem_DefaultHandler:  # the program chose its own allocator
            PyDataMem_SetHandler(usual)
        return ask_numpy(ndim, shape, dtype, is_zeroed)
    finally:
        PyDataMem_SetHandler(usual)


cdef inline object create(int ndim, const intp* shape, cnp.dtype dtype, bint is_zeroed):
    cdef double n_bytes = dtype.itemsize
    cdef int axis
    for axis in range(ndim):
        n_bytes *= shape[axis]
    try:
        if n_bytes < LARGE_BYTES:
            return ask_numpy(ndim, shape, dtype, is_zeroed)
        if n_bytes <= max_bytes:
            return create_large(ndim, shape, dtype, is_zeroed)
    except MemoryError:
        pass
    except ValueError:
        if n_bytes:  # NumPy also refuses a shape of no items whose other axes overflow
            raise
    raise refusal(tuple([shape[axis] for axis in range(ndim)]), dtype)


cdef cnp.ndarray new_array(int ndim, const intp* shape, cnp.dtype dtype):
    return <cnp.ndarray>create(ndim, shape, dtype, False)


cdef cnp.ndarray new_zeros(int ndim, const intp* shape, cnp.dtype dtype):
    """Return zeros. The pages of a large array take no memory until they are written."""
    return <cnp.ndarray>create(ndim, shape, dtype, True)


cdef object from_python(shape, dtype, bint is_zeroed):
    cdef intp lengths[MAX_AXES]
    cdef tuple axes = shape if type(shape) is tuple else as_tuple(shape)
    cdef cnp.dtype item = dtype if isinstance(dtype, cnp.dtype) else np.dtype(dtype)
    cdef intp axis
    if len(axes) > MAX_AXES:
        raise ValueError(f"a dense result has {len(axes)} axes; expected at most {MAX_AXES}")
    try:
        for axis in range(len(axes)):
            lengths[axis] = axes[axis]
    except OverflowError:
        raise refusal(axes, item) from None
    if is_zeroed:
        return new_zeros(len(axes), lengths, item)
    return new_array(len(axes), lengths, item)


cdef tuple as_tuple(shape):
    return tuple(shape) if isinstance(shape, (tuple, list)) else (operator.index(shape),)


def empty(shape, dtype):
    """Return what `np.empty` does."""
    return from_python(shape, dtype, False)


def zeros(shape, dtype):
    """Return what `np.zeros` does."""
    return from_python(shape, dtype, True)
