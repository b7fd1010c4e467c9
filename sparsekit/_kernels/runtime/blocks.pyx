"""A NumPy allocator that keeps freed blocks for reuse, up to MAX_KEPT_BYTES in all.

Fresh pages cost more than most kernels do, since the system has to map and clear each one. Blocks
come straight from the system, so malloc holds nothing on our behalf and the bound is true.
"""

import math
import os

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memmove, memset, strcpy

from sparsekit._kernels.runtime.common cimport CACHE_LINE, bit_length, ceil_div, intp
from sparsekit._kernels.runtime.system cimport (
    SK_GAP,
    sk_allow,
    sk_atomic_add,
    sk_atomic_replace,
    sk_atomic_swap,
    sk_forbid,
    sk_map_pages,
    sk_physical_memory,
    sk_unmap_pages,
    sk_unmap_tail,
    sk_want_huge_pages,
    sk_yield,
)

from sparsekit._kernels.runtime.resources import memory_quota

cdef extern from "numpy/ndarraytypes.h":
    ctypedef struct PyDataMemAllocator:
        void* (*malloc)(void*, size_t) noexcept nogil
        void* (*calloc)(void*, size_t, size_t) noexcept nogil
        void* (*realloc)(void*, void*, size_t) noexcept nogil
        void (*free)(void*, void*, size_t) noexcept nogil
    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

cdef enum:
    KEPT_BYTES = 1 << 28  # at most, and no more than 1/32 of the memory
    MAX_KEPT_BLOCKS = 128
    LEAD = 4096  # an array begins within this many bytes of its block
    STAGGER = 2 * CACHE_LINE  # arrays that all began alike would compete for the same cache sets
    MIN_STEP = 1 << 16  # between capacities; a whole number of pages on any system
    N_CAPACITIES = (KEPT_BYTES >> 16) + 1
    HUGE_BYTES = 1 << 22  # from which NumPy too asks for huge pages
    LAZY_BYTES = 1 << 25  # from which zeros are always fresh pages, free until they are touched

cdef struct Block:  # stands at the start of its pages
    intp capacity
    intp n_bytes  # of the array

MEMORY_BYTES = sk_physical_memory() or math.inf
MAX_KEPT_BYTES = int(min(KEPT_BYTES, MEMORY_BYTES / 32, memory_quota() / 32))

cdef intp max_kept_bytes = MAX_KEPT_BYTES
cdef bint wants_huge_pages = os.environ.get("NUMPY_MADVISE_HUGEPAGE") != "0"
cdef intp n_served = 0

# The lock guards what follows. Its holder keeps hold of the interpreter, so a fork finds it open.
cdef intp is_locked = 0
cdef Block* kept[MAX_KEPT_BLOCKS]  # oldest first
cdef intp n_kept = 0, n_kept_bytes = 0
cdef char was_mapped[N_CAPACITIES]


cdef void lock() noexcept nogil:
    while not sk_atomic_replace(&is_locked, 0, 1):
        sk_yield()


cdef void unlock() noexcept nogil:
    sk_atomic_swap(&is_locked, 0)


cdef intp capacity_for(intp n_bytes) noexcept nogil:
    """Round up to one of four sizes per doubling, so that similar arrays can share a block."""
    cdef intp needed = LEAD + n_bytes + SK_GAP, step = MIN_STEP
    if needed <= max_kept_bytes:
        step = max(step, <intp>1 << bit_length(needed) - 3)
    return ceil_div(needed, step) * step


cdef Block* block_of(void* data) noexcept nogil:
    return <Block*>(<char*>data - <uintptr_t>data % LEAD)


cdef void mark_margins(char* data, bint is_forbidden) noexcept nogil:
    cdef Block* block = block_of(data)
    cdef char* head = <char*>(block + 1)
    cdef char* tail = data + block.n_bytes
    if is_forbidden:
        sk_forbid(head, data - head)
        sk_forbid(tail, <char*>block + block.capacity - tail)
    else:
        sk_allow(head, data - head)
        sk_allow(tail, <char*>block + block.capacity - tail)


cdef Block* withdraw(intp position) noexcept nogil:
    global n_kept, n_kept_bytes
    cdef Block* block = kept[position]
    n_kept -= 1
    n_kept_bytes -= block.capacity
    memmove(&kept[position], &kept[position] + 1, (n_kept - position) * sizeof(Block*))
    sk_allow(block, block.capacity)
    return block


cdef void shrink_to(intp n_bytes, intp n_blocks) noexcept nogil:
    cdef Block* block
    while n_kept and (n_kept_bytes > n_bytes or n_kept > n_blocks):
        block = withdraw(0)
        sk_unmap_pages(block, block.capacity)


cdef Block* reuse(intp capacity) noexcept nogil:
    cdef Block* block = NULL
    cdef intp position
    lock()
    for position in range(n_kept - 1, -1, -1):  # the newest may still be in a cache
        if kept[position].capacity == capacity:
            block = withdraw(position)
            break
    unlock()
    return block


cdef Block* map_block(intp capacity) noexcept nogil:
    # A size that is new displaces as much of what is kept, so that a job which runs once peaks no
    # higher for it. One that recurs is added, so that a loop soon finds all that it needs.
    lock()
    if capacity > max_kept_bytes or not was_mapped[capacity // MIN_STEP]:
        shrink_to(n_kept_bytes - capacity, MAX_KEPT_BLOCKS)
    if capacity <= max_kept_bytes:
        was_mapped[capacity // MIN_STEP] = True
    cdef Block* block = <Block*>sk_map_pages(capacity)
    if block == NULL:
        shrink_to(0, 0)
        block = <Block*>sk_map_pages(capacity)
    unlock()
    if block != NULL:
        if wants_huge_pages and capacity >= HUGE_BYTES:
            sk_want_huge_pages(block, capacity)
        block.capacity = capacity
    return block


cdef void* take(size_t n_bytes, bint is_zeroed) noexcept nogil:
    if n_bytes >> 8 * sizeof(size_t) - 2:  # rounding up could overflow
        return NULL
    cdef intp capacity = capacity_for(n_bytes)
    cdef Block* block = NULL if is_zeroed and n_bytes >= LAZY_BYTES else reuse(capacity)
    cdef bint is_dirty = block != NULL
    if block == NULL:
        block = map_block(capacity)
        if block == NULL:
            return NULL
    cdef size_t turn = sk_atomic_add(&n_served, 7)
    cdef char* data = <char*>block + STAGGER * (1 + turn % (LEAD // STAGGER - 1))
    block.n_bytes = n_bytes
    mark_margins(data, True)
    return memset(data, 0, n_bytes) if is_zeroed and is_dirty else data


cdef void* take_empty(void* context, size_t n_bytes) noexcept nogil:
    return take(n_bytes, False)


cdef void* take_zeros(void* context, size_t n_items, size_t item_bytes) noexcept nogil:
    return take(n_items * item_bytes, True)


cdef void give_back(void* context, void* data, size_t n_bytes) noexcept nogil:
    global n_kept, n_kept_bytes
    if data == NULL:
        return
    cdef Block* block = block_of(data)
    mark_margins(<char*>data, False)
    if block.capacity > max_kept_bytes:
        sk_unmap_pages(block, block.capacity)
        return
    sk_forbid(block + 1, block.capacity - sizeof(Block))
    lock()
    shrink_to(max_kept_bytes - block.capacity, MAX_KEPT_BLOCKS - 1)
    kept[n_kept] = block
    n_kept += 1
    n_kept_bytes += block.capacity
    unlock()


cdef void* resize(void* context, void* data, size_t n_bytes) noexcept nogil:
    if data == NULL:
        return take(n_bytes, False)
    cdef Block* block = block_of(data)
    cdef void* moved
    if n_bytes > <size_t>(block.capacity - LEAD - SK_GAP):
        moved = take(n_bytes, False)
        if moved != NULL:
            memcpy(moved, data, block.n_bytes)
            give_back(context, data, 0)
        return moved
    cdef intp capacity = min(capacity_for(n_bytes), block.capacity)
    mark_margins(<char*>data, False)
    if capacity < block.capacity:
        sk_unmap_tail(<char*>block + capacity, block.capacity - capacity)
    block.capacity, block.n_bytes = capacity, n_bytes
    mark_margins(<char*>data, True)
    return data


cdef PyDataMem_Handler description
strcpy(description.name, "sparsekit")
description.version = 1
description.allocator.malloc = take_empty
description.allocator.calloc = take_zeros
description.allocator.realloc = resize
description.allocator.free = give_back
cdef object capsule = PyCapsule_New(&description, "mem_handler", NULL)


cdef object handler():
    return capsule


def kept_bytes():
    return n_kept_bytes


def release():
    """Give every kept block back to the system."""
    lock()
    shrink_to(0, 0)
    unlock()
