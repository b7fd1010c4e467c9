from sparsekit._core.typing import Array
from sparsekit._kernels.access.index import Index

def expand(values: Array, ids: Index, out: Array) -> int: ...
