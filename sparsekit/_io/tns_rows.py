"""Parse the entries of a .tns file in batches, and name the line of a bad one."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import NamedTuple, TextIO

import numpy as np

from sparsekit._core.dtypes import FLOAT32, INT64, is_bfloat16
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._io.tns_header import Line, fields_of

_BATCH_CHARACTERS = 2**17
_ROUNDS_INTEGERS = np.lib.NumpyVersion(np.__version__) < "2.3.0"


@contextlib.contextmanager
def _strict_integers() -> Iterator[None]:
    """Make an older NumPy refuse 1.5 as an integer, where it would only warn."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)
        yield


def _parse(lines: list[str], dtype: DType) -> Array:
    with _strict_integers() if _ROUNDS_INTEGERS else contextlib.nullcontext():
        return np.loadtxt(lines, dtype, ndmin=1)


def _can_parse(text: str, dtype: DType) -> bool:
    try:
        _parse([text], dtype)
    except ValueError:
        return False
    return True


class RowFormat(NamedTuple):
    """What each row must hold. Where the shape is not known, its lengths are the largest."""

    shape: Shape
    dtype: DType
    index_base: int

    def read(self, file: TextIO, first: Line | None) -> tuple[list[Array], Array]:
        """Return each axis's valid 0-based coordinates, and the values."""
        value_dtype = FLOAT32 if is_bfloat16(self.dtype) else self.dtype
        record = np.dtype([*[("", INT64)] * len(self.shape), ("value", value_dtype)])
        batches = [np.empty(0, record)]
        number, lines = (first.number, [first.text]) if first else (0, [])
        while lines:
            if any(map(fields_of, lines)):  # NumPy warns of a batch without rows
                batches.append(self._read_batch(lines, number, record))
            number += len(lines)
            lines = file.readlines(_BATCH_CHARACTERS)
        *coords, values = [
            np.concatenate([b[name] for b in batches]) for name in record.names or ()
        ]
        for column in coords:
            column -= self.index_base
        return coords, values.astype(self.dtype, copy=False)

    def _read_batch(self, lines: list[str], start: int, record: DType) -> Array:
        def entry_lines() -> list[Line]:
            return [Line(*pair) for pair in enumerate(lines, start) if fields_of(pair[1])]

        try:
            rows = _parse(lines, record)
        except ValueError:
            for line in entry_lines():
                if not _can_parse(line.text, record):
                    line.refuse(self._syntax_problem(fields_of(line.text), record["value"]))
            raise
        faults = []
        for axis, length in enumerate(self.shape):
            column = rows[f"f{axis}"]
            outside = (column < self.index_base) | (column > length - 1 + self.index_base)
            if outside.any():
                faults.append((int(outside.argmax()), axis))
        if faults:
            row, axis = min(faults)
            entry_lines()[row].refuse(self._range_problem(int(rows[row][axis]), axis))
        return rows

    def _syntax_problem(self, fields: list[str], value_dtype: DType) -> str:
        rank = len(self.shape)
        if len(fields) != rank + 1:
            return (
                f"has {len(fields)} fields; expected {rank + 1}: a coordinate for each axis and "
                "a value, with spaces or tabs between them"
            )
        for field in fields[:-1]:
            if not _can_parse(field, INT64):
                return (
                    f"has the coordinate {field!r:.40}; expected an integer below 2**63, in plain "
                    "digits. Spaces or tabs part the fields, and comments start with #"
                )
        return f"has the value {fields[-1]!r:.40}; expected a number of dtype {value_dtype}"

    def _range_problem(self, coordinate: int, axis: int) -> str:
        base, length = self.index_base, self.shape[axis]
        expected = f"at least {base}" if coordinate < base else f"at most {length - 1 + base}"
        advice = ""
        if (coordinate, base) in ((0, 1), (length, 0)):
            advice = f". If the file counts from {1 - base}, pass index_base={1 - base}"
        return f"has the coordinate {coordinate} on axis {axis}; expected {expected}{advice}"
