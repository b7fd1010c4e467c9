from sparsekit._core.typing import Array
from sparsekit._kernels.ranking.walk import Runs

METHODS: tuple[str, ...]

def count_distinct(runs: Runs, skipna: bool, out: Array) -> None: ...
def rank(runs: Runs, method: str, skipna: bool, out: Array) -> None: ...
