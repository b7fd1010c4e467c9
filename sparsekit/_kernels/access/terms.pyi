from sparsekit._core.typing import Array, DType
from sparsekit._kernels.access.index import Index

class Terms:
    def __init__(
        self,
        data: Array,
        work: DType,
        rows: Index | None = None,
        weights: Array | None = None,
        transform: str | None = None,
        references: Array | None = None,
        drops: bool = False,
    ) -> None: ...
