from typing import Any

from sparsekit._core.typing import Array

def insert(
    keys: Array, ids: Array, table: Array, rows: Array | None, seed: int, limit: int
) -> tuple[int, int] | None: ...
def number_objects(keys: Array) -> tuple[Array, list[Any]]: ...
