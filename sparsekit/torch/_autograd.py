"""Run an operation on the memory of PyTorch tensors, and tie its pullback into autograd."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

import sparsekit as sk
from sparsekit._core.dtypes import REAL, family, is_bfloat16
from sparsekit._core.typing import Array, DType

# From a cotangent to a gradient, or None, for each tensor of a call.
Pullback = Callable[[Array], Sequence[Array | None]]


def run(op: Callable[..., Any], given: dict[str, Any]) -> Tensor:
    """Call `op` with the arguments `given`, any of which may be a tensor."""
    given = {
        name: _numpy_dtype(value) if isinstance(value, torch.dtype) else value
        for name, value in given.items()
    }
    if op is sk.accumulate_n:
        return _accumulate(**given)
    pattern = _split_bags(given) if op is sk.embedding_lookup_sparse else None
    names = [name for name, value in given.items() if isinstance(value, Tensor)]
    tensors = [given.pop(name) for name in names]
    wrt = tuple(itertools.compress(names, map(_is_tracked, tensors)))

    def arguments(tensors: Sequence[Tensor]) -> dict[str, Any]:
        arrays: dict[str, Any] = dict(zip(names, map(_to_numpy, tensors, names), strict=True))
        if pattern is not None:
            arrays["sp_weights"] = pattern.with_values(arrays["sp_weights"])
        return given | arrays

    def differentiate(tensors: Sequence[Tensor]) -> tuple[Array, Pullback]:
        out, pullback = sk.vjp(op, wrt=wrt, **arguments(tensors))

        def for_each_tensor(cotangent: Array) -> list[Array | None]:
            gradients = dict(zip(wrt, pullback(cotangent), strict=True))
            if "sp_weights" in gradients:
                gradients["sp_weights"] = gradients["sp_weights"].values.copy()
            return [gradients.get(name) for name in names]

        return out, for_each_tensor

    if not wrt:
        return _to_tensor(op(**arguments(tensors)))
    return _Node.apply(*differentiate(tensors), lambda saved: differentiate(saved)[1], *tensors)


class _Node(torch.autograd.Function):  # type: ignore[misc]
    """Puts a finished result into the graph."""

    @staticmethod
    def forward(
        ctx: Any,
        out: Array,
        pullback: Pullback,
        remake: Callable[[Sequence[Tensor]], Pullback],
        *tensors: Tensor,
    ) -> Tensor:
        # The pullback holds the inputs' memory. On a saved tensor, rather than on `ctx`, it is
        # freed by backward() even if the caller keeps the loss.
        carrier = torch.empty(0)
        carrier.pullback = pullback
        ctx.save_for_backward(carrier, *tensors)
        ctx.remake = remake
        return _to_tensor(out)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "sparsekit.torch has first derivatives only, so it does not support double "
                "backward; call backward() or grad() without create_graph=True"
            )
        carrier, *tensors = ctx.saved_tensors  # raises if one was changed in place
        # Checkpointing hands back other tensors than were saved.
        pullback = getattr(carrier, "pullback", None) or ctx.remake(tensors)
        gradients = pullback(_to_numpy(cotangent, "the gradient"))
        return None, None, None, *[None if g is None else _to_tensor(g) for g in gradients]


def _is_tracked(value: Any) -> bool:
    if not isinstance(value, Tensor):
        return False
    if unpack_dual(value).tangent is not None:
        raise NotImplementedError("sparsekit.torch does not support forward-mode differentiation")
    return value.requires_grad and torch.is_grad_enabled()


def _accumulate(inputs: Any, **options: Any) -> Tensor:
    """Stream `inputs`, of which it is known only at the end which ones need a gradient."""
    if hasattr(inputs, "shape") or not isinstance(inputs, Iterable):
        return sk.accumulate_n(inputs, **options)  # words the refusal
    is_list = isinstance(inputs, list | tuple)
    tracked: dict[int, Tensor] = {}

    def convert() -> Iterator[Any]:
        for number, item in enumerate(inputs):
            if _is_tracked(item):
                tracked[number] = item if is_list else item.clone()  # the buffer may be reused
            yield _to_numpy(item, f"inputs[{number}]") if isinstance(item, Tensor) else item

    arrays: Iterable[Any] = convert()
    seen = list(itertools.islice(arrays, None if is_list else 1))
    arrays = seen if is_list else itertools.chain(seen, arrays)
    may_follow = not is_list and torch.is_grad_enabled() and any(map(_is_real, seen))
    if not (tracked or may_follow):
        return _to_tensor(sk.accumulate_n(arrays, **options))
    out, pullback = sk.vjp(sk.accumulate_n, arrays, **options)
    numbers = list(tracked)

    def for_each_tensor(cotangent: Array) -> list[Array]:
        gradients = pullback(cotangent)
        return [gradients[number] for number in numbers]

    return _Node.apply(out, for_each_tensor, lambda _: for_each_tensor, *tracked.values())


def _is_real(item: Any) -> bool:
    return family(np.asarray(item).dtype, "inputs[0]") == REAL


def _split_bags(given: dict[str, Any]) -> sk.SparseTensor | None:
    """Leave no sparse PyTorch tensor in `given`. Return where the weights are, if in a tensor."""
    if isinstance(given["sp_ids"], Tensor):
        given["sp_ids"] = _to_sparse(given["sp_ids"], "sp_ids")
    weights = given.get("sp_weights")
    if not isinstance(weights, Tensor):
        return None
    if weights.layout == torch.strided:
        return given["sp_ids"]
    given["sp_weights"] = weights.values() if _is_tracked(weights) else weights._values()
    return _to_sparse(weights, "sp_weights")


def _to_sparse(tensor: Tensor, name: str) -> sk.SparseTensor:
    if not tensor.is_sparse:
        raise TypeError(
            f"{name} has layout {tensor.layout}; expected a SparseTensor or torch.sparse_coo"
        )
    # The public accessors insist on merging repeats, which would add row numbers together.
    indices, values = _to_numpy(tensor._indices(), name), _to_numpy(tensor._values(), name)
    return sk.SparseTensor(indices.T, values, tensor.shape, copy=False)


def _numpy_dtype(dtype: torch.dtype) -> DType:
    return _to_numpy(torch.empty(0, dtype=dtype, device="cpu"), "dtype").dtype


def _to_numpy(tensor: Tensor, name: str) -> Array:
    if not tensor.is_cpu:
        raise ValueError(f"{name} is on device {tensor.device}; expected a CPU tensor. Use .cpu()")
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} has layout {tensor.layout}; expected a dense tensor")
    try:
        tensor.data_ptr()
    except RuntimeError as error:
        raise TypeError(
            f"{name} has no memory of its own, as inside torch.func; expected a plain tensor"
        ) from error
    if tensor.dtype != torch.bfloat16:
        return tensor.numpy(force=True)  # copies only to apply a pending negation or conjugation
    try:
        import ml_dtypes
    except ModuleNotFoundError as error:
        raise ImportError("bfloat16 tensors need ml_dtypes: pip install ml_dtypes") from error
    return tensor.detach().resolve_neg().view(torch.int16).numpy().view(ml_dtypes.bfloat16)


def _to_tensor(result: Any) -> Tensor:
    array = np.asarray(result)
    if is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
