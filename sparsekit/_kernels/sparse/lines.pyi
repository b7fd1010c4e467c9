from collections.abc import Sequence

from sparsekit._core.typing import Array
from sparsekit._kernels.access.index import Index

def scan(
    offsets: Array | None,
    columns: Sequence[Array],
    limits: Sequence[int],
    length: int,
    changes: Array | None = None,
) -> tuple[bool, bool, bool]: ...
def kept_offsets(offsets: Array, keep: Array) -> Array: ...
def search(
    offsets: Array | None, columns: Sequence[Array], length: int, points: Sequence[Array]
) -> tuple[Array, Array]: ...
def pick(offsets: Array, wanted: Index) -> tuple[Array, Array] | None: ...
