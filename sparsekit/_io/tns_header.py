"""The lines of a .tns file that come before its entries."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn, TextIO

from sparsekit._core.arguments import MAX_LENGTH
from sparsekit._core.dtypes import is_number
from sparsekit._core.typing import DType, Shape
from sparsekit._io.encodings import registered_dtype

_OWN_COMMENT = r"\s*#\s*sparsekit\s+dtype\s+(\w+)\s+shape\b(.*)"


class Line(NamedTuple):
    number: int
    text: str

    def refuse(self, problem: str) -> NoReturn:
        text = self.text.strip()
        shown = text if len(text) <= 80 else f"{text[:80]}..."
        raise ValueError(f"line {self.number} ({shown!r}) {problem}") from None


class Header(NamedTuple):
    """What a file declares, which may be nothing, and the line of its first entry."""

    first: Line | None
    shape: Shape | None = None
    dtype: DType | None = None
    nnz: int | None = None


def fields_of(text: str) -> list[str]:
    return text.partition("#")[0].split()


def format_comment(shape: Shape, dtype: DType) -> str:
    return " ".join(["# sparsekit dtype", dtype.name, "shape", *map(str, shape)]) + "\n"


def _lengths(line: Line, text: str, meaning: str, count: int | None = None) -> Shape:
    fields = fields_of(text)
    are_lengths = all(f.isdecimal() and len(f) < 20 and int(f) <= MAX_LENGTH for f in fields)
    if not are_lengths or count not in (None, len(fields)):
        line.refuse(f"is not {meaning}, in whole numbers from 0 to 2**63 - 1")
    return tuple(map(int, fields))


def _next_lengths(lines: Iterator[Line], meaning: str, count: int) -> Shape:
    line = next(lines, None)
    if line is None:
        raise ValueError(f"it ends within its header; expected {meaning}")
    return _lengths(line, line.text, meaning, count)


def read_header(file: TextIO) -> Header:
    """Read up to and including the first entry."""
    every_line = (Line(*pair) for pair in enumerate(file, 1))
    lines = (line for line in every_line if fields_of(line.text))
    for line in every_line:
        if comment := re.match(_OWN_COMMENT, line.text):
            shape, dtype = _lengths(line, comment[2], "a shape"), registered_dtype(comment[1])
            if not is_number(dtype):
                line.refuse(f"declares the dtype {dtype}; expected numbers")
            return Header(next(lines, None), shape, dtype)
        if fields := fields_of(line.text):
            break
    else:
        return Header(None)

    if fields[0] == "%%MatrixMarket":
        line.refuse("starts a Matrix Market file; use scipy.io.mmread() and from_scipy()")
    is_toolbox = fields == ["sptensor"]
    if is_toolbox:
        (rank,) = _next_lengths(lines, "the number of axes", 1)
    elif len(fields) > 1:
        return Header(line)
    else:  # ParTI
        meaning = "an entry with spaces or tabs between its fields, nor the number of axes"
        (rank,) = _lengths(line, line.text, meaning)
    shape = _next_lengths(lines, f"the lengths of {rank} axes", rank)
    nnz = _next_lengths(lines, "the number of entries", 1)[0] if is_toolbox else None
    return Header(next(lines, None), shape, nnz=nnz)
