"""Line up the entries of two canonical patterns of one shape."""

import numpy as np

from sparsekit._core.dtypes import index_dtype
from sparsekit._engine import indexes
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index
from sparsekit._kernels.sparse.union import Union
from sparsekit._tensor.pattern import Pattern, make_axis


def _is_by_rows(left: Pattern, right: Pattern) -> bool:
    return 0 in (left.major, right.major) and indexes.fits_one_key(left.shape)


def unite(left: Pattern, right: Pattern) -> Union:
    shape = left.shape
    if _is_by_rows(left, right):
        a, b = [indexes.cell_index(p.columns_besides(0), shape[1:], p.nnz) for p in (left, right)]
        return Union(a, b, left.axes[0].layout()[0], right.axes[0].layout()[0])
    if indexes.fits_one_key(shape):
        return Union(left.by_cell().index, right.by_cell().index)
    # No key holds such coordinates, so their ranks among those of both stand in.
    coords = map(np.concatenate, zip(left.coords, right.coords, strict=True))
    ranks = Pattern.of(coords, shape, left.nnz + right.nnz).by_used_cell()[1].index
    a, b = [Index(part, ranks.limits) for part in np.split(ranks.columns, [left.nnz])]
    return Union(a, b)


def united_pattern(union: Union, left: Pattern, right: Pattern, nnz: int) -> Pattern:
    """Return the pattern of `unite(left, right)`, which has `nnz` entries."""
    axes = [Groups.from_offsets(union.offsets())] if _is_by_rows(left, right) else []
    for axis in range(len(axes), len(left.shape)):
        length = left.shape[axis]
        columns = [p.column(axis).astype(index_dtype(length), copy=False) for p in (left, right)]
        axes.append(make_axis(union.place(*columns), length))
    return Pattern(axes, nnz, range(len(axes)), True).compressed()
