"""Segment ids that are checked and grouped once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_array, as_axis, as_indices
from sparsekit._core.dtypes import INT64, fit_scalar, missing_value, native
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array, Mode, Shape
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count
from sparsekit._kernels.labels import expanding
from sparsekit._kernels.runtime import scratch
from sparsekit._segment.ids import CheckedIds, keep, read_ids
from sparsekit._segment.keys import read_bins, read_keys


class Segments(CheckedIds):
    """Segment ids that are checked once and grouped once, to be reduced by many times.

    It is accepted wherever ``segment_ids`` is. It holds a copy of the ids, and is immutable and
    picklable. The grouping is made by the first call that needs it.

    Parameters
    ----------
    segment_ids : array_like of int
        In any order, and of any rank from 1.
    num_segments : int, optional
        By default the largest id + 1, or 0 without ids.
    mode : {"raise", "drop"}
        Whether an id out of range is an `IndexError`, or belongs to no segment in every later use.

    Examples
    --------
    >>> segments = sk.Segments([2, 0, 2], num_segments=3)
    >>> segments.counts
    array([1, 0, 2])
    >>> sk.segment_sum([1.0, 2.0, 4.0], segments)
    array([2., 0., 5.])
    """

    __slots__ = ("_keys",)

    _keys: tuple[Array, ...] | None

    def __init__(
        self,
        segment_ids: ArrayLike | Segments,
        num_segments: int | None = None,
        *,
        mode: Mode = "raise",
    ) -> None:
        groups, self._shape = read_ids(segment_ids, num_segments, mode)
        self._groups = keep(groups)
        self._keys = segment_ids._keys if isinstance(segment_ids, Segments) else None

    @classmethod
    def from_keys(cls, *keys: ArrayLike) -> Self:
        """Make a segment for each distinct combination of keys, in sorted order.

        A row with a missing key (NaN, NaT, None or ``pd.NA``) is dropped. Categoricals sort in the
        order of their categories, as in pandas, and those that do not occur get no segment.

        Parameters
        ----------
        *keys : array_like
            Arrays or Series of one shape: integers, bools, floats, dates, durations, strings,
            categoricals, or objects that can be hashed and ordered.

        Examples
        --------
        >>> segments = sk.Segments.from_keys(["b", "a", "b", "b"], [2020, 2021, 2020, np.nan])
        >>> segments.keys
        (array(['a', 'b'], dtype='<U1'), array([2021., 2020.]))
        >>> sk.segment_sum([1, 2, 4, 8], segments)
        array([2, 5])
        """
        return cls._of(*read_keys(keys))

    @classmethod
    def from_bins(cls, *samples: ArrayLike, edges: ArrayLike | Sequence[ArrayLike]) -> Self:
        """Make a segment for each bin of a histogram, as `numpy.histogramdd` has them.

        A bin includes its left edge, and the last bin its right edge too. Segments are numbered
        row-major. A row that is outside the edges, or has a NaN or NaT, is dropped.

        Parameters
        ----------
        *samples : array_like
            Arrays of one shape, of real numbers, dates or durations.
        edges : sequence of array_like
            A rising array for each array of samples. A single one needs no list around it.

        Examples
        --------
        >>> sk.Segments.from_bins([0.5, 1.0, 10.0, 11.0], edges=[0, 1, 10]).ids
        array([ 0,  1,  1, -1])
        >>> grid = sk.Segments.from_bins([0, 0, 3], [1, 5, 5], edges=[[0, 2, 4], [0, 2, 4, 6]])
        >>> grid.counts.reshape(2, 3)
        array([[1, 0, 1],
               [0, 0, 1]])
        """
        return cls._of(*read_bins(samples, edges))

    @classmethod
    def from_offsets(cls, offsets: ArrayLike) -> Self:
        """Make consecutive segments from where each begins, as in a CSR matrix.

        Parameters
        ----------
        offsets : array_like of int, shape (num_segments + 1,)
            Starts at 0, never falls, and ends at the length of the data.

        Examples
        --------
        >>> sk.segment_sum([4, 6, 9], sk.Segments.from_offsets([0, 2, 2, 3]))
        array([10,  0,  9])
        """
        return cls._consecutive(indexes.checked_offsets(as_indices(offsets, "offsets"), "offsets"))

    @classmethod
    def from_lengths(cls, lengths: ArrayLike) -> Self:
        """Make consecutive segments from their lengths.

        Parameters
        ----------
        lengths : array_like of int, shape (num_segments,)
            None may be negative.

        Examples
        --------
        >>> sk.Segments.from_lengths([2, 0, 1]).ids
        array([0, 0, 2])
        """
        given = as_indices(lengths, "lengths")
        if given.ndim != 1:
            raise ValueError(f"lengths has shape {given.shape}; expected one axis")
        offsets = moving.offsets_of(given.astype(INT64))
        # A negative length, or a total that wraps, is the first step down.
        if (falls := offsets[1:] < offsets[:-1]).any():
            at = falls.argmax()
            raise ValueError(
                f"lengths[{at}] is {given[at]}; expected lengths from 0 with a sum below 2**63"
            )
        return cls._consecutive(offsets)

    @classmethod
    def _consecutive(cls, offsets: Array) -> Self:
        groups = Groups.from_offsets(offsets)
        return cls._of(groups, (groups.length,))

    @classmethod
    def _of(cls, groups: Groups, shape: Shape, keys: Sequence[Array] | None = None) -> Self:
        segments = cls.__new__(cls)
        segments._groups, segments._shape = groups, shape
        segments._keys = None if keys is None else tuple(map(_read_only, keys))
        return segments

    @property
    def num_segments(self) -> int:
        """The number of segments, empty ones included."""
        return self._groups.size

    @property
    def counts(self) -> Array:
        """The number of entries in each segment, as read-only int64."""
        return _read_only(count(self._groups))

    @property
    def ids(self) -> Array:
        """Each entry's segment, or -1 if it was dropped, as read-only int64."""
        return _read_only(self._groups.index.columns.astype(INT64).reshape(self._shape))

    @property
    def keys(self) -> tuple[Array, ...] | None:
        """After `from_keys`, a read-only array per key with an item per segment; else None."""
        return self._keys

    def expand(self, values: ArrayLike, *, axis: int = 0, fill_value: Any = None) -> Array:
        """Give each row the value of its segment, which undoes the shape of a reduction.

        Parameters
        ----------
        values : array_like
            Of any dtype, with `num_segments` items along `axis`.
        axis : int
            The axis that is replaced by those of the ids.
        fill_value : scalar, optional
            For dropped rows. By default NaN or NaT, or else the dtype's zero.

        Examples
        --------
        >>> data, segments = np.array([1.0, 5.0, 3.0]), sk.Segments([0, -1, 0], mode="drop")
        >>> data - segments.expand(sk.segment_mean(data, segments))
        array([-1., nan,  1.])
        """
        array, index = as_array(values, "values"), self._groups.index
        if not array.ndim:
            raise ValueError("values is a scalar; expected an array with an item for each segment")
        axis = as_axis(axis, array.ndim)
        before, size, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
        if size != index.size:
            raise ValueError(
                f"values has shape {array.shape}; expected {index.size} items along axis {axis}, "
                "one for each segment"
            )
        dtype, n_planes, width = native(array.dtype), math.prod(before), math.prod(after)
        table = np.ascontiguousarray(array, dtype).reshape(n_planes, size, width)
        fill = (
            missing_value(dtype)
            if fill_value is None
            else fit_scalar(fill_value, dtype, "fill_value")
        )
        if index.drop:
            table = np.concatenate([table, np.broadcast_to(fill, (n_planes, 1, width))], axis=1)
        shape = before + self._shape + after
        if dtype.hasobject:
            return table.take(indexes.flatten(index), axis=1).reshape(shape)
        out = scratch.empty(shape, dtype)
        if expanding.expand(table, index, out):
            raise_bad_index(index)
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.ids, self.num_segments, self._keys)

    def __repr__(self) -> str:
        return f"Segments(shape={self._shape}, num_segments={self.num_segments})"


def _unpickle(ids: Array, num_segments: int, keys: Sequence[Array] | None = None) -> Segments:
    groups, shape = read_ids(ids, num_segments, "drop")
    return Segments._of(keep(groups), shape, keys)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
