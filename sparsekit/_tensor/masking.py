"""Keep some of a tensor's entries, in their order."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_axis, as_mask, check_shape
from sparsekit._core.dtypes import index_dtype, is_number
from sparsekit._core.typing import Array
from sparsekit._engine import moving
from sparsekit._engine.groups import Groups
from sparsekit._kernels.move import compressing
from sparsekit._tensor import selection, ufuncs
from sparsekit._tensor.conversion import is_nonzero
from sparsekit._tensor.lookup import find, values_at
from sparsekit._tensor.order import coalesce
from sparsekit._tensor.pattern import Pattern, make_axis, replace_axes
from sparsekit._tensor.scipy_interop import as_tensor, is_sparse
from sparsekit._tensor.storage import Storage, Tensor

_MIN_BY_LINES = 4096  # entries, from which copying whole lines repays its further calls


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
    return self._new(*self._pattern.select(flags, self._values))


def eliminate_zeros(self: Tensor) -> Tensor:
    """Remove the entries whose stored value is zero.

    Repeats are not merged, so call `coalesce` first to remove those that cancel.

    Examples
    --------
    >>> sk.SparseTensor([[0], [1]], [0, 3], (2,)).eliminate_zeros().nnz
    1
    """
    values = self._values
    if values.dtype != bool and is_number(values.dtype):
        keep = ufuncs.evaluate(np.not_equal, [values, values.dtype.type(0)], self.nnz)
    else:
        keep = is_nonzero(values)
    return self._new(*self._pattern.select(keep, values))


def _mask_lines(tensor: Tensor, flags: Array, axis: int, compact: bool) -> Tensor:
    """Copy whole lines of a sorted axis."""
    (kept,) = compressing.compress(flags, (None,))
    if compact:
        return selection.take_lines(tensor, axis, kept)
    picked = selection.take_lines(tensor, axis, kept, is_compressed=True)
    bounds = np.concatenate(([0], kept + 1, [len(flags) + 1]), dtype=np.intp)
    offsets = compressing.repeat(picked._pattern.axes[axis].layout()[0], bounds)
    return tensor._new(
        picked._pattern.with_axis(axis, Groups.from_offsets(offsets)), picked._values
    )


def _collapsed(tensor: Tensor, covered: range, labels: Array, length: int) -> Tensor:
    """Replace some axes by one, whose `labels` are in their row-major order."""
    old = tensor._pattern
    axes = replace_axes(old.axes, covered.start, len(covered), make_axis(labels, length))
    sorted_by = range(len(axes) * old.is_known_sorted)
    return tensor._new(Pattern(axes, old.nnz, sorted_by, old.is_distinct), tensor._values)


def _mask_by_array(tensor: Tensor, flags: Array, covered: range, compact: bool) -> Tensor:
    if len(covered) == 1:
        old, axis = tensor._pattern, covered.start
        is_short = old.nnz < _MIN_BY_LINES and axis != old.major
        if (compact or not is_short) and old.offsets(axis) is not None:
            return _mask_lines(tensor, flags, axis, compact)
        if compact:
            return selection.relabel(tensor, axis, flags.nonzero()[0], is_rising=True)
        return tensor._new(*old.select_indices(axis, flags, tensor._values))
    if compact:
        flags = flags.copy()  # read twice, so it must not change in between
    kept = retain(tensor, moving.take(flags, tensor._pattern.project(covered).by_cell().index))
    if not compact:
        return kept
    numbers = np.cumsum(flags, dtype=index_dtype(flags.size + 1))
    length = int(numbers[-1]) if flags.size else 0
    numbers -= 1
    cells = kept._pattern.project(covered).by_cell().index
    return _collapsed(kept, covered, moving.take(numbers.reshape(flags.shape), cells), length)


def _mask_by_tensor(tensor: Tensor, mask: Storage, covered: range, compact: bool) -> Tensor:
    kept = retain(tensor, values_at(mask, tensor._pattern.project(covered)))
    if not compact:
        return kept
    chosen = eliminate_zeros(coalesce(mask))._pattern
    labels, _ = find(chosen, kept._pattern.project(covered).coords)
    return _collapsed(kept, covered, labels, chosen.nnz)


def read_mask(mask: Any, name: str) -> Any:
    """Return a contiguous bool array, or a bool tensor."""
    if not is_sparse(mask):
        return as_mask(mask, name)
    tensor = as_tensor(mask, name)
    if tensor.dtype != bool:
        raise TypeError(f"{name} has dtype {tensor.dtype}; expected bool, such as {name} != 0")
    return tensor


def boolean_mask(
    self: Tensor, mask: ArrayLike | Storage, axis: int = 0, *, compact: bool = False
) -> Tensor:
    """Keep the entries whose index along `axis` is True in `mask`; shape and numbering stay.

    The time is linear in `nnz` and the size of the mask, and the entries keep their order.

    Parameters
    ----------
    mask : array_like or SparseTensor of bool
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
    >>> st.boolean_mask(st > 1).values
    array([2, 3])
    """
    flags, axis = read_mask(mask, "mask"), as_axis(axis, self.ndim)
    covered = range(axis, axis + max(flags.ndim, 1))
    check_shape(flags, self.shape[axis : covered.stop], "mask", f"the shape from axis {axis} on")
    if isinstance(flags, Storage):
        return _mask_by_tensor(self, flags, covered, compact)
    return _mask_by_array(self, flags, covered, compact)
