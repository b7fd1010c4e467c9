"""The sum of many tensors, whose operator takes a list."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

import sparsekit as sk
from sparsekit._core.arguments import as_partial_shape, check_partial_shape
from sparsekit.torch._arguments import as_tensor, as_torch_dtype, check
from sparsekit.torch._dense import standing_for
from sparsekit.torch._memory import to_array, to_tensor
from sparsekit.torch._registration import LIBRARY, TORCH, is_transformed, within_thread_limit


def _kernel(inputs: Sequence[Tensor]) -> Tensor:
    return to_tensor(within_thread_limit(sk.accumulate_n, list(map(to_array, inputs))))


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.n_inputs = len(inputs[0])


LIBRARY.define("accumulate_n(Tensor[] inputs) -> Tensor", tags=torch.Tag.pt2_compliant_tag)
_OP = torch.ops.sparsekit.accumulate_n.default
LIBRARY.impl("accumulate_n", torch.compiler.disable(_kernel), "CPU")
torch.library.register_fake(_OP, lambda inputs: inputs[0].new_empty(inputs[0].shape), lib=LIBRARY)
torch.library.register_autograd(
    _OP, lambda ctx, grad: [grad] * ctx.n_inputs, setup_context=_save, lib=LIBRARY
)


def _check_shape(shape: tuple[int, ...], expected: Any) -> None:
    check_partial_shape(shape, as_partial_shape(expected, "shape"), "inputs[0]")


def _streamed(first: Tensor, rest: Iterable[Any]) -> Tensor:
    """Add each input to a wide total as it comes. Autograd keeps none of them."""
    is_exact = not (first.is_floating_point() or first.is_complex())
    wide = torch.promote_types(first.dtype, torch.int64 if is_exact else torch.float64)
    total = first.to(wide, copy=True)
    for number, given in enumerate(rest, 1):
        name = f"inputs[{number}]"
        item = as_tensor(given, name)
        if item.shape != first.shape or item.dtype != first.dtype:
            raise ValueError(
                f"{name} has shape {tuple(item.shape)} and dtype {item.dtype}; expected "
                f"{tuple(first.shape)} and {first.dtype}, like the first"
            )
        total = total + item if is_transformed() else total.add_(item)
    if is_exact and first.dtype != torch.bool:  # the sum of one row refuses what does not fit
        ids = total.new_zeros(1, dtype=torch.int64)
        return TORCH.run(sk.segment_sum, total[None], ids, 1, dtype=first.dtype)[0]
    return total.to(first.dtype)


@standing_for(sk.accumulate_n, "[x, x]", "tensor([2., 6., 8.])", "\nThe inputs must be dense.\n")
def accumulate_n(inputs: Any, shape: Any = None, tensor_dtype: Any = None) -> Tensor:
    is_listed = isinstance(inputs, (list, tuple))
    if not is_listed and (hasattr(inputs, "shape") or not isinstance(inputs, Iterable)):
        return sk.accumulate_n(inputs)  # words the refusal
    items = iter(inputs)
    given = next(items, None)
    if given is None:
        return sk.accumulate_n([])
    first = as_tensor(given, "inputs[0]")
    if shape is not None:
        check(_check_shape, tuple(map(int, first.shape)), shape)
    if (dtype := as_torch_dtype(tensor_dtype, "tensor_dtype")) not in (None, first.dtype):
        raise TypeError(f"inputs[0] has dtype {first.dtype}; expected {dtype}, the tensor_dtype")
    if is_listed and not is_transformed():
        return _OP([first, *[as_tensor(item, f"inputs[{n}]") for n, item in enumerate(items, 1)]])
    return _streamed(first, items)
