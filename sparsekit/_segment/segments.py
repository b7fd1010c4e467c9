"""Segment ids that are checked and grouped once."""

from typing import Any, Self

from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_indices
from sparsekit._core.dtypes import INT64
from sparsekit._core.typing import Array, Mode
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count
from sparsekit._segment.ids import CheckedIds, keep, read_ids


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

    __slots__ = ()

    def __init__(
        self,
        segment_ids: "ArrayLike | Segments",
        num_segments: int | None = None,
        *,
        mode: Mode = "raise",
    ) -> None:
        groups, self._shape = read_ids(segment_ids, num_segments, mode)
        self._groups = keep(groups)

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
        segments = cls.__new__(cls)
        segments._groups = Groups.from_offsets(offsets)
        segments._shape = (segments._groups.length,)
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

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.ids, self.num_segments)

    def __repr__(self) -> str:
        return f"Segments(shape={self._shape}, num_segments={self.num_segments})"


def _unpickle(ids: Array, num_segments: int) -> Segments:
    return Segments(ids, num_segments, mode="drop")


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
