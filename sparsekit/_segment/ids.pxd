from sparsekit._engine.groups cimport Groups


cdef class CheckedIds:
    cdef public Groups _groups
    cdef public tuple _shape

cpdef tuple read_ids(segment_ids, num_segments, mode, str name=*)
