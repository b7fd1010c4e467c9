"""Run NumPy's own inner loops on all threads, with operands that are staged block by block.

A factor per row or column is thus never spelled out for every entry, nor is a cast.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from sparsekit._kernels.access.index cimport Index, IndexView, load_keys
from sparsekit._kernels.access.items cimport Items, copy_items, items_from, items_of
from sparsekit._kernels.access.tables cimport Lane, Rows, Table, describe, kind_of, load
from sparsekit._kernels.runtime.common cimport BAD_INDEX, BLOCK, GRAIN, Kind, ceil_div, intp
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.scratch cimport desk, new_array
from sparsekit._kernels.sparse.lines cimport SLACK, Lines, line_of, lines_of, number_lines

cdef extern from "numpy/ufuncobject.h":
    int PyUFunc_getfperr() nogil
    int PyUFunc_GiveFloatingpointErrors(const char* name, int faults) except -1

cnp.import_array()
cnp.import_umath()

cdef enum:
    FAULT_SHIFT = 8  # where a status holds NumPy's floating-point flags
    MAX_ITEM_BYTES = 16


cdef int take_float_faults() noexcept nogil:
    """Clear this thread's floating-point flags, and return them as a status."""
    return PyUFunc_getfperr() << FAULT_SHIFT


@cython.final
cdef class Loop:
    """A ufunc's inner loop, with the dtypes of its inputs and its output. See `find_loop`."""

    cdef int report(self, int status) except -1:
        """Warn or raise as `np.errstate` says, and return the rest of the status."""
        if status >> FAULT_SHIFT:
            PyUFunc_GiveFloatingpointErrors(self.name, status >> FAULT_SHIFT)
        return status & BAD_INDEX


def find_loop(cnp.ufunc ufunc not None, tuple dtypes):
    """Return the loop for exactly these dtypes, or None. It must be one that needs no Python."""
    cdef Loop loop = Loop.__new__(Loop)
    cdef intp number, a
    assert ufunc.nin <= MAX_INPUTS and ufunc.nout == 1 and len(dtypes) == ufunc.nargs
    assert all([dtype.itemsize <= MAX_ITEM_BYTES for dtype in dtypes])
    for number in range(ufunc.ntypes if ufunc.functions else 0):
        types = [ufunc.types[number * ufunc.nargs + a] for a in range(ufunc.nargs)]
        if ufunc.functions[number] != NULL and types == [dtype.num for dtype in dtypes]:
            loop.view.function = <InnerLoop><void*>ufunc.functions[number]
            loop.view.data = ufunc.data[number] if ufunc.data else NULL
            loop.name, loop.dtypes = (<object>ufunc).__name__.encode(), dtypes
            return loop
    return None


cdef struct Operand:
    Items items
    const IndexView* keys  # if set, the items are gathered by these,
    Lines lines  # or by line,
    bint is_cast  # or else they may have to be loaded from `table` as `kind`
    Table table
    Kind kind

cdef struct Job:
    LoopView loop
    Operand operands[MAX_INPUTS]
    intp n_inputs, length
    Items out

cdef struct Desk:
    char staged[MAX_INPUTS][BLOCK * MAX_ITEM_BYTES]
    intp keys[BLOCK + SLACK]


cdef Items stage(
    const Operand* operand, intp start, intp n, intp* line, intp* keys, char* buffer
) noexcept nogil:
    """Return a block of an operand, with no data if a key is bad."""
    cdef Items block = Items(buffer, operand.items.size, operand.items.size)
    if operand.is_cast:
        load(&operand.table, Lane(0, 0, 1), Rows(start, NULL, n), operand.kind, buffer)
        return block
    if operand.lines.offsets:
        line[0] = number_lines(operand.lines, line[0], start, n, 1, <int64_t*>keys)
    elif operand.keys == NULL:
        return items_from(operand.items, start)
    elif load_keys(operand.keys, start, n, 0, keys):
        return Items(NULL, 0, 0)
    copy_items(block, NULL, operand.items, keys, n)
    return block


cdef int apply_task(void* context, intp task, intp worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Desk* room = <Desk*>desk()
    cdef char* arguments[MAX_INPUTS + 1]
    cdef intp strides[MAX_INPUTS + 1]
    cdef intp lines[MAX_INPUTS]
    cdef intp a, n, start = task * GRAIN, stop = min(start + GRAIN, job.length)
    cdef Items block
    for a in range(job.n_inputs):
        lines[a] = line_of(job.operands[a].lines, start) if job.operands[a].lines.offsets else 0
    take_float_faults()
    while start < stop:
        n = min(<intp>BLOCK, stop - start)
        for a in range(job.n_inputs):
            block = stage(&job.operands[a], start, n, &lines[a], room.keys, room.staged[a])
            if block.data == NULL:
                return BAD_INDEX
            arguments[a], strides[a] = block.data, block.stride
        arguments[job.n_inputs], strides[job.n_inputs] = items_from(job.out, start).data, job.out.size
        job.loop.function(arguments, &n, strides, job.loop.data)
        start += n
    return take_float_faults()


cdef int read_operand(Operand* operand, cnp.ndarray array, by, cnp.dtype dtype, intp length) except -1:
    operand.keys, operand.lines, operand.is_cast = NULL, Lines(NULL, 0), array.descr != dtype
    operand.items = Items(cnp.PyArray_BYTES(array), 0, dtype.itemsize)
    assert cnp.PyArray_ISALIGNED(array) and array.ndim <= 1
    if operand.is_cast:
        assert by is None and len(array) == length
        describe(array, &operand.table)
        operand.kind = kind_of(dtype)
    elif array.ndim:
        operand.items = items_of(array)
        if by is None:
            assert len(array) == length
        elif isinstance(by, Index):
            operand.keys = &(<Index>by).view
            assert (operand.keys.size, operand.keys.length) == (len(array), length)
        else:
            operand.lines = lines_of(by)
            assert (operand.lines.n, operand.lines.offsets[operand.lines.n]) == (len(array), length)
    return 0


def apply(Loop loop not None, list operands, intp length):
    """Return the loop's result for each of `length` entries, or None if a key is bad.

    An operand is a pair: a 0-D array or an item per entry, with None; or else a table, with an
    `Index` or offsets that give each entry its item. Only an item per entry may be of another
    dtype than the loop's, which must then be a work type.
    """
    cdef Job job
    cdef intp a
    cdef cnp.ndarray out = new_array(1, &length, loop.dtypes[len(operands)])
    job.loop, job.n_inputs, job.length, job.out = loop.view, len(operands), length, items_of(out)
    assert len(loop.dtypes) == job.n_inputs + 1
    for a, (array, by) in enumerate(operands):
        read_operand(&job.operands[a], array, by, loop.dtypes[a], length)
    return None if loop.report(run(apply_task, &job, ceil_div(length, GRAIN))) else out
