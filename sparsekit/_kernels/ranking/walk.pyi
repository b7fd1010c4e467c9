from sparsekit._core.typing import Array

class Runs:
    def __init__(
        self,
        table: Array,
        offsets: Array,
        order: Array | None,
        segments: Array | None,
        n_segments: int,
    ) -> None: ...
