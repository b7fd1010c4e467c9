# Copy items by their size alone, whatever they mean.

cimport numpy as cnp
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from sparsekit._kernels.runtime.common cimport (
    CACHE_LINE,
    MAX_PREFETCHED,
    intp,
    prefetch_bytes,
    sk_prefetch,
)

cdef extern from "numpy/arrayobject.h":
    bint PyDataType_REFCHK(cnp.dtype dtype)

# The items of a 1-D array, or the contiguous rows of a 2-D one.
cdef struct Items:
    char* data
    intp stride
    intp size

ctypedef struct Bytes32:
    char bytes[32]
# Items of other sizes move in chunks, of which the last overlaps, unless they are worth a call.
ctypedef struct Chunks8:
    char bytes[8]
ctypedef struct Chunks16:
    char bytes[16]
ctypedef struct Chunks32:
    char bytes[32]
ctypedef struct AnyBytes:
    char unused

ctypedef fused item_t:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    Bytes32
    Chunks8
    Chunks16
    Chunks32
    AnyBytes

cdef enum:
    MAX_CHUNKED = 256  # bytes


cdef inline Items items_of(cnp.ndarray array) except *:
    cdef intp size = cnp.PyArray_ITEMSIZE(array)
    assert not PyDataType_REFCHK(array.descr)
    if cnp.PyArray_NDIM(array) == 2:
        assert (
            cnp.PyArray_STRIDE(array, 1) == size
            or cnp.PyArray_DIM(array, 1) <= 1 or cnp.PyArray_DIM(array, 0) == 0
        )
        size *= cnp.PyArray_DIM(array, 1)
    return Items(cnp.PyArray_BYTES(array), cnp.PyArray_STRIDE(array, 0), size)


cdef inline Items items_from(Items items, intp first) noexcept nogil:
    return Items(items.data + first * items.stride, items.stride, items.size)


cdef inline void copy_item(item_t* like, char* out, const char* source, intp size) noexcept nogil:
    cdef intp at = 0, chunk = size if item_t is AnyBytes else <intp>sizeof(item_t)
    memcpy(out, source, chunk)
    if item_t is Chunks32:
        while at + 2 * chunk < size:
            at += chunk
            memcpy(out + at, source + at, chunk)
    if item_t is Chunks8 or item_t is Chunks16 or item_t is Chunks32:
        memcpy(out + size - chunk, source + size - chunk, chunk)


cdef inline void prefetch_item(item_t* like, Items items, intp number) noexcept nogil:
    cdef uintptr_t address = <uintptr_t>items.data + number * items.stride
    if item_t is Chunks32 or item_t is AnyBytes:
        prefetch_bytes(<void*>address, 0, min(items.size, <intp>MAX_PREFETCHED))
    else:
        sk_prefetch(address)
        if item_t is Bytes32 or item_t is Chunks8 or item_t is Chunks16:
            sk_prefetch(address + items.size - 1)


cdef inline void copy_each(
    item_t* like, Items out, const intp* to, Items source, const intp* at, intp n, intp ahead
) noexcept nogil:
    cdef intp i
    for i in range(n):
        if ahead and to:
            prefetch_item(like, out, to[i + ahead])
        if ahead and at and not (to and out.size < CACHE_LINE):
            prefetch_item(like, source, at[i + ahead])
        copy_item(
            like, out.data + (to[i] if to else i) * out.stride,
            source.data + (at[i] if at else i) * source.stride, out.size,
        )


cdef inline void copy_sized(
    item_t* like, Items out, const intp* to, Items source, const intp* at, intp n, intp ahead
) noexcept nogil:
    """Hand `copy_each` as many constants as there are, so that each case gets a lean loop."""
    cdef intp size = out.size
    if item_t is not Chunks8 and item_t is not Chunks16 and item_t is not Chunks32:
        if item_t is not AnyBytes:
            size = sizeof(item_t)
            if (to == NULL or at == NULL) and source.stride == size == out.stride:
                out, source = Items(out.data, size, size), Items(source.data, size, size)
                if to == NULL:
                    copy_each(like, out, NULL, source, at, n, ahead)
                else:
                    copy_each(like, out, to, source, NULL, n, ahead)
                return
    if to == NULL:
        copy_each(like, Items(out.data, size, size), NULL, source, at, n, ahead)
    elif at == NULL:
        copy_each(like, out, to, source, NULL, n, ahead)
    else:
        copy_each(like, out, to, source, at, n, ahead)


cdef inline void copy_items(
    Items out, const intp* to, Items source, const intp* at, intp n
) noexcept nogil:
    """Do `out[to] = source[at]`. One of the two may be NULL for 0, 1, 2, ...

    Without `to`, the output must be contiguous.
    """
    copy_prefetching(out, to, source, at, n, 0)


cdef inline void copy_prefetching(
    Items out, const intp* to, Items source, const intp* at, intp n, intp ahead
) noexcept nogil:
    """Like `copy_items`, where `to` and `at` go on for `ahead` more items to be prefetched."""
    if out.size == 4:
        copy_sized(<uint32_t*>NULL, out, to, source, at, n, ahead)
    elif out.size == 8:
        copy_sized(<uint64_t*>NULL, out, to, source, at, n, ahead)
    elif out.size == 1:
        copy_sized(<uint8_t*>NULL, out, to, source, at, n, ahead)
    elif out.size == 2:
        copy_sized(<uint16_t*>NULL, out, to, source, at, n, ahead)
    elif out.size == 32:
        copy_sized(<Bytes32*>NULL, out, to, source, at, n, ahead)
    elif not 8 < out.size <= MAX_CHUNKED:
        copy_sized(<AnyBytes*>NULL, out, to, source, at, n, ahead)
    elif out.size <= 16:
        copy_sized(<Chunks8*>NULL, out, to, source, at, n, ahead)
    elif out.size < 32:
        copy_sized(<Chunks16*>NULL, out, to, source, at, n, ahead)
    else:
        copy_sized(<Chunks32*>NULL, out, to, source, at, n, ahead)
