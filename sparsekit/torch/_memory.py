"""See tensors as NumPy arrays and arrays as tensors, without copies."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsekit._core.dtypes import is_bfloat16
from sparsekit._core.typing import Array, DType, Shape


class _Memory:
    """Shows NumPy the memory of `owner`, and keeps that alive."""

    __slots__ = ("__array_interface__", "owner")

    def __init__(
        self, owner: Any, address: int, shape: Shape, strides: Shape | None, dtype: DType
    ) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "strides": strides,
            "typestr": dtype.str,
        }


@functools.cache
def numpy_dtype(dtype: torch.dtype) -> DType:
    if dtype == torch.bfloat16:
        try:
            import ml_dtypes
        except ModuleNotFoundError as error:
            raise ImportError("bfloat16 tensors need ml_dtypes: pip install ml_dtypes") from error
        return np.dtype(ml_dtypes.bfloat16)
    name = str(dtype).removeprefix("torch.")
    if name not in np.sctypeDict:
        raise TypeError(f"{dtype} has no counterpart in NumPy; expected a dtype such as float32")
    return np.dtype(name)


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def to_array(tensor: Tensor) -> Array:
    """Return a view that must not outlive the call, since the tensor's memory may move.

    ``Tensor.numpy()`` would forbid that for good, and with it ``resize_``.
    """
    dtype, shape = numpy_dtype(tensor.dtype), tuple(tensor.shape)
    if 0 in shape:
        return np.empty(shape, dtype)
    strides = None
    if not tensor.is_contiguous():
        strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    array = np.asarray(_Memory(tensor, tensor.data_ptr(), shape, strides, dtype))
    return array if array.dtype is dtype else array.view(dtype)


def to_tensor(result: Any) -> Tensor:
    """Return a contiguous tensor on an array's memory. If that is read-only, so must it stay."""
    array = np.asarray(result, order="C")
    if not array.size:
        return torch.empty(array.shape, dtype=torch_dtype(array.dtype), device="cpu")
    if not array.flags.writeable or 1 in array.shape:  # an axis of length 1 may have any stride
        memory = _Memory(array, array.ctypes.data, array.shape, None, array.dtype)
        array = np.asarray(memory).view(array.dtype)
    if is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
