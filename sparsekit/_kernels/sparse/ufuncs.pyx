"""Run NumPy's own inner loops on all threads, with operands that are staged block by block.

A factor per row or column is thus never spelled out for every entry, nor is a cast.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from sparsekit._kernels.access.items cimport Items, copy_items, items_from, items_of
from sparsekit._kernels.access.tables cimport Lane, Rows, Table, describe, kind_of, load
from sparsekit._kernels.runtime.common cimport BAD_INDEX, BLOCK, GRAIN, Kind, ceil_div, intp
from sparsekit._kernels.runtime.pool cimport run
from sparsekit._kernels.runtime.scratch cimport desk, new_array
from sparsekit._kernels.runtime.streams cimport follow
from sparsekit._kernels.sparse.lines cimport (
    SLACK,
    Lines,
    line_of,
    lines_of,
    number_lines,
    spread_lines,
)
from sparsekit._kernels.sparse.lookups cimport Lookup, look_up_items, lookup_of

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
    Lookup lookup  # if set, the items are gathered by this,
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
    int64_t numbers[BLOCK + SLACK]


cdef Items stage(
    const Operand* operand, intp start, intp n, intp* line, int64_t* numbers, char* buffer
) noexcept nogil:
    """Return a block of an operand, with no data if a coordinate is bad."""
    cdef Items table = operand.items, block = Items(buffer, table.size, table.size)
    cdef Lines lines = operand.lines
    if operand.is_cast:
        load(&operand.table, Lane(0, 0, 1), Rows(start, NULL, n), operand.kind, buffer)
    elif operand.lookup.column.data:
        if look_up_items(&operand.lookup, start, n, buffer):
            block.data = NULL
    elif lines.offsets == NULL:
        block = items_from(table, start)
    elif table.size == 4:
        line[0] = spread_lines(lines, line[0], start, n, <int32_t*>table.data, 0, <int32_t*>buffer)
    elif table.size == 8:
        line[0] = spread_lines(lines, line[0], start, n, <int64_t*>table.data, 0, <int64_t*>buffer)
    else:
        line[0] = number_lines(lines, line[0], start, n, 1, numbers)
        copy_items(block, NULL, table, <intp*>numbers, n)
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
            block = stage(&job.operands[a], start, n, &lines[a], room.numbers, room.staged[a])
            if block.data == NULL:
                return BAD_INDEX
            arguments[a], strides[a] = block.data, block.stride
        block = items_from(job.out, start)
        arguments[job.n_inputs], strides[job.n_inputs] = block.data, block.stride
        job.loop.function(arguments, &n, strides, job.loop.data)
        start += n
    return take_float_faults()


cdef int read_operand(Operand* operand, tuple parts, cnp.dtype dtype, cnp.ndarray out) except -1:
    cdef intp length = len(out)
    cdef cnp.ndarray array = parts[0], offsets = parts[1], column = parts[2]
    operand.items = Items(cnp.PyArray_BYTES(array), 0, dtype.itemsize)
    operand.lines, operand.lookup.column.data = lines_of(offsets), NULL
    operand.is_cast = array.descr != dtype
    assert cnp.PyArray_ISALIGNED(array) and array.ndim <= 1
    if array.ndim and not operand.is_cast:
        operand.items = items_of(array)
    if offsets is None and column is None:
        assert len(array) == length if array.ndim else not operand.is_cast
    else:
        assert cnp.PyArray_IS_C_CONTIGUOUS(array) and array.ndim and not operand.is_cast
    if offsets is not None:
        assert (operand.lines.n, operand.lines.offsets[operand.lines.n]) == (len(array), length)
    if column is not None:
        operand.lookup = lookup_of(array, column, out)
    if operand.is_cast:
        describe(array, &operand.table)
        operand.kind = kind_of(dtype)
    return 0


def apply(Loop loop not None, list operands, intp length):
    """Return the loop's result for each of `length` entries, or None if a coordinate is bad.

    An operand is (array, offsets, column). With neither of the last two, it is 0-D or has an item
    per entry, and only then may it be of another dtype than the loop's, if that is a work type.
    Otherwise it is a table, whose items the entries get by their line or their coordinate.
    """
    cdef Job job
    cdef Items other
    cdef intp a
    cdef cnp.ndarray out = new_array(1, &length, loop.dtypes[len(operands)])
    job.loop, job.n_inputs, job.length, job.out = loop.view, len(operands), length, items_of(out)
    assert len(loop.dtypes) == job.n_inputs + 1
    for a in range(job.n_inputs):
        read_operand(&job.operands[a], operands[a], loop.dtypes[a], out)
    for a in range(job.n_inputs):
        other = job.operands[job.n_inputs - 1 - a].items
        if job.operands[a].lookup.column.data:
            follow(&job.operands[a].lookup.streams, other.data, other.stride)
    return None if loop.report(run(apply_task, &job, ceil_div(length, GRAIN))) else out
