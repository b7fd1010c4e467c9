"""Store values of the dtypes that NumPy's own format would pickle or forget."""

import numpy as np

from sparsekit._core.typing import Array, DType

_PLAIN, _STRINGS = "plain", "strings"


def registered_dtype(name: str) -> DType:
    """Return the dtype of this name, without importing the package that may define it."""
    if name not in np.sctypeDict:
        raise ValueError(
            f"its values have dtype {name!r:.40}, which NumPy does not know. "
            "For bfloat16 and its kin, import ml_dtypes first"
        )
    return np.dtype(name)


def _is_plain(dtype: DType) -> bool:
    if dtype.names:
        return all(_is_plain(dtype[name].base) for name in dtype.names)
    return not dtype.hasobject and dtype.isbuiltin != 2


def encode(values: Array) -> tuple[str, Array]:
    """Return the name of an encoding, and a plain array that holds the values in it."""
    import json

    dtype = values.dtype
    if dtype.isbuiltin == 2:  # defined by another package, as bfloat16 is
        return dtype.name, values.view(f"u{dtype.itemsize}")
    if _is_plain(dtype) and dtype.itemsize:
        return _PLAIN, values
    if dtype.kind == "T" and isinstance(getattr(dtype, "na_object", None), str | float | None):
        options = {
            key: getattr(dtype, key) for key in ("na_object", "coerce") if hasattr(dtype, key)
        }
        text = json.dumps({"options": options, "items": values.tolist()})
        return _STRINGS, np.frombuffer(text.encode(), np.uint8)
    raise TypeError(
        f"st has dtype {dtype}, which cannot be saved without pickle; use astype() first"
    )


def decode(encoding: str, stored: Array) -> Array:
    import json

    if encoding == _PLAIN:
        return stored
    if encoding == _STRINGS:
        content = json.loads(stored.tobytes())
        return np.array(content["items"], np.dtypes.StringDType(**content["options"]))
    return stored.view(registered_dtype(encoding))
