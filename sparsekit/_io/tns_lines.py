"""The lines of a .tns file: read within a limit, and split into fields by NumPy."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, NoReturn, TextIO

import numpy as np
from numpy.typing import DTypeLike

from sparsekit._core.typing import Array

MAX_LINE = 100_000  # characters; an entry with 64 axes takes under 2,000

# More than a comment, white space, or the separators that a spreadsheet leaves in an empty row.
has_content = re.compile(r"^(?:[^\S\n]|[,;])*+[^#\n]", re.MULTILINE).search
_starts_with_spaced_numbers = re.compile(r"\s*\d[^\s,;]*\s+\d").match


def parse(lines: Iterable[str], dtype: DTypeLike, separator: str | None) -> Array:
    return np.loadtxt(lines, dtype, delimiter=separator, quotechar='"', ndmin=1)


def is_parsed_as(field: str, dtype: DTypeLike) -> bool:
    try:
        return bool(has_content(field)) and len(parse([field], dtype, None)) == 1
    except ValueError:
        return False


class Line(NamedTuple):
    number: int
    text: str

    @property
    def separator(self) -> str | None:
        """A semicolon, a comma, or None for white space. In ``1 2 0,5`` the comma is none."""
        content = self.text.partition("#")[0]
        if _starts_with_spaced_numbers(content):
            return None
        return next((mark for mark in ";," if mark in content), None)

    @property
    def fields(self) -> list[str]:
        return self.split(self.separator)

    def split(self, separator: str | None) -> list[str]:
        return [field.strip() for field in parse([self.text], object, separator)]

    def refuse(self, problem: str) -> NoReturn:
        text = self.text.strip()
        shown = text if len(text) <= 80 else f"{text[:80]}..."
        raise ValueError(f"line {self.number} ({shown!r}) {problem}") from None


class Batch(NamedTuple):
    """Consecutive lines, with their line ends."""

    start: int
    lines: list[str]

    def with_content(self) -> list[Line]:
        return [Line(*pair) for pair in enumerate(self.lines, self.start) if has_content(pair[1])]


class LineReader:
    """Reads a file once, so that it may be a pipe, and never holds much of it."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.n_read = 0
        self.is_line_ended = True

    def lines(self) -> Iterator[Line]:
        while text := self._read(0):
            yield Line(self.n_read, text)

    def batches(self) -> Iterator[Batch]:
        """Yield the rest of the file, but for stretches that have no content."""
        start = self.n_read + 1
        while text := self._read(MAX_LINE):
            if not text.isspace() and has_content(text):
                yield Batch(start, io.StringIO(text).readlines())
            start = self.n_read + 1

    def _read(self, size: int) -> str:
        """Return `size` characters and the rest of a line, which alone may be too long."""
        text = self._file.read(size) + self._file.readline(MAX_LINE + 1)
        if text:
            self.n_read += text.count("\n", 0, -1) + 1
            last = text[text.rfind("\n", 0, -1) + 1 :]
            self.is_line_ended = last.endswith("\n") or not last.strip()
            if len(last.removesuffix("\n")) > MAX_LINE:
                Line(self.n_read, last).refuse(f"is over the limit of {MAX_LINE:,} characters")
        return text
