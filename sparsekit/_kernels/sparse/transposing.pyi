from sparsekit._core.typing import Array
from sparsekit._kernels.access.index import Index

def transpose(
    index: Index, offsets: Array | None, column: Array | None, values: Array
) -> tuple[Array, Array, Array] | None: ...
