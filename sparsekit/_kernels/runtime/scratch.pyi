from numpy.typing import DTypeLike

from sparsekit._core.typing import Array, Shape

def empty(shape: int | Shape, dtype: DTypeLike) -> Array: ...
