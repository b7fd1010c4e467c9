"""Keep some of a tensor's entries, in their order."""

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_axis, as_mask, check_shape
from sparsekit._core.dtypes import index_dtype
from sparsekit._core.typing import Array
from sparsekit._engine import moving
from sparsekit._kernels.move import compressing
from sparsekit._tensor.conversion import is_nonzero
from sparsekit._tensor.pattern import MIN_RUN, Pattern, make_axis, replace_axes
from sparsekit._tensor.storage import Tensor


def retain(self: Tensor, keep: ArrayLike) -> Tensor:
    """Keep the stored entries whose flag is True. The shape stays.

    Parameters
    ----------
    keep : array_like of bool, shape (nnz,)
        A flag for each entry, in the order in which the entries were given.

    Examples
    --------
    >>> st = sk.SparseTensor([[2], [0], [1]], [5, -1, 3], (3,))
    >>> st.retain(st.values > 0).values
    array([5, 3])
    """
    flags = as_mask(keep, "keep")
    check_shape(flags, (self.nnz,), "keep", "a flag for each stored entry")
    values, *coords = moving.compress(flags, [self._values, *self._pattern.coords])
    return self._new(self._pattern.subset(coords, len(values)), values)


def eliminate_zeros(self: Tensor) -> Tensor:
    """Remove the entries whose stored value is zero.

    Repeats are not merged, so call `coalesce` first to remove those that cancel.

    Examples
    --------
    >>> sk.SparseTensor([[0], [1]], [0, 3], (2,)).eliminate_zeros().nnz
    1
    """
    return retain(self, is_nonzero(self._values))


def copy_runs(
    tensor: Tensor,
    axis: int,
    starts: Array,
    stops: Array,
    labels: Array,
    order: Array | None = None,
) -> tuple[list[Array], Array]:
    """Return the coordinates and values of runs of entries, with a label along `axis` for each.

    The runs are stretches of `order`, or of the entries themselves without one.
    """
    offsets = moving.offsets_of(stops - starts)
    columns = [tensor._values, *tensor._pattern.coords]
    del columns[1 + axis]
    if order is None:
        values, *coords = moving.join_ranges(starts, offsets, columns, tensor.nnz)
    else:
        (chosen,) = moving.join_ranges(starts, offsets, [order], tensor.nnz)
        values, *coords = [moving.take_rows(column, chosen) for column in columns]
    coords.insert(axis, compressing.repeat(labels, offsets))
    return coords, values


def _mask_runs(tensor: Tensor, mask: Array, axis: int, compact: bool) -> Tensor:
    offsets, _ = tensor._pattern.axes[axis].layout()
    starts, stops, kept = moving.compress(mask, [offsets[:-1], offsets[1:], None])
    length = len(kept) if compact else len(mask)
    labels = (np.arange(length) if compact else kept).astype(index_dtype(length))
    coords, values = copy_runs(tensor, axis, starts, stops, labels)
    shape = replace_axes(tensor.shape, axis, 1, length)
    return tensor._new(tensor._pattern.subset(coords, len(values), shape), values)


def boolean_mask(self: Tensor, mask: ArrayLike, axis: int = 0, *, compact: bool = False) -> Tensor:
    """Keep the entries whose index along `axis` is True in `mask`; shape and numbering stay.

    The time is linear in `nnz` and the size of the mask, and the entries keep their order.

    Parameters
    ----------
    mask : array_like of bool
        An n-D mask covers that many axes from `axis` on, and must match their lengths.
    axis : int
        The first axis that the mask covers.
    compact : bool
        Also remove the other indices and renumber, as NumPy's ``x[mask]`` does. The covered axes
        then collapse into one.

    Examples
    --------
    >>> st = sk.SparseTensor([[0, 0], [0, 2], [2, 1]], [1, 2, 3], (4, 3))
    >>> st.boolean_mask([False, False, True, True]).indices
    array([[2, 1]])
    >>> st.boolean_mask([False, False, True, True], compact=True).to_dense()
    array([[0, 3, 0],
           [0, 0, 0]])
    """
    flags, axis = as_mask(mask, "mask"), as_axis(axis, self.ndim)
    n_axes = max(flags.ndim, 1)
    check_shape(flags, self.shape[axis : axis + n_axes], "mask", f"the shape from axis {axis} on")
    if n_axes == 1 and self.nnz >= MIN_RUN * len(flags) and self._pattern.is_sorted_along(axis):
        return _mask_runs(self, flags, axis, compact)

    covered = range(axis, axis + n_axes)
    if compact:
        flags = flags.copy()  # read twice, so it must not change in between
    tensor = retain(self, moving.take(flags, self._pattern.project(covered).by_cell().index))
    if not compact:
        return tensor
    old = tensor._pattern
    numbers = np.cumsum(flags, dtype=index_dtype(flags.size + 1))
    length = int(numbers[-1]) if flags.size else 0
    numbers -= 1
    renumbered = moving.take(numbers.reshape(flags.shape), old.project(covered).by_cell().index)
    axes = replace_axes(old.axes, axis, n_axes, make_axis(renumbered, length))
    sorted_by = old.sorted_by if n_axes == 1 else range(len(axes) * old.is_known_sorted)
    return self._new(Pattern(axes, old.nnz, sorted_by, old.is_distinct), tensor._values)
