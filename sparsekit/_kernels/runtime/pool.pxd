cimport numpy as cnp

from sparsekit._kernels.runtime.common cimport intp

ctypedef int (*Task)(void* job, intp task, intp worker) noexcept nogil

cdef intp workers_for(intp n_tasks) except -1
cdef int parallel_for(Task task, void* job, intp n_tasks, intp n_workers) noexcept nogil
cdef int run(Task task, void* job, intp n_tasks) except -1

cdef struct Slots:
    char* data
    intp stride

cdef cnp.ndarray allocate_slots(Slots* slots, intp n_slots, intp n_bytes)


cdef inline char* slot(const Slots* slots, intp number) noexcept nogil:
    return slots.data + number * slots.stride
