from sparsekit._core.typing import Array
from sparsekit._kernels.access.index import Index

def multiply(offsets: Array, columns: Index, values: Array, vector: Array, out: Array) -> int: ...
