from sparsekit._core.typing import Array

def multiply(
    left: tuple[Array, Array, Array], right: tuple[Array, Array, Array], n_columns: int
) -> tuple[Array, Array, Array] | None: ...
