"""Allocate dense results, and refuse at once those that cannot exist."""

from collections.abc import Callable

import numpy as np

from sparsekit._core.typing import Array, DType, Shape
from sparsekit._kernels.runtime.scratch import empty, zeros


def allocate(shape: Shape, dtype: DType, make: Callable[..., Array] = empty) -> Array:
    return zeros(shape, dtype) if make in (zeros, np.zeros) else empty(shape, dtype)
