"""Parse the entries of a .tns file in batches, and name the line of a bad one."""

import contextlib
from collections.abc import Iterable

import numpy as np

from sparsekit._core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, is_bfloat16
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._io.tns_lines import Batch, Line, is_parsed_as, parse

_EXACT = 2**53  # from here on, float64 rounds whole numbers
_SEPARATOR_NAMES = {None: "spaces or tabs", ",": "commas", ";": "semicolons"}


def whole_numbers(numbers: Array) -> Array:
    """Return int64, or raise ValueError if a float has a fraction or may have been rounded."""
    if numbers.dtype == INT64:
        return numbers
    if not ((abs(numbers) < _EXACT) & (numbers == np.trunc(numbers))).all():
        raise ValueError("expected whole numbers")
    return numbers.astype(INT64)


class RowReader:
    """Reads rows of one form. Where the shape is not known, its lengths are the largest."""

    def __init__(
        self, shape: Shape, dtype: DType | None, index_base: int, separator: str | None
    ) -> None:
        self._shape = shape
        self._dtype = dtype or FLOAT64
        self._index_base = index_base
        self._separator = separator
        self._parsed_dtype = FLOAT32 if is_bfloat16(self._dtype) else self._dtype
        # Values that float64 may round, read again as integers. None once one of them is not.
        self._large: list[Array] | None = [] if dtype is None else None

    def read(self, batches: Iterable[Batch]) -> tuple[list[Array], Array]:
        """Return each axis's valid 0-based coordinates, and the values."""
        parts = [(np.empty((0, len(self._shape)), INT64), np.empty(0, self._parsed_dtype))]
        for batch in batches:
            try:
                indices, values = self._parse(batch.lines)
            except ValueError:
                indices, values = self._parse_halves(batch.with_content())
            self._check_range(batch, indices)
            self._note_large(batch, values)
            parts.append((indices, values))
        coords = [
            np.concatenate([indices[:, axis] for indices, _ in parts])
            for axis in range(len(self._shape))
        ]
        for column in coords:
            column -= self._index_base
        values = np.concatenate([values for _, values in parts])
        if self._large:
            return coords, _as_integers(values, self._large)
        return coords, values.astype(self._dtype, copy=False)

    def _parse(self, lines: list[str]) -> tuple[Array, Array]:
        def parse_with(coordinate: DType) -> tuple[Array, Array]:
            record = [("at", coordinate, (len(self._shape),)), ("value", self._parsed_dtype)]
            # With a separator, NumPy would take a line of spaces for a field.
            rows = parse(filter(str.strip, lines), record, self._separator)
            return whole_numbers(rows["at"]), rows["value"]

        try:
            return parse_with(INT64)
        except ValueError:
            return parse_with(FLOAT64)

    def _parse_halves(self, lines: list[Line]) -> tuple[Array, Array]:
        """Close in on the line that NumPy refuses."""
        try:
            return self._parse([line.text for line in lines])
        except ValueError:
            if len(lines) == 1:
                lines[0].refuse(self._syntax_problem(lines[0].split(self._separator)))
        middle = len(lines) // 2
        head, tail = self._parse_halves(lines[:middle]), self._parse_halves(lines[middle:])
        return np.concatenate([head[0], tail[0]]), np.concatenate([head[1], tail[1]])

    def _check_range(self, batch: Batch, indices: Array) -> None:
        base, faults = self._index_base, []
        for axis, (column, length) in enumerate(zip(indices.T, self._shape, strict=True)):
            outside = (column < base) | (column > length - 1 + base)
            if outside.any():
                faults.append((int(outside.argmax()), axis))
        if faults:
            row, axis = min(faults)
            batch.with_content()[row].refuse(self._range_problem(int(indices[row, axis]), axis))

    def _note_large(self, batch: Batch, values: Array) -> None:
        if self._large is None or not len(rows := np.flatnonzero(abs(values) >= _EXACT)):
            return
        entries = batch.with_content()
        lines = [entries[row].text for row in rows]
        for exact in INT64, UINT64:
            record = [("at", FLOAT64, (len(self._shape),)), ("value", exact)]
            with contextlib.suppress(ValueError):
                self._large.append(parse(lines, record, self._separator)["value"].copy())
                return
        self._large = None

    def _syntax_problem(self, fields: list[str]) -> str:
        rank = len(self._shape)
        if len(fields) != rank + 1:
            return (
                f"has {len(fields)} fields; expected {rank + 1}: a coordinate for each axis and "
                f"a value, with {_SEPARATOR_NAMES[self._separator]} between them"
            )
        *coordinates, value = fields
        suspects = [field for field in coordinates if not is_parsed_as(field, INT64)]
        if not suspects or not is_parsed_as(value, self._parsed_dtype):
            advice = ", with a decimal point and no commas" if "," in value else ""
            return f"has the value {value!r:.40}; expected a number of dtype {self._dtype}{advice}"
        return (
            f"has the coordinate {min(suspects, key=_is_whole)!r:.40}; expected an integer below "
            "2**63, or below 2**53 if any on the line is written as a float. Comments start with #"
        )

    def _range_problem(self, coordinate: int, axis: int) -> str:
        base, length = self._index_base, self._shape[axis]
        expected = f"at least {base}" if coordinate < base else f"at most {length - 1 + base}"
        advice = ""
        if (coordinate, base) in ((0, 1), (length, 0)):
            advice = f". If the file counts from {1 - base}, pass index_base={1 - base}"
        return f"has the coordinate {coordinate} on axis {axis}; expected {expected}{advice}"


def _as_integers(values: Array, large: list[Array]) -> Array:
    """Return the exact values if they are all whole and fit one dtype, else `values`."""
    dtype = UINT64 if any(part.dtype == UINT64 for part in large) else INT64
    if (values != np.trunc(values)).any() or (dtype == UINT64 and values.min() < 0):
        return values
    is_large = abs(values) >= _EXACT
    integers = np.where(is_large, 0, values).astype(dtype)
    integers[is_large] = np.concatenate(large, dtype=dtype, casting="unsafe")
    return integers


def _is_whole(field: str) -> bool:
    try:
        whole_numbers(np.array(field, FLOAT64))
    except ValueError:
        return False
    return True
