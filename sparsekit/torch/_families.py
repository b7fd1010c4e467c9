"""The kinds of operators: the shapes of their results, their batching, and their way back."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from sparsekit._gradients import bag_rules, primitives, segment_rules
from sparsekit._gradients.language import Bags, By, Like, Operation, Rule
from sparsekit.torch import _indexing
from sparsekit.torch._registration import TORCH, Arguments, Family, Operator

Likes = Mapping[str, Like]
Shaper = Callable[[Arguments], Any]


def length_of(known: Any) -> Any:
    """Return a length, or a new symbol for one that only the values of a tensor can tell."""
    return torch.library.get_ctx().new_dynamic_size() if known is None else known


def _check_lengths(ids: Tensor, lengths: Sequence[Any]) -> None:
    """Let the compiler know that these are equal, where it has a symbol for each."""
    for own, other in zip(ids.shape, lengths, strict=False):
        torch._check(own == other, lambda: f"segment_ids has shape {ids.shape}; expected {lengths}")


def like_data(given: Arguments) -> Sequence[Any]:
    return tuple(given["data"].shape)


def reduced(given: Arguments) -> Sequence[Any]:
    """Return the shape of a reduction, with the axes that `q` and `k` add."""
    shape = given["data"].shape
    axis = given["axis"] % len(shape)
    return (
        *([len(given["q"])] if "q" in given else []),
        *shape[:axis],
        length_of(given["num_segments"]),
        *([given["k"]] if "k" in given else []),
        *shape[axis + given["segment_ids"].ndim :],
    )


def expanded(given: Arguments) -> Sequence[Any]:
    shape = given["data"].shape
    axis = given["axis"] % len(shape)
    return (*shape[:axis], *given["segment_ids"].shape, *shape[axis + 1 :])


class Shaped(Family):
    """Operators with a function for their shape. Their dtypes may be fixed."""

    def __init__(self, shape: Shaper, *dtypes: torch.dtype) -> None:
        self._shape, self._dtypes = shape, list(dtypes)

    def shape(self, given: Arguments) -> Sequence[Any]:
        return self._shape(given)

    def dtypes(self, operator: Operator, given: Arguments) -> list[torch.dtype]:
        return self._dtypes or super().dtypes(operator, given)


class Segmented(Shaped):
    """Operators on `data`, by `segment_ids` along `axis`."""

    def shape(self, given: Arguments) -> Sequence[Any]:
        if "axis" in given and self._shape is not expanded:
            _check_lengths(given["segment_ids"], given["data"].shape[given["axis"] :])
        return super().shape(given)

    def batched(self, given: Arguments, dims: Mapping[str, int]) -> tuple[Arguments, int] | None:
        if "axis" not in given or "segment_ids" in dims or given.get("weights") is not None:
            return None
        size = next(given[name].shape[dim] for name, dim in dims.items())
        batches = {
            name: given[name].movedim(dims[name], 0)
            if name in dims
            else given[name].expand(size, *given[name].shape)
            for name in given
            if isinstance(given[name], Tensor) and name != "segment_ids"
        }
        axis = given["axis"]
        return batches | {"axis": axis + (axis >= 0)}, int("q" in given)

    def differentiable(self, function: Operation) -> Collection[str]:
        return segment_rules.RULES.get(function, Rule()).pullbacks

    def reads(self, function: Operation, given: Arguments, wanted: Collection[str]) -> set[str]:
        return segment_rules.reads(function, wanted, given.get("skipna", False))

    def pull_back(
        self, function: Operation, grad: Tensor, given: Arguments, likes: Likes, wanted: Likes
    ) -> Mapping[str, Tensor]:
        shape, size = likes["data"].shape, given.get("num_segments")
        axis = given.get("axis", 0) % max(len(shape), 1)
        if self._shape is reduced:
            size = grad.shape[axis + ("q" in given)]
        elif self._shape is expanded:
            shape, size = grad.shape, shape[axis]
        by = By(TORCH, given.get("segment_ids"), size, shape, axis, given.get("mode", "raise"))
        return segment_rules.pull_back(function, by, grad, given, wanted)


def bag_rows(given: Arguments) -> Sequence[Any]:
    return (length_of(given["num_segments"]), *given["data"].shape[1:])


def pair_rows(given: Arguments) -> Sequence[Any]:
    return (given["indices"].numel(), *given["data"].shape[1:])


def pair_heads(given: Arguments) -> Sequence[Any]:
    return (given["indices"].numel(), *([] if given["n_heads"] is None else [given["n_heads"]]))


class Gathered(Shaped):
    """Operators on pairs of a row of `data` and a segment."""

    def shape(self, given: Arguments) -> Sequence[Any]:
        if given["indices"].ndim == 1:
            _check_lengths(given["segment_ids"], given["indices"].shape)
        return super().shape(given)

    def batched(self, given: Arguments, dims: Mapping[str, int]) -> tuple[Arguments, int] | None:
        if self._shape is not bag_rows or list(dims) != ["data"] or given.get("sparse_grad"):
            return None
        data = given["data"].movedim(dims["data"], -1)
        return {"data": data}, data.ndim - 1

    def differentiable(self, function: Operation) -> Collection[str]:
        return bag_rules.RULES.get(function, Rule()).pullbacks

    def reads(self, function: Operation, given: Arguments, wanted: Collection[str]) -> set[str]:
        return bag_rules.RULES[function].reads_of(wanted)

    def pull_back(
        self, function: Operation, grad: Tensor, given: Arguments, likes: Likes, wanted: Likes
    ) -> Mapping[str, Tensor]:
        rule, indices, ids = bag_rules.RULES[function], given["indices"], given["segment_ids"]
        flat, gradients = dict(wanted), {}
        if "weights" in likes:
            n_heads = math.prod(likes["weights"].shape[indices.ndim :])
            like = likes["weights"]._replace(shape=(indices.numel(), n_heads)[: 1 + (n_heads != 1)])
            if "weights" in given:
                given = given | {"weights": given["weights"].reshape(like.shape)}
            if "weights" in wanted:
                flat["weights"] = like
        if ids.shape != indices.shape:
            ids = ids.expand(indices.shape)
        table_shape = likes["data"].shape
        size = grad.shape[0] if self._shape is bag_rows else given["num_segments"]
        bags = Bags(TORCH, indices.flatten(), table_shape[0], ids.flatten(), size, given["mode"])
        if given.get("sparse_grad") and "data" in wanted:
            gradients["data"] = _sparse_gradient(rule, bags, grad, given, flat.pop("data"))
        for name, gradient in rule.pull_back(bags, grad, given, flat).items():
            gradients[name] = TORCH.fit(gradient, wanted[name])
        return gradients


def _sparse_gradient(rule: Rule, bags: Bags, grad: Tensor, given: Arguments, like: Like) -> Tensor:
    used, slots = TORCH.run(primitives.distinct_ids, bags.indices, bags.n_rows, mode=bags.mode)
    bags = bags._replace(indices=slots, n_rows=used.shape[0])
    rows = like._replace(shape=(bags.n_rows, *like.shape[1:]))
    values = rule.pull_back(bags, grad, given, {"data": rows})["data"]
    return torch.sparse_coo_tensor(
        used[None], values, like.shape, device="cpu", is_coalesced=True, check_invariants=False
    )


def gathered_slices(given: Arguments) -> Sequence[Any]:
    *batch_shape, depth = given["indices"].shape
    return (*batch_shape, *given["params"].shape[given["batch_dims"] + depth :])


class Coordinates(Shaped):
    """`scatter_nd` and `gather_nd`, whose first argument with values has that name."""

    def __init__(self, shape: Shaper, rule: Rule) -> None:
        super().__init__(shape)
        self._rule = rule
        (self._values,) = rule.pullbacks

    def dtypes(self, operator: Operator, given: Arguments) -> list[torch.dtype]:
        return [given[self._values].dtype]

    def differentiable(self, function: Operation) -> Collection[str]:
        return self._rule.pullbacks

    def reads(self, function: Operation, given: Arguments, wanted: Collection[str]) -> set[str]:
        return set()

    def pull_back(
        self, function: Operation, grad: Tensor, given: Arguments, likes: Likes, wanted: Likes
    ) -> Mapping[str, Tensor]:
        indices, n_batch, mode = given["indices"], given.get("batch_dims", 0), given["mode"]
        shape = list(given["shape"] if "shape" in given else likes[self._values].shape)
        depth = n_batch + indices.shape[-1]
        ids = TORCH.run(_indexing.cell_ids, indices, shape, batch_dims=n_batch, mode=mode)
        by = By(TORCH, ids, math.prod(shape[:depth]), (*ids.shape, *shape[depth:]), 0, mode)
        return self._rule.pull_back(by, grad, given, wanted)
