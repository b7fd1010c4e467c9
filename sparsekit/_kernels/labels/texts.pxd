# Strings and objects as bytes, which threads can digest, compare and sort.

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from sparsekit._kernels.access.items cimport Items
from sparsekit._kernels.runtime.common cimport intp, sk_prefetch

cdef extern from "Python.h" nogil:
    bint PyUnicode_CheckExact(PyObject* item)
    bint PyUnicode_IS_COMPACT(PyObject* text)
    int PyUnicode_KIND(PyObject* text)
    intp PyUnicode_GET_LENGTH(PyObject* text)
    void* PyUnicode_DATA(PyObject* text)

cdef extern from "numpy/arrayobject.h" nogil:
    ctypedef struct npy_string_allocator
    ctypedef struct npy_packed_static_string
    ctypedef struct PyArray_StringDTypeObject
    ctypedef struct npy_static_string:
        size_t size
        const char* buf

    npy_string_allocator* NpyString_acquire_allocator(const PyArray_StringDTypeObject* dtype)
    void NpyString_release_allocator(npy_string_allocator* allocator)
    int NpyString_load(npy_string_allocator*, const npy_packed_static_string*, npy_static_string*)

cdef struct Texts:
    Items items
    int letter_size  # 0 for objects
    npy_string_allocator* allocator  # of a StringDType

cdef struct Text:
    const char* data
    intp size
    int letter_size  # 0 for what is not a string


cdef inline Texts open_texts(cnp.ndarray keys) noexcept:
    """Begin to read a 1-D array in native byte order.

    For objects and a StringDType, the caller keeps the GIL until `close_texts`, so that no thread
    can free what the workers are reading.
    """
    cdef char kind = keys.descr.kind
    cdef Texts texts = Texts(
        Items(cnp.PyArray_BYTES(keys), cnp.PyArray_STRIDE(keys, 0), cnp.PyArray_ITEMSIZE(keys)),
        0 if kind == c"O" else 4 if kind == c"U" else 1, NULL,
    )
    if kind == c"T":
        texts.allocator = NpyString_acquire_allocator(
            <PyArray_StringDTypeObject*>cnp.PyArray_DESCR(keys)
        )
    return texts


cdef inline void close_texts(const Texts* texts) noexcept nogil:
    if texts.allocator:
        NpyString_release_allocator(texts.allocator)


cdef inline const char* item_at(const Texts* texts, intp row) noexcept nogil:
    return texts.items.data + row * texts.items.stride


cdef inline PyObject* object_at(const Texts* texts, intp row) noexcept nogil:
    cdef PyObject* held
    memcpy(&held, item_at(texts, row), sizeof(held))
    return held


cdef inline void prefetch_item(const Texts* texts, intp row) noexcept nogil:
    sk_prefetch(<uintptr_t>texts.items.data + row * texts.items.stride)
    sk_prefetch(<uintptr_t>texts.items.data + row * texts.items.stride + texts.items.size - 1)


cdef inline void prefetch_object(const Texts* texts, intp row) noexcept nogil:
    if not texts.letter_size:
        sk_prefetch(<uintptr_t>object_at(texts, row) + 16)  # its length
        sk_prefetch(<uintptr_t>object_at(texts, row) + 56)  # its letters


cdef inline Text text_at(const Texts* texts, intp row) noexcept nogil:
    """Return a string's letters, or any other object's address."""
    cdef const char* item = item_at(texts, row)
    cdef npy_static_string string = npy_static_string(0, NULL)
    cdef PyObject* held
    cdef int size
    if texts.allocator:
        size = NpyString_load(texts.allocator, <npy_packed_static_string*>item, &string) == 0
        return Text(string.buf, string.size, size)
    if not texts.letter_size:
        held = object_at(texts, row)
        if held and PyUnicode_CheckExact(held) and PyUnicode_IS_COMPACT(held):
            size = PyUnicode_KIND(held)
            return Text(<char*>PyUnicode_DATA(held), size * PyUnicode_GET_LENGTH(held), size)
    return Text(item, texts.items.size, texts.letter_size)


cdef inline uint64_t word_at(Text text, intp at) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text.data + at, 8)
    return word


cdef inline uint64_t last_word(Text text) noexcept nogil:
    """Return the last 8 bytes, or a word that determines a shorter text of that size."""
    cdef const uint8_t* data = <uint8_t*>text.data
    cdef uint64_t head = 0, tail = 0
    if text.size >= 8:
        return word_at(text, text.size - 8)
    if text.size >= 4:
        memcpy(&head, data, 4)
        memcpy(&tail, data + text.size - 4, 4)
    elif text.size:
        head, tail = data[0], data[text.size >> 1] << 8 | data[text.size - 1]
    return head | tail << 32


cdef inline uint64_t absorb(uint64_t state, uint64_t word, uint64_t seed) noexcept nogil:
    # With one product, a flipped top bit could be undone by the next word, whatever the seed.
    state = (state + word) * seed
    return (state ^ state >> 32) * seed


cdef inline uint64_t digest(Text text, uint64_t seed) noexcept nogil:
    """Return 64 bits that differ between two texts for nearly every odd `seed`."""
    cdef uint64_t state = (8 * text.size + text.letter_size + 2) * seed
    cdef intp i
    for i in range((text.size - 1) >> 3):
        state = absorb(state, word_at(text, 8 * i), seed)
    return absorb(state, last_word(text), seed)


cdef inline bint are_equal(Text a, Text b) noexcept nogil:
    if a.size != b.size or a.letter_size != b.letter_size:
        return False
    cdef intp i
    if a.data == b.data:
        return True
    for i in range((a.size - 1) >> 3):
        if word_at(a, 8 * i) != word_at(b, 8 * i):
            return False
    return last_word(a) == last_word(b)
