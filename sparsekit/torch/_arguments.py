"""Bring what callers pass to the types of the operators' schemas.

``torch.compile`` traces these functions. Values are checked later, inside the operators.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from sparsekit._core.arguments import (
    as_array,
    as_axis,
    as_dtype,
    as_flag,
    as_indices,
    as_integer,
    as_length,
    as_real_number,
)
from sparsekit._core.dtypes import family, native
from sparsekit._core.typing import Array
from sparsekit._engine import moving
from sparsekit.torch._memory import to_tensor, torch_dtype
from sparsekit.torch._registration import is_transformed


def is_eager() -> bool:
    """Tell whether tensors have values to read, and nothing is recording what is done to them."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or is_transformed()
        or get_proxy_mode() is not None
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def check(checker: Callable[..., Any], *constants: Any) -> bool:
    """Run one of the core's checks, which are compiled and so cannot be traced."""
    checker(*constants)
    return True


def _unless(kind: type, read: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    """Spare a reader the values that are right already, which may be symbols while compiling."""
    return lambda value, name: value if type(value) is kind else read(value, name)


as_int = _unless(int, as_integer)


def as_float(value: Any, name: str) -> float:
    return float(value) if type(value) in (int, float) else as_real_number(value, name)


def as_dim(value: Any, ndim: int) -> int:
    dim = as_int(value, "dim")
    return dim % ndim if -ndim <= dim < ndim else as_axis(dim, ndim, "dim")


def shared(array: Array) -> Tensor:
    """Return a tensor on the memory of an array that never changes."""
    if not torch.compiler.is_dynamo_compiling():
        return to_tensor(array)
    if torch.compiler._is_exporting_flag:  # PyTorch 2.9 traces is_exporting() as always True
        raise RuntimeError("a strict export cannot hold NumPy's arrays; pass strict=False")
    return torch.from_numpy(array)


def as_tensor(value: Any, name: str, read: Callable[[Any, str], Array] = as_array) -> Tensor:
    if isinstance(value, Tensor):
        if not value.is_cpu:
            raise ValueError(
                f"{name} is on device {value.device}; expected a CPU tensor. Use .cpu()"
            )
        if value.layout != torch.strided:
            raise TypeError(f"{name} has layout {value.layout}; expected a dense tensor")
        return value
    if torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(np.asarray(value))
    array = read(value, name)
    family(array.dtype, name)
    return to_tensor(moving.copy(array))  # autograd could not tell if the caller's array changed


def as_ids(value: Any, name: str) -> Tensor:
    return as_tensor(value, name, as_indices)


def as_size(value: Any, name: str) -> Any:
    """Read a length, which may be a symbol while compiling and a tensor while tracing."""
    if value is None or isinstance(value, torch.SymInt):
        return value
    if isinstance(value, Tensor):
        return value if torch.jit.is_tracing() else as_size(value.item(), name)
    is_symbol = type(value) is int and torch.compiler.is_dynamo_compiling()
    return value if is_symbol else as_length(value, name)


def _as_scalar(value: Any, name: str) -> Any:
    if value is None or isinstance(value, (int, float, complex)):
        return value
    if isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} requires a gradient; expected a constant")
    tensor = as_tensor(value, name)
    if tensor.ndim:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}; expected a scalar")
    return tensor.item()


def as_torch_dtype(value: Any, name: str) -> torch.dtype | None:
    if value is None or isinstance(value, torch.dtype):
        return value
    dtype = native(as_dtype(value, name))
    family(dtype, name)
    return torch_dtype(dtype)


def _as_string(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{name} is {value!r}; expected a string")
    return value


_READERS: dict[str, Callable[[Any, str], Any]] = {
    "weights": lambda value, name: None if value is None else as_tensor(value, name),
    "fill_value": _as_scalar,
    "dtype": as_torch_dtype,
    "ddof": as_float,
    **dict.fromkeys(["axis", "k", "batch_dims"], as_int),
    **dict.fromkeys(["mode", "method"], _as_string),
    **dict.fromkeys(["skipna", "largest", "sparse_grad"], _unless(bool, as_flag)),
}


def read_options(function: str, known: Any, options: dict[str, Any]) -> dict[str, Any]:
    for name in options:
        if name not in known or name not in _READERS:
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
    return {name: _READERS[name](value, name) for name, value in options.items()}
