from collections.abc import Sequence

from sparsekit._core.typing import Array, Shape

def recast(columns: Sequence[Array], old: Shape, new: Shape, length: int) -> list[Array]: ...
