from sparsekit._core.typing import Array
from sparsekit._kernels.access.index import Index

class Partition:
    def __init__(self, index: Index, payload: Array | None, n_buckets: int) -> None: ...
    @property
    def status(self) -> int: ...
