"""What gradient rules are written in: a library of arrays, and segments to call operations by.

On NumPy a rule computes a gradient. On PyTorch each of its calls is a differentiable operator, so
the same rule gives derivatives of any order.
"""

import functools
import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from sparsekit._core.typing import Shape
from sparsekit._gradients import primitives
from sparsekit._segment.reductions import segment_count, segment_sum
from sparsekit._segment.segments import Segments

Operation = Callable[..., Any]

_CHUNK_ITEMS = 2**20


class Like(NamedTuple):
    """The shape and dtype of an argument, which is all that many rules need of it."""

    shape: Shape
    dtype: Any


class Library:
    """NumPy. PyTorch's overrides the first five members; `xp` spells the rest alike in both."""

    xp: Any = np

    def run(self, operation: Operation, *args: Any, **options: Any) -> Any:
        return operation(*args, **options)

    def cast(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype, copy=False)

    def constant(self, array: Any) -> Any:
        """Return `array` as a value that no derivative passes through."""
        return array

    def move_axis(self, array: Any, source: int, destination: int) -> Any:
        return np.moveaxis(array, source, destination)

    def work_dtype(self, dtype: Any) -> Any:
        return self.xp.promote_types(dtype, self.xp.float32)

    def widen(self, array: Any) -> Any:
        """Return half-precision floats as float32."""
        return self.cast(array, self.work_dtype(array.dtype))

    def positions(self, shape: Shape) -> Any:
        return self.xp.arange(math.prod(shape), device="cpu").reshape(shape)

    def times(self, array: Any, factors: Any) -> Any:
        """Multiply in the dtype of `array`, with 0 wherever either is 0."""
        return self.run(primitives.times, array, self.cast(factors, array.dtype))

    def reciprocal(self, array: Any) -> Any:
        """Return 1 / array, with 0 for 0. Its derivatives are 0 there, and at NaN."""
        is_stuck = (array == 0) | self.xp.isnan(array)
        return self.xp.where(is_stuck, self.constant(array), 1 / self.xp.where(is_stuck, 1, array))

    def fit(self, gradient: Any, like: Like) -> Any:
        """Sum a gradient over the axes that its argument was broadcast along, and cast it."""
        if gradient.shape != like.shape:
            if math.prod(gradient.shape) != math.prod(like.shape):
                lengths = (1,) * (gradient.ndim - len(like.shape)) + tuple(like.shape)
                axes = tuple([axis for axis, length in enumerate(lengths) if length == 1])
                gradient = gradient.sum(axes, dtype=self.xp.float64)
            gradient = gradient.reshape(like.shape)
        return self.cast(gradient, like.dtype)


class By(NamedTuple):
    """The segments of an array of `shape`, whose ids cover the axes from `axis` on."""

    library: Library
    ids: Any
    size: Any  # None, for the largest id + 1, only where no result has a row per segment
    shape: Shape
    axis: int = 0
    mode: str = "raise"

    @property
    def id_array(self) -> Any:
        ids = self.ids
        return ids._groups.index.columns.reshape(ids._shape) if type(ids) is Segments else ids

    @property
    def ids_shape(self) -> Shape:
        return self.ids._shape if type(self.ids) is Segments else tuple(self.ids.shape)

    @property
    def end(self) -> int:
        """The first axis after those that the ids cover."""
        return self.axis + len(self.ids_shape)

    def call(self, operation: Operation, data: Any, **options: Any) -> Any:
        return self.library.run(
            operation, data, self.ids, self.size, axis=self.axis, mode=self.mode, **options
        )

    def call_backwards(self, operation: Operation, data: Any, **arrays: Any) -> Any:
        """Call a running operation from each segment's last item to its first."""
        flip, axes = self.library.xp.flip, tuple(range(self.axis, self.end))
        ids = flip(self.id_array, tuple(range(len(axes))))
        flipped = {name: flip(array, axes) for name, array in arrays.items()}
        by = self._replace(ids=ids)
        return flip(by.call(operation, flip(data, axes), **flipped), axes)

    def sum(self, data: Any) -> Any:
        return self.call(segment_sum, data)

    def expand(self, values: Any) -> Any:
        return self.call(primitives.segment_expand, values, fill_value=0)

    def scale(self, data: Any, factors: Any) -> Any:
        """Multiply `data`, which may be broadcast, by the factors of its segments."""
        if data.shape != self.shape:
            data = self.library.xp.broadcast_to(data, self.shape)
        return self.call(primitives.segment_scale, data, factors=self.library.widen(factors))

    def counts(self, dtype: Any) -> Any:
        counts = self.library.run(segment_count, self.ids, self.size, mode=self.mode)
        return self.along(self.library.cast(counts, dtype))

    def along(self, array: Any) -> Any:
        """Give an item per id, or per segment, the other axes of the data, with length 1."""
        return array.reshape(self.shape_along(array.shape))

    def shape_along(self, shape: Shape) -> Shape:
        return (*(1,) * self.axis, *shape, *(1,) * (len(self.shape) - self.end))

    def place(self, values: Any, positions: Any) -> Any:
        """Sum each value into its position along the ids, unless that is out of range."""
        library, xp = self.library, self.library.xp
        before, after = self.shape[: self.axis], self.shape[self.end :]
        n_planes, length, width = map(math.prod, (before, self.ids_shape, after))
        n_values = math.prod(values.shape[self.axis : values.ndim - len(after)])
        rows = xp.broadcast_to(positions, values.shape).reshape(n_planes, n_values, width)
        cells = rows * width + library.positions((width,))
        if before:  # then a row out of range would land in another plane
            starts = library.positions((n_planes, 1, 1)) * (length * width)
            cells = xp.where((rows >= 0) & (rows < length), cells + starts, -1)
        sums = library.run(
            segment_sum, values.reshape(-1), cells.reshape(-1), math.prod(self.shape), mode="drop"
        )
        return sums.reshape(self.shape)

    def without(self, is_absent: Any) -> "By":
        """Return segments of single items that drop some. They count columns within segments."""
        library, xp = self.library, self.library.xp
        others = (*self.shape[: self.axis], *(1,) * len(self.ids_shape), *self.shape[self.end :])
        width = math.prod(others)
        ids = xp.clip(library.cast(self.id_array, xp.int64), -1, self.size)
        ids = xp.where(is_absent, -1, self.along(ids) * width + library.positions(others))
        size = None if self.size is None else self.size * width
        return By(library, ids, size, self.shape, 0, "drop")


class Bags(NamedTuple):
    """Flat pairs of a row of a table and a segment."""

    library: Library
    indices: Any
    n_rows: Any
    ids: Any
    size: Any
    mode: str = "raise"

    def call(self, operation: Operation, data: Any, **options: Any) -> Any:
        return self.library.run(
            operation, data, self.indices, self.ids, self.size, mode=self.mode, **options
        )

    def transposed(self) -> "Bags":
        return Bags(self.library, self.ids, self.size, self.indices, self.n_rows, self.mode)

    def by_segment(self, row_shape: Shape = ()) -> By:
        """Return the segments of an array with a row of that shape for each pair."""
        by = By(self.library, self.ids, self.size, (), 0, self.mode)
        ids = by.ids
        if self.mode == "drop":
            ids = self.library.xp.where((self.indices >= 0) & (self.indices < self.n_rows), ids, -1)
        return by._replace(ids=ids, shape=(*by.ids_shape, *row_shape))

    def by_row(self, row_shape: Shape = ()) -> By:
        return self.transposed().by_segment(row_shape)

    def chunks(self, width: Any) -> Iterator[tuple[slice, Self]]:
        """Cut the pairs into parts whose rows take about as much memory as the table."""
        indices, ids = self.by_row().id_array, self.by_segment().id_array
        if not all(type(n) is int for n in (ids.shape[0], self.n_rows, width)):  # while compiling
            yield slice(None), self
            return
        step = max(_CHUNK_ITEMS // max(width, 1), self.n_rows, 1)
        for start in range(0, max(len(ids), 1), step):
            part = slice(start, start + step)
            yield part, self._replace(indices=indices[part], ids=ids[part])


class Rule:
    """The pullbacks of an operation, by the name of the argument whose gradient each returns.

    A pullback takes the segments and the cotangent, and then by name the arguments that it reads.
    Only those are kept for it. It may also name ``result``; ``positions``, for a second result;
    ``like``, for its own argument's `Like`; or ``wanted``, and then returns a dict of gradients.
    """

    def __init__(self, **pullbacks: Callable[..., Any]) -> None:
        self.pullbacks = pullbacks

    @functools.cached_property
    def reads(self) -> dict[str, tuple[str, ...]]:
        return {
            name: tuple(inspect.signature(pullback).parameters)[2:]
            for name, pullback in self.pullbacks.items()
        }

    def reads_of(self, wanted: Collection[str]) -> set[str]:
        return {read for name in wanted for read in self.reads[name]}

    def pull_back(
        self, by: By | Bags, grad: Any, given: Mapping[str, Any], wanted: Mapping[str, Like]
    ) -> dict[str, Any]:
        """Return the wanted gradients, each like its argument."""
        gradients: dict[str, Any] = {}
        for name, like in wanted.items():
            if name not in gradients:
                known = {**given, "like": like, "wanted": wanted}
                reads = self.reads[name]
                result = self.pullbacks[name](by, grad, *[known.get(read) for read in reads])
                gradients |= result if "wanted" in reads else {name: result}
        return {name: by.library.fit(gradients[name], like) for name, like in wanted.items()}
