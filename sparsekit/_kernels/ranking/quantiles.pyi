from sparsekit._core.typing import Array
from sparsekit._kernels.ranking.walk import Runs

METHODS: tuple[str, ...]

def evaluate(
    runs: Runs, levels: Array, method: str, skipna: bool, zeros: Array | None, out: Array
) -> None: ...
def locate(
    runs: Runs,
    levels: Array,
    method: str,
    skipna: bool,
    lower: Array,
    upper: Array,
    fractions: Array,
) -> None: ...
