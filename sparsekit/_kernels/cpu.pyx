"""Ask the CPU which build of the kernels it can run."""

cdef extern from "platform.h":
    bint sk_cpu_has_avx2()


def has_avx2():
    return sk_cpu_has_avx2()
