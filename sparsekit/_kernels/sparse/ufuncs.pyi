import numpy as np

from sparsekit._core.typing import Array, DType

class Loop:
    @property
    def dtypes(self) -> tuple[DType, ...]: ...

def find_loop(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> Loop | None: ...
def apply(
    loop: Loop, operands: list[tuple[Array, Array | None, Array | None]], length: int
) -> Array | None: ...
