from sparsekit._core.typing import Array
from sparsekit._kernels.access.index import Index

def sum_powers(values: Array, ids: Index, out: Array) -> int: ...
