"""Make a registered operator of a NumPy function.

Its schema follows from the names of the function's parameters, and the dtypes of its results from
a call on one item. A `Family` supplies the rest: shapes, batching, and the way to a gradient rule.
"""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from sparsekit._core.settings import get_num_threads
from sparsekit._gradients.language import Library, Like, Operation
from sparsekit._gradients.primitives import as_segments
from sparsekit._kernels.runtime import pool
from sparsekit.torch._memory import numpy_dtype, to_array, to_tensor, torch_dtype

Arguments = dict[str, Any]

GROUPS = "_sparsekit_groups"  # the attribute by which private ids carry what is known about them
IDS = ("segment_ids", "indices")

_PARAMETERS = {
    "Tensor": "data segment_ids indices factors references updates params offsets",
    "Tensor?": "weights",
    "SymInt?": "num_segments n_heads length",
    "SymInt[]": "shape",
    "int": "axis k batch_dims",
    "float": "ddof max_norm",
    "float[]": "q",
    "bool": "skipna largest sparse_grad has_mode",
    "str": "mode method reduction name",
    "Scalar": "limit",
    "Scalar?": "fill_value",
    "ScalarType?": "dtype",
}
_TYPES = {name: kind for kind, names in _PARAMETERS.items() for name in names.split()}
LIBRARY = torch.library.Library("sparsekit", "DEF")
OPERATORS: dict[str, Operator] = {}
_BY_FUNCTION: dict[Operation, Operator] = {}


class Family:
    """What operators with the same kind of arguments share. This base has no gradient."""

    def shape(self, given: Arguments) -> Sequence[Any]:
        """Return the shape of each result."""
        raise NotImplementedError

    def dtypes(self, operator: Operator, given: Arguments) -> list[torch.dtype]:
        sample = dict(given)
        for name, value in given.items():
            if isinstance(value, Tensor):
                sample[name] = np.zeros((1,) * value.ndim, numpy_dtype(value.dtype))
            elif _TYPES[name] == "SymInt?" and value is not None:
                sample[name] = 1
        return [torch_dtype(result.dtype) for result in _as_tuple(operator.compute(sample))]

    def batched(self, given: Arguments, dims: Mapping[str, int]) -> tuple[Arguments, int] | None:
        """Return the arguments that make one call of a batch, and its results' batch axis."""
        return None

    def differentiable(self, function: Operation) -> Collection[str]:
        return ()

    def reads(self, function: Operation, given: Arguments, wanted: Collection[str]) -> set[str]:
        """Return the names of the tensors that `pull_back` reads, besides ids."""
        raise NotImplementedError

    def pull_back(
        self,
        function: Operation,
        grad: Tensor,
        given: Arguments,
        likes: Mapping[str, Like],
        wanted: Mapping[str, Like],
    ) -> Mapping[str, Tensor]:
        """Return the wanted gradients. `likes` describes every tensor, read or not."""
        raise NotImplementedError


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def is_transformed() -> bool:
    """Tell whether ``torch.func`` or forward mode is on, which an autograd kernel misses."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def within_thread_limit(function: Operation, *args: Any, **options: Any) -> Any:
    """Call `function` with no more threads than either library allows."""
    token = pool.limit.set(min(torch.get_num_threads(), get_num_threads()))
    try:
        return function(*args, **options)
    finally:
        pool.limit.reset(token)


class Operator:
    """``torch.ops.sparsekit.<name>``, which takes all of the function's arguments by position."""

    def __init__(
        self, function: Operation, family: Family, n_results: int = 1, sparse_grad: bool = False
    ) -> None:
        self.function, self.family, self.name = function, family, function.__name__
        self.n_results = n_results
        self._node: Any = type(self.name.title().replace("_", ""), (_Node,), {})  # names `grad_fn`
        self.defaults = {
            name: None if parameter.default is parameter.empty else parameter.default
            for name, parameter in inspect.signature(function).parameters.items()
        } | ({"sparse_grad": False} if sparse_grad else {})
        self.differentiable = tuple(family.differentiable(function))
        self.tensors = [name for name in self.defaults if _TYPES[name].startswith("Tensor")]
        parameters = ", ".join(f"{_TYPES[name]} {name}" for name in self.defaults)
        results = "Tensor" if n_results == 1 else f"({', '.join(['Tensor'] * n_results)})"
        LIBRARY.define(f"{self.name}({parameters}) -> {results}", tags=torch.Tag.pt2_compliant_tag)
        self.op = getattr(torch.ops.sparsekit, self.name).default
        LIBRARY.impl(self.name, self._kernel, "CPU")
        torch.library.register_fake(self.op, self._fake, lib=LIBRARY)
        torch.library.register_vmap(self.op, self._vmap, lib=LIBRARY)
        LIBRARY.impl(self.name, self._record, "Autograd")
        OPERATORS[self.name] = _BY_FUNCTION[function] = self

    def call(self, *args: Any, **options: Any) -> Any:
        """Run the operator on arguments that have the types of its schema."""
        arguments = (*args, *list({**self.defaults, **options}.values())[len(args) :])
        if is_transformed():
            return _call_transformed(self.name, *arguments)
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return self.op(*arguments)
        return self._record(*arguments)  # which is where the dispatcher would go first

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _record(self, *args: Any) -> Any:
        """The autograd kernel. ``register_autograd`` makes one that slows small calls by half."""
        if self.differentiable and torch.is_grad_enabled() and torch._C._any_requires_grad(*args):
            return self._node.apply(self, *args)
        return self.unrecorded(*args)

    def unrecorded(self, *args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self.op(*args)

    def compute(self, given: Arguments) -> Any:
        given.pop("sparse_grad", None)
        if given.get("dtype") is not None:
            given["dtype"] = numpy_dtype(given["dtype"])
        return self.function(**given)

    def _named(self, args: Sequence[Any]) -> Arguments:
        return dict(zip(self.defaults, args, strict=False))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _kernel(self, *args: Any) -> Any:
        given = self._named(args)
        for name in self.tensors:
            if (tensor := given[name]) is not None:
                groups = tensor.__dict__.get(GROUPS) if name in IDS else None
                given[name] = (
                    to_array(tensor) if groups is None else as_segments(groups, tuple(tensor.shape))
                )
        results = within_thread_limit(self.compute, given)
        return to_tensor(results) if self.n_results == 1 else tuple(map(to_tensor, results))

    def _fake(self, *args: Any) -> Any:
        given = self._named(args)
        dtypes, shape = self.family.dtypes(self, given), self.family.shape(given)
        shapes = shape if isinstance(shape, list) else [shape] * self.n_results
        results = [
            given[self.tensors[0]].new_empty(shape, dtype=dtype)
            for shape, dtype in zip(shapes, dtypes, strict=True)
        ]
        return results[0] if self.n_results == 1 else tuple(results)

    def _vmap(self, info: Any, in_dims: Sequence[Any], *args: Any) -> tuple[Any, Any]:
        given = self._named(args)
        dims = {name: dim for name, dim in self._named(in_dims).items() if isinstance(dim, int)}

        def run(changes: Arguments) -> tuple[Tensor, ...]:
            return _as_tuple(self.op(*(given | changes).values()))

        if whole := self.family.batched(given, dims):
            results, axis = run(whole[0]), whole[1]
        else:
            each = [
                run({name: given[name].select(dim, number) for name, dim in dims.items()})
                for number in range(info.batch_size)
            ]
            results, axis = tuple(map(torch.stack, zip(*each, strict=True))), 0
        return (results[0], axis) if self.n_results == 1 else (results, (axis,) * len(results))

    def save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        """Keep what the wanted gradients read, and only the shapes of the other tensors."""
        given, needed = self._named(inputs), self._named(ctx.needs_input_grad[1:])
        tensors = {name: value for name in self.tensors if (value := given.pop(name)) is not None}
        ctx.likes = {name: Like(tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
        ctx.wanted = {name: ctx.likes[name] for name in self.differentiable if needed.get(name)}
        tensors.update(zip(("result", "positions"), _as_tuple(output), strict=False))
        reads = self.family.reads(self.function, given, ctx.wanted)
        saved = {name: tensor for name, tensor in tensors.items() if name in reads or name in IDS}
        if tensors["result"].is_complex():
            raise TypeError(
                f"the result of {self.name} is complex; expected real floats to differentiate"
            )
        ctx.operator, ctx.options, ctx.saved_names = self, given, tuple(saved)
        ctx.save_for_backward(*saved.values())

    def backward(self, ctx: Any, grad: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
        given = ctx.options | dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
        gradients = self.family.pull_back(self.function, grad, given, ctx.likes, ctx.wanted)
        if given.get("sparse_grad") and "data" in gradients and not is_transformed():
            _keep_coalesced(ctx.next_functions[0][0], gradients["data"])
        return tuple(map(gradients.get, self.defaults))


def _keep_coalesced(receiver: Any, gradient: Tensor) -> None:
    """Autograd forgets that a sparse gradient is coalesced when it makes it a leaf's ``grad``."""
    leaf, indices = getattr(receiver, "variable", None), gradient._indices()

    def restore() -> None:
        grad = None if leaf is None else leaf.grad
        if grad is not None and grad.is_sparse and torch.equal(grad._indices(), indices):
            grad._coalesced_(True)

    torch.autograd.Variable._execution_engine.queue_callback(restore)


class _Differentiated(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.operator.backward(ctx, *grads)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> None:
        raise NotImplementedError(
            "sparsekit.torch does not support forward-mode differentiation; use reverse mode, "
            "such as torch.func.jacrev"
        )


class _Node(_Differentiated):
    """An operator's node in autograd's graph."""

    @staticmethod
    def forward(ctx: Any, operator: Operator, *args: Any) -> Any:
        output = operator.unrecorded(*args)
        operator.save(ctx, args, output)
        return output


class _Transformed(_Differentiated):
    """The same in the slower form that ``torch.func`` needs, above the dispatcher."""

    generate_vmap_rule = True

    @staticmethod
    def forward(operator: Operator, *args: Any) -> Any:
        return operator.op(*args)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        inputs[0].save(ctx, inputs[1:], output)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call_transformed(name: str, *args: Any) -> Any:
    operator = OPERATORS[name]
    if operator.differentiable:
        return _Transformed.apply(operator, *args)
    return operator.op(*[arg.detach() if isinstance(arg, Tensor) else arg for arg in args])


class _Torch(Library):
    xp = torch

    def run(self, operation: Operation, *args: Any, **options: Any) -> Any:
        return _BY_FUNCTION[operation].call(*args, **options)

    def cast(self, array: Any, dtype: Any) -> Any:
        return array if array.dtype == dtype else array.to(dtype)

    def constant(self, array: Any) -> Any:
        return array.detach()

    def move_axis(self, array: Any, source: int, destination: int) -> Any:
        return array.movedim(source, destination)


TORCH = _Torch()
