"""Read arrays from an .npz archive that may be damaged, without believing what it claims."""

import math
from typing import TYPE_CHECKING

import numpy as np

from sparsekit._core.dtypes import native
from sparsekit._core.typing import Array, DType, Shape

if TYPE_CHECKING:
    from zipfile import ZipFile

MAX_ARRAY_HEADER = 100_000  # bytes, enough for records of some thousand fields

_STORED, _DEFLATED = 0, 8
_GREATEST_DEFLATION = 1032


class Archive:
    def __init__(self, zipped: "ZipFile", size: int) -> None:
        self._zipped = zipped
        self._size = size
        self.names = [name[:-4] for name in zipped.namelist() if name.endswith(".npy")]

    def describe(self, name: str, may_be_compressed: bool = False) -> tuple[Shape, DType]:
        """Return a member's shape and dtype, once it is clear that the file can hold it."""
        if name not in self.names:
            raise ValueError(f"it has no member {name!r}")
        info = self._zipped.getinfo(f"{name}.npy")
        is_deflated = may_be_compressed and info.compress_type == _DEFLATED
        if info.compress_type != _STORED and not is_deflated:
            raise ValueError(f"its member {name!r} is compressed; expected it as it was saved")
        npy = np.lib.format
        with self._zipped.open(info) as member:
            is_short = npy.read_magic(member) == (1, 0)
            start = member.tell()
            length = int.from_bytes(member.read(2 if is_short else 4), "little")
            if length > MAX_ARRAY_HEADER:  # Python's parser takes hundreds of bytes for each
                raise ValueError(
                    f"its member {name!r} has a header of {length:,} bytes, over the limit of "
                    f"{MAX_ARRAY_HEADER:,}"
                )
            member.seek(start)
            read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
            try:
                shape, _, dtype = read_header(member, max_header_size=MAX_ARRAY_HEADER)
            except MemoryError:  # how that parser reports deep nesting
                raise ValueError(f"its member {name!r} has a damaged header") from None
            claimed = member.tell() + math.prod(shape) * dtype.itemsize
        if dtype.hasobject or not dtype.itemsize:
            raise ValueError(
                f"its member {name!r} has dtype {dtype}; expected one that needs no pickle"
            )
        # Only reading a member to its very end verifies its checksum.
        room = self._size * (_GREATEST_DEFLATION if is_deflated else 1)
        if claimed != info.file_size or claimed > room:
            raise ValueError(
                f"its member {name!r} claims {claimed:,} bytes, which it does not hold"
            )
        return shape, dtype

    def read(self, name: str, ndim: int) -> Array:
        shape, _ = self.describe(name)
        if len(shape) != ndim:
            raise ValueError(f"its member {name!r} has shape {shape}; expected a {ndim}-D array")
        with self._zipped.open(f"{name}.npy") as member:
            array = np.lib.format.read_array(member, max_header_size=MAX_ARRAY_HEADER)
        return array.astype(native(array.dtype), copy=False)
