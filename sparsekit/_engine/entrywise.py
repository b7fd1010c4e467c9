"""Results with one row per entry, each of which may depend on the entry's segment."""

import numpy as np

from sparsekit._core.dtypes import COMPLEX, COMPLEX128, family, part_dtype, wide_dtype, work_dtype
from sparsekit._core.errors import BAD_INDEX, raise_bad_index
from sparsekit._core.memory import allocate
from sparsekit._core.typing import Array, DType
from sparsekit._engine import layout, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import ones
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.access.terms import Terms
from sparsekit._kernels.maps import entrywise


def transform(
    name: str,
    data: Array,
    references: Array,
    groups: Groups,
    out: Array | DType,
    rows: Index | None = None,
    weights: Array | None = None,
) -> Array:
    """Combine `data[rows] * weights` with the references of their segments, in the latter's dtype.

    `out` is a table to write, which may be `data`, or the dtype of a new one.
    """
    if isinstance(out, np.dtype):
        out = allocate(layout.with_rows(data, groups.length), out)
    if not references.size:
        groups.check()
        out[...] = 0
    elif out.size:
        target = out
        if data.ndim == 3:
            data, references, target = layout.along_memory(data, references, out)  # type: ignore[assignment]
        terms = Terms(data, references.dtype, rows, weights, name, references, groups.drops)
        if entrywise.evaluate(terms, groups.index, target) & BAD_INDEX:
            raise_bad_index(rows, groups.index)
    return out


def exp(data: Array, dtype: DType) -> Array:
    """Return the exponential of values of at most 40, as float32 or float64."""
    out = target = allocate(data.shape, dtype)
    if data.ndim == 3:
        data, target = layout.along_memory(data, out)  # type: ignore[assignment]
    entrywise.evaluate(Terms(data, dtype, None, None, "exp"), None, target)
    return out


def spread(table: Array, groups: Groups) -> Array:
    """Give each entry its segment's row of `table`, and zeros if it has no segment."""
    if table.ndim < 3:
        return moving.take(table, groups.index)
    work = work_dtype("sum", table.dtype, table.dtype)
    shape = layout.with_rows(table, groups.length)
    return transform("scale", ones(shape, work), table.astype(work), groups, table.dtype)


def weigh(data: Array, weights: Array, dtype: DType) -> Array:
    """Return the rows of `data` times real weights, which have a column per head."""
    out = allocate(data.shape, dtype)
    if out.size:
        work = work_dtype("sum", data.dtype, dtype)
        entrywise.evaluate(
            Terms(layout.as_real(data), work, None, weights), None, layout.as_real(out)
        )
    return out


def running(name: str, data: Array, groups: Groups, dtype: DType) -> Array:
    """Return for each entry its segment's "sum" so far, or the "product_before" it."""
    out = allocate(data.shape, dtype)
    if not out.size:
        groups.check()
        return out
    data, target = layout.as_real(data), layout.as_real(out)
    if data.ndim == 3:
        data, target = layout.along_memory(data, target)  # type: ignore[assignment]
    terms = Terms(data, wide_dtype(part_dtype(dtype)))
    if entrywise.evaluate(terms, groups.index, target, name):
        raise_bad_index(groups.index)
    return out


def dot_rows(
    left: Array, left_rows: Index, right: Array, right_rows: Index, dtype: DType, n_heads: int = 1
) -> Array:
    """Return the dot products of paired rows, with a column per head, as a wide dtype."""
    if family(dtype) == COMPLEX:

        def parts(table: Array) -> list[tuple[Array, int]]:
            return [(table.real, 0), (table.imag, 1)] if table.dtype.kind == "c" else [(table, 0)]

        out = np.zeros((len(left_rows), n_heads), COMPLEX128)
        for a, a_power in parts(left):
            for b, b_power in parts(right):
                dots = dot_rows(a, left_rows, b, right_rows, part_dtype(dtype), n_heads)
                part = out.imag if a_power != b_power else out.real
                with np.errstate(all="ignore"):
                    part += -dots if a_power and b_power else dots
        return out
    out = allocate((len(left_rows), n_heads), wide_dtype(dtype))
    work = work_dtype("sum", dtype, dtype)
    if out.size and entrywise.dot_products(
        Terms(left, work, left_rows), Terms(right, work, right_rows), out
    ):
        raise_bad_index(left_rows, right_rows)
    return out
