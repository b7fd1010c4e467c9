"""Read the key of `st[key]` as NumPy does."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsekit._core.arguments import as_array, as_indices, check_shape
from sparsekit._core.dtypes import INT64
from sparsekit._core.typing import Array, Shape
from sparsekit._kernels.order import keys
from sparsekit._tensor.conversion import to_dense
from sparsekit._tensor.lookup import find
from sparsekit._tensor.masking import boolean_mask, eliminate_zeros, read_mask
from sparsekit._tensor.order import coalesce, reorder
from sparsekit._tensor.scipy_interop import is_sparse
from sparsekit._tensor.selection import slice_axis, take_axis, take_points
from sparsekit._tensor.shaping import reshape
from sparsekit._tensor.storage import Storage, Tensor


def _read_item(item: Any) -> Any:
    if item is None or item is Ellipsis or type(item) in (slice, int):
        return item
    if isinstance(item, np.integer):
        return int(item)
    if is_sparse(item):
        return read_mask(item, "index")
    array = as_array(item, "index")
    if array.dtype == bool and array.ndim:
        return array
    array = as_indices(item, "index")
    return array if array.ndim else operator.index(array)


def _wrapped(index: int, axis: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range [{-length}, {length}) for axis {axis}")
    return index % length


def _wrapped_array(array: Array, axis: int, length: int) -> Array:
    """Return a checked copy, with the negative integers counted from the end."""
    numbers = array.astype(INT64, "C")
    flat = numbers.reshape(-1)
    if flat.size and not 0 <= flat.min() <= keys.largest(flat) < length:
        for extreme in (array.min(), array.max()):
            _wrapped(int(extreme), axis, length)
        flat %= length
    return numbers


class _Key:
    """What a key selects along each axis, and where that goes in the result."""

    def __init__(self, key: Any, shape: Shape) -> None:
        items = [_read_item(item) for item in (key if isinstance(key, tuple) else (key,))]
        self.ranges: dict[int, range] = {}  # by axis, as are the next four
        self.integers: dict[int, int] = {}
        self.arrays: dict[int, Array] = {}
        self.masks: dict[int, Any] = {}
        self.lengths: list[tuple[int | None, int]] = []  # of the result, with the axis it shows
        self.array_position = 0  # among those, of the axes that arrays and masks add

        n_spare, n_ellipses = len(shape), 0
        for item in items:
            n_ellipses += item is Ellipsis
            if item is not None and item is not Ellipsis:
                n_spare -= item.ndim if getattr(item, "dtype", None) == np.bool_ else 1
        if n_spare < 0 or n_ellipses > 1:
            raise IndexError(f"too many indices for a SparseTensor of shape {shape}")
        axis, advanced = 0, []
        for at, item in enumerate(items if n_ellipses else [*items, ...]):
            if item is None:
                self.lengths.append((None, 1))
            elif item is Ellipsis:
                self.lengths += [(a, shape[a]) for a in range(axis, axis + n_spare)]
                axis += n_spare
            elif type(item) is slice:
                self.ranges[axis] = chosen = range(shape[axis])[item]
                self.lengths.append((axis, len(chosen)))
                axis += 1
            else:
                advanced.append(at)
                self.array_position = len(self.lengths)
                axis += self._add_advanced(item, axis, shape)
        if advanced and advanced[-1] - advanced[0] >= len(advanced):
            self.array_position = 0  # where NumPy puts them when anything parts them
        if len(self.masks) + len(self.arrays) > 1:
            self._turn_masks_into_arrays()

    def _add_advanced(self, item: Any, axis: int, shape: Shape) -> int:
        if type(item) is int:
            self.integers[axis] = _wrapped(item, axis, shape[axis])
        elif item.dtype != bool:
            self.arrays[axis] = _wrapped_array(item, axis, shape[axis])
        else:
            covered = shape[axis : axis + max(item.ndim, 1)]
            check_shape(item, covered, "mask", f"the shape from axis {axis} on")
            self.masks[axis] = item
            return len(covered)
        return 1

    def _turn_masks_into_arrays(self) -> None:
        for axis, mask in self.masks.items():
            is_tensor = isinstance(mask, Storage)
            coords = (
                eliminate_zeros(coalesce(mask))._pattern.coords if is_tensor else mask.nonzero()
            )
            self.arrays |= {axis + a: np.ascontiguousarray(c) for a, c in enumerate(coords)}
        self.arrays, self.masks = dict(sorted(self.arrays.items())), {}

    def array_shape(self) -> Shape:
        shapes = [array.shape for array in self.arrays.values()]
        try:
            return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        except ValueError:
            raise IndexError(
                f"the index arrays have shapes {', '.join(map(str, shapes))}; "
                "expected ones that broadcast together"
            ) from None


def _varying(array: Array, ndim: int) -> list[int]:
    return [ndim - array.ndim + at for at, n in enumerate(array.shape) if n != 1]


def _select(tensor: Tensor, key: _Key) -> tuple[Tensor, Shape, dict[int, list[int]]]:
    """Return what a key selects, and the shape that its arrays or its mask add to the result.

    Also return, for each old axis that is left, which axes of that shape it stands for.
    """
    shape = key.array_shape() if key.arrays else ()
    spans = {axis: _varying(array, len(shape)) for axis, array in key.arrays.items()}
    steps: dict[int, Any] = key.ranges | {a: range(i, i + 1) for a, i in key.integers.items()}
    left = list(range(tensor.ndim))
    if sum(map(len, spans.values())) <= len(shape) - shape.count(1):
        steps |= key.arrays  # no two vary together, as after np.ix_, so they select a block
    else:
        first, *rest = axes = list(key.arrays)
        points = [np.broadcast_to(array, shape).ravel() for array in key.arrays.values()]
        tensor = take_points(tensor, axes, points)
        left, spans = [a for a in left if a not in rest], {first: list(range(len(shape)))}
    steps |= key.masks
    # A sorted axis goes first, so that the others see only what it selects.
    cheapest = left[tensor._pattern.major or 0] if left else 0
    for axis in sorted(steps, key=lambda a: a != cheapest):
        step, at = steps[axis], left.index(axis)
        if type(step) is range:
            tensor = slice_axis(tensor, at, step)
        elif axis in key.masks:
            tensor = boolean_mask(tensor, step, at, compact=True)
            del left[at + 1 : at + step.ndim]
            shape, spans = (tensor.shape[at],), {axis: [0]}
        else:
            tensor = take_axis(tensor, at, step.reshape(-1))
    return tensor, shape, {axis: spans.get(axis, []) for axis in left}


def _cell(tensor: Storage, integers: dict[int, int]) -> Any:
    starts, stops = find(tensor._pattern, np.array([*integers.values()], INT64)[:, None])  # type: ignore[arg-type]
    return tensor._values[starts[0]] if stops[0] > starts[0] else np.zeros((), tensor.dtype)[()]


def getitem(self: Tensor, key: Any) -> Any:
    parsed = _Key(key, self.shape)
    if 0 < len(parsed.integers) == self.ndim and not parsed.lengths and self.is_canonical:
        return _cell(self, parsed.integers)
    tensor, added, spans = _select(self, parsed)
    position, lengths = parsed.array_position, parsed.lengths
    shape = [n for _, n in lengths]
    shape[position:position] = added
    if not shape:
        return to_dense(tensor).reshape(())[()]

    # Find where each axis goes in the result, and split those that go to several places.
    shown = {axis: at + len(added) * (at >= position) for at, (axis, _) in enumerate(lengths)}
    places = [[shown[a]] if a in shown else [position + at for at in spans[a]] for a in spans]
    if max(map(len, places), default=0) > 1:
        places = [[place] for group in places for place in group]
        tensor = reshape(tensor, [shape[place] for (place,) in places])
    order = sorted([axis for axis, group in enumerate(places) if group], key=places.__getitem__)
    pattern = tensor._pattern.project(order)
    if pattern is not tensor._pattern:
        tensor = self._new(pattern, tensor._values)
    return tensor if len(order) == len(shape) else reshape(tensor, shape)


def rows(self: Storage) -> Iterator[Any]:
    if not self.ndim:
        raise TypeError("a SparseTensor of shape () has no axes to iterate over; use st[()]")
    # Once sorted, each row is found without a pass over all the entries.
    tensor = self if self._pattern.major == 0 else reorder(self)
    return (getitem(tensor, row) for row in range(self.shape[0]))
