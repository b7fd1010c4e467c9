from sparsekit._core.typing import Array
from sparsekit._kernels.access.index import Index

PIECE_LENGTH: int

def add_nearby(
    index: Index, values: Array, length: int
) -> tuple[Array, Array, Array, Array] | None: ...
