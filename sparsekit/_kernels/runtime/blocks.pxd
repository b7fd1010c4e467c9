cdef object handler()
