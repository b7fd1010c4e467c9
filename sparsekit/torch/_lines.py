"""torch_scatter's indices as segment ids.

There, each line of `src` along `dim` may have ids of its own. Lines that share theirs are one call
along that axis. Otherwise the ids cover the leading axes, and name cells of the result.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import sparsekit as sk
from sparsekit._gradients.language import Operation
from sparsekit._gradients.primitives import segment_expand, segment_first_extremes
from sparsekit.torch._arguments import as_size, is_eager
from sparsekit.torch._operators import COUNT, RANGE_IDS
from sparsekit.torch._registration import TORCH
from sparsekit.torch._segments import Ids, Segments


def _aligned(index: Tensor, shape: Sequence[Any], dim: int) -> Tensor:
    """Give `index` the rank of `shape`, and length 1 on the axes where it is only repeated."""
    before = dim if index.ndim == 1 else 0
    lengths = (*(1,) * before, *index.shape, *(1,) * (len(shape) - before - index.ndim))
    if len(lengths) != len(shape) or any(
        own != 1 and own != other for own, other in zip(lengths, shape, strict=True)
    ):
        raise ValueError(
            f"index has shape {tuple(index.shape)}; expected one that broadcasts to "
            f"{tuple(shape)}, from axis {before} on"
        )
    index = index.reshape(lengths)
    for axis, stride in enumerate(index.stride()):
        if stride == 0 and lengths[axis] > 1:
            index = index.narrow(axis, 0, 1)
    return index


class Lines:
    """The segments of each line along `dim` of a tensor of `shape`."""

    def __init__(self, shape: Sequence[Any], dim: int, ids: Ids) -> None:
        index, size, mode = ids
        self.dim, self.shape = dim, tuple(shape)
        if index.ndim == 1 and index.shape[0] == shape[dim]:
            varying = []
        else:
            index = _aligned(index, shape, dim)
            varying = [axis for axis, n in enumerate(index.shape) if n != 1 and axis != dim]
            index = index if varying else index.reshape(-1).expand(shape[dim])
        if size is None:
            size = as_size(index.max().clamp(min=-1) + 1, "dim_size") if index.numel() else 0
        self.reduced_shape = (*shape[:dim], size, *shape[dim + 1 :])
        self._ids, self._axis, self._end = Ids(index, size, mode), dim, dim + 1
        self._given = Ids(ids.tensor, size, mode)
        if varying:
            self._axis, self._end = 0, max(dim, *varying) + 1
            self._ids = self._cells(index)

    @classmethod
    def of_indptr(cls, shape: Sequence[Any], indptr: Tensor) -> Lines:
        dim, n_offsets = indptr.ndim - 1, indptr.shape[-1]
        is_plain = dim == 0 < n_offsets and is_eager()
        if is_plain and indptr[0] == 0 and indptr[-1] == shape[0]:
            with contextlib.suppress(ValueError):  # the other way words it
                return cls(shape, 0, Segments.from_offsets(indptr)._ids)
        ids = RANGE_IDS.call(indptr, shape[dim])
        return cls(shape, dim, Ids(ids, max(n_offsets - 1, 0), "drop"))

    def _cells(self, index: Tensor) -> Ids:
        covered, (_, size, mode) = self.shape[: self._end], self._given
        before, after = covered[: self.dim], covered[self.dim + 1 :]
        n_planes, width = math.prod(before), math.prod(after)
        n_cells = n_planes * size * width
        dtype = torch.int32 if is_eager() and n_cells < 2**31 else torch.int64
        given = Ids(index.reshape(index.shape[: self._end]).expand(covered), size, mode)
        ids = given.checked("index", False, dtype)
        is_dropped = ids < 0 if mode == "drop" else None
        starts = TORCH.positions((*before, 1, *(1,) * len(after))) * (size * width)
        cells = ids.mul_(width).add_((starts + TORCH.positions(after)).to(dtype))
        return Ids(
            cells if is_dropped is None else cells.masked_fill_(is_dropped, -1), n_cells, mode
        )

    def call(self, operation: Operation, data: Tensor, **options: Any) -> Any:
        ids, size, mode = self._ids
        try:
            return TORCH.run(operation, data, ids, size, axis=self._axis, mode=mode, **options)
        except IndexError:
            self._given.checked("index", has_mode=False)  # words it in torch_scatter's terms
            raise

    def _as_reduced(self, results: Tensor) -> Tensor:
        return results if self._axis + 1 == self._end else results.reshape(self.reduced_shape)

    def reduce(self, operation: Operation, src: Tensor, **options: Any) -> Tensor:
        return self._as_reduced(self.call(operation, src, **options))

    def sum(self, src: Tensor) -> Tensor:
        """Sum in the dtype of `src`, in which integers wrap."""
        if src.is_complex():
            return torch.complex(self.sum(src.real), self.sum(src.imag))
        return TORCH.cast(self.reduce(sk.segment_sum, src), src.dtype)

    def counts(self) -> Tensor:
        """Return the segments' lengths, shaped to broadcast against a reduction."""
        covered = self.reduced_shape[self._axis : self._end]
        return COUNT.call(*self._ids).reshape(*covered, *(1,) * (len(self.shape) - self._end))

    def expand(self, values: Tensor) -> Tensor:
        if self._axis + 1 != self._end:
            values = values.reshape(self._ids.size, *self.shape[self._end :])
        return self.call(segment_expand, values, fill_value=0)

    def extremes(self, src: Tensor, largest: bool) -> tuple[Tensor, Tensor]:
        """Return the first extremes and their positions along `dim`; 0 and its length if none."""
        limits = torch.finfo(src.dtype) if src.is_floating_point() else torch.iinfo(src.dtype)
        limit = limits.min if largest else limits.max
        values, positions = self.call(segment_first_extremes, src, largest=largest, limit=limit)
        if self._axis + 1 != self._end:
            length, width = self.shape[self.dim], math.prod(self.shape[self.dim + 1 : self._end])
            is_empty = positions == self._ids.tensor.numel()
            positions = torch.where(is_empty, length, positions // max(width, 1) % max(length, 1))
        return self._as_reduced(values), self._as_reduced(positions)
