"""Segment ids for tensors, in all the forms that callers have them."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

import sparsekit as sk
from sparsekit._core.arguments import drops
from sparsekit._core.typing import Shape
from sparsekit._engine.groups import Groups
from sparsekit.torch._arguments import (
    as_ids,
    as_size,
    as_tensor,
    check,
    is_eager,
    read_options,
    shared,
)
from sparsekit.torch._memory import to_array, to_tensor
from sparsekit.torch._operators import CHECKED_IDS, COUNT, EXPAND, OFFSET_IDS
from sparsekit.torch._registration import GROUPS, within_thread_limit


class Ids(NamedTuple):
    """Segments, as operators take them."""

    tensor: Tensor
    size: Any
    mode: str

    def checked(self, name: str, has_mode: bool = True, dtype: Any = torch.int64) -> Tensor:
        return CHECKED_IDS.call(self.tensor, self.size, name, has_mode, dtype, self.mode)


def ids_of(groups: Groups, shape: Shape | None = None) -> Ids:
    """Return private ids as a tensor that carries their grouping to the kernels."""
    is_traced = torch.compiler.is_compiling()
    index = groups.index if is_traced else within_thread_limit(getattr, groups, "index")
    tensor = shared(index.columns)
    if shape is not None and len(shape) > 1:
        tensor = tensor.reshape(shape)
    if not is_traced:
        setattr(tensor, GROUPS, groups)
    return Ids(tensor, index.size, "drop" if index.drop else "raise")


def read_ids(segment_ids: Any, num_segments: Any, mode: Any, name: str = "segment_ids") -> Ids:
    size = as_size(num_segments, "num_segments")
    check(drops, mode)
    if isinstance(segment_ids, Segments):
        ids = segment_ids._ids
    elif isinstance(segment_ids, sk.Segments):
        ids = ids_of(segment_ids._groups, segment_ids._shape)
    else:
        return Ids(as_ids(segment_ids, name), size, mode)
    if ids.size is None:
        return Ids(ids.tensor, size, ids.mode)
    if size is not None and size != ids.size:
        raise ValueError(f"{name} is a Segments whose num_segments is {ids.size}; expected {size}")
    return ids


def _array(value: Any, name: str) -> Any:
    """Return a tensor's values as an array for the length of a call, and anything else as it is."""
    if not isinstance(value, Tensor):
        return value
    if not is_eager():
        raise RuntimeError(
            f"the values of {name} decide on the segments, which cannot be traced; "
            "make the Segments outside the traced function"
        )
    return to_array(as_tensor(value, name).resolve_conj().resolve_neg())


class Segments:
    """`sparsekit.Segments` for tensors: ids that are checked and grouped once.

    It may be made inside a function that is compiled, exported or traced, and then follows the
    ids of each call.

    Parameters
    ----------
    segment_ids : Tensor of int, array_like or Segments
        In any order, and of any rank from 1. They are copied.
    num_segments : int, optional
        By default the largest id + 1, or 0 without ids.
    mode : {"raise", "drop"}
        Whether an id out of range is an `IndexError`, or belongs to no segment in every later use.

    Examples
    --------
    >>> import torch, sparsekit.torch as skt
    >>> segments = skt.Segments(torch.tensor([2, 0, 2]), 3)
    >>> segments.counts
    tensor([1, 0, 2])
    >>> segments.expand(skt.segment_sum(torch.tensor([1.0, 2.0, 4.0]), segments))
    tensor([5., 2., 5.])
    """

    def __init__(
        self, segment_ids: Any, num_segments: int | None = None, *, mode: str = "raise"
    ) -> None:
        ids, self._source = read_ids(segment_ids, num_segments, mode), None
        if isinstance(segment_ids, Segments):
            self._source = segment_ids._source
        elif isinstance(segment_ids, sk.Segments):
            self._source = segment_ids
        elif is_eager():
            array = _array(ids.tensor, "segment_ids")
            self._source = within_thread_limit(sk.Segments, array, ids.size, mode=mode)
            ids = read_ids(self._source, None, mode)
        else:
            ids = Ids(ids.checked("segment_ids"), ids.size, mode)
        self._ids: Ids = ids

    @classmethod
    def from_offsets(cls, offsets: Any) -> Self:
        """Do as `sparsekit.Segments.from_offsets`."""
        if is_eager():
            return cls(sk.Segments.from_offsets(_array(offsets, "offsets")))
        tensor = as_ids(offsets, "offsets")
        return cls(OFFSET_IDS.call(tensor), tensor.shape[0] - 1)

    @classmethod
    def from_lengths(cls, lengths: Any) -> Self:
        """Do as `sparsekit.Segments.from_lengths`."""
        if is_eager():
            return cls(sk.Segments.from_lengths(_array(lengths, "lengths")))
        return cls.from_offsets(
            torch.nn.functional.pad(as_ids(lengths, "lengths").cumsum(0), (1, 0))
        )

    @classmethod
    def from_keys(cls, *keys: Any) -> Self:
        """Do as `sparsekit.Segments.from_keys`. It cannot be traced."""
        return cls(
            within_thread_limit(sk.Segments.from_keys, *[_array(key, "keys") for key in keys])
        )

    @classmethod
    def from_bins(cls, *samples: Any, edges: Any) -> Self:
        """Do as `sparsekit.Segments.from_bins`. It cannot be traced."""
        is_listed = isinstance(edges, list | tuple)
        edges = [_array(item, "edges") for item in edges] if is_listed else _array(edges, "edges")
        arrays = [_array(sample, "samples") for sample in samples]
        return cls(within_thread_limit(sk.Segments.from_bins, *arrays, edges=edges))

    @property
    def num_segments(self) -> int:
        """The number of segments, empty ones included."""
        return self.counts.shape[0] if self._ids.size is None else self._ids.size

    @property
    def counts(self) -> Tensor:
        """The number of entries in each segment, as int64."""
        return COUNT.call(*self._ids)

    @property
    def ids(self) -> Tensor:
        """Each entry's segment, or -1 if it was dropped, as int64."""
        return self._ids.tensor.to(torch.int64, copy=True)

    @property
    def keys(self) -> tuple[Any, ...] | None:
        """After `from_keys`, a tensor per key, or an array if it holds no numbers; else None."""
        keys = None if self._source is None else self._source.keys
        if keys is None:
            return None
        return tuple([to_tensor(key.copy()) if key.dtype.kind in "biuf" else key for key in keys])

    def expand(self, values: Any, *, axis: int = 0, fill_value: Any = None) -> Tensor:
        """Do as `segment_expand`."""
        return segment_expand(values, self, axis=axis, fill_value=fill_value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Segments, (self._source,)

    def __repr__(self) -> str:
        return f"Segments(shape={tuple(self._ids.tensor.shape)}, num_segments={self._ids.size})"


def segment_expand(
    values: Any, segments: Any, *, axis: int = 0, fill_value: Any = None, mode: str = "raise"
) -> Tensor:
    """Give each row the value of its segment, as `sparsekit.Segments.expand` does.

    It is also the fast way to write ``values[ids]``, since its gradient is a `segment_sum`.

    Parameters
    ----------
    values : Tensor
        With an item for each segment along `axis`.
    segments : Segments, or Tensor of int
        The segment of each row.
    axis : int
        The axis that is replaced by those of the ids.
    fill_value : scalar, optional
        For dropped rows. By default NaN, or 0 for integers.
    mode : {"raise", "drop"}
        Whether an id out of range is an `IndexError`, or its row is dropped.

    Returns
    -------
    Tensor

    Examples
    --------
    >>> import torch, sparsekit.torch as skt
    >>> skt.segment_expand(torch.tensor([5.0, 7.0]), torch.tensor([1, 1, 0]))
    tensor([7., 7., 5.])
    """
    ids = read_ids(segments, None, mode, "segments")
    options = read_options("expand", EXPAND.defaults, {"axis": axis, "fill_value": fill_value})
    return EXPAND.call(as_tensor(values, "values"), ids.tensor, ids.size, mode=ids.mode, **options)
