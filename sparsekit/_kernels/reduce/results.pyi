from sparsekit._core.typing import Array

class Results:
    def __init__(
        self,
        out: Array,
        reduction: str,
        rows: Array | None = None,
        merge: bool = False,
        divisors: Array | None = None,
        counts: Array | None = None,
        dry_run: bool = False,
    ) -> None: ...
