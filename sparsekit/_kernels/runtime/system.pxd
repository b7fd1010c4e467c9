# The operating system and the atomics, for the runtime's own modules. Kernels need neither.

from libc.stdint cimport uint64_t

from sparsekit._kernels.runtime.common cimport intp

cdef extern from "platform.h" nogil:
    intp sk_atomic_swap(intp* cell, intp value)
    intp sk_atomic_add(intp* cell, intp value)
    bint sk_atomic_replace(intp* cell, intp old, intp value)
    void sk_pause()

cdef extern from "system.h" nogil:
    void* sk_map_pages(size_t n_bytes)  # of zeros, or NULL
    void sk_unmap_pages(void* pages, size_t n_bytes)
    void sk_unmap_tail(void* tail, size_t n_bytes)
    void sk_want_huge_pages(void* pages, size_t n_bytes)
    uint64_t sk_physical_memory()  # 0 if unknown

    ctypedef struct sk_key:  # names a pointer that each thread has for itself
        pass
    bint sk_create_key(sk_key* key, void (*at_exit)(void*) noexcept nogil)
    void* sk_get_local(sk_key key)
    bint sk_set_local(sk_key key, void* value)

    bint sk_start_thread(void* (*serve)(void*) noexcept nogil, void* argument)
    void sk_unbind_thread(const char* more, int n_more)
    int sk_current_cpu()
    void sk_leave_cpu(int cpu)
    void sk_yield()

    enum: SK_GAP
    void sk_forbid(void* address, size_t n_bytes)
    void sk_allow(void* address, size_t n_bytes)
