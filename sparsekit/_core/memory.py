"""Allocate dense results, and refuse at once those that cannot exist."""

import contextlib
import math
import os
from collections.abc import Callable

import numpy as np

from sparsekit._core.typing import Array, DType, Shape
from sparsekit._kernels.runtime.scratch import empty

# Some systems promise any amount of memory, and kill the process that goes on to use it.
_MAX_BYTES = 4 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

# glibc hands freed blocks back to the system until it has seen a larger one freed, of up to 32 MiB.
# Faulting their pages in again would double the time of a call that has a few temporaries.
with contextlib.suppress(MemoryError):
    np.empty(31 * 2**20, np.uint8)


def allocate(shape: Shape, dtype: DType, make: Callable[..., Array] = empty) -> Array:
    try:
        array = make(shape, dtype)
        if array.nbytes <= _MAX_BYTES:
            return array
    except (MemoryError, ValueError):
        if len(shape) > 64:
            raise
    n_bytes = math.prod(shape) * dtype.itemsize
    raise MemoryError(
        f"a dense result of shape {shape} and dtype {dtype} needs {n_bytes:,} bytes, "
        "which cannot be allocated"
    )
