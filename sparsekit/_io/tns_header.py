"""The lines of a .tns file that come before its entries."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from sparsekit._core.arguments import MAX_LENGTH
from sparsekit._core.dtypes import FLOAT64, INT64, is_number
from sparsekit._core.typing import Array, DType, Shape
from sparsekit._io.encodings import registered_dtype
from sparsekit._io.files import check_rank
from sparsekit._io.tns_lines import Line, LineReader, has_content, is_parsed_as
from sparsekit._io.tns_rows import whole_numbers

MAX_HEADER_LINES = 100_000  # before the first entry, comments and blank lines included

_OWN_COMMENT = re.compile(
    r"\s*#\s*sparsekit\s+dtype\s+(?P<dtype>\w+)\s+shape\b(?P<shape>[^#]*)"
    r"(#\s*entries\s+(?P<nnz>\S+))?"
)
_TOOLBOX_BASES = {("sptensor",): None, ("sptensor", "indices-start-at-zero"): 0}
_VALUE_NAMES = {"value", "values", "val", "data"}
_SETTLE = "Pass header=True if it is a header, or header=False if it is an entry"


@dataclass
class Header:
    """What a file declares, which may be nothing."""

    entries: list[Line] = field(default_factory=list)  # the first few, if the file has any
    shape: Shape | None = None
    nnz: int | None = None
    dtype: DType | None = None
    index_base: int | None = None
    names: Line | None = None


def format_comment(shape: Shape, dtype: DType, nnz: int) -> str:
    # To sparsekit 0.1, whose files have no count, the count is one more comment.
    words = ["# sparsekit dtype", dtype.name, "shape", *shape, "# entries", nnz]
    return " ".join(map(str, words)) + "\n"


def read_header(reader: LineReader, has_header: bool | None) -> Header:
    """Read past the header. With `has_header` None, the first lines tell whether there is one."""
    header = Header()
    lines = _content(reader, header)
    ahead = header.entries = list(islice(lines, 1))
    if ahead and header.dtype is None and has_header is not False:
        if ahead[0].text.lstrip().startswith("%%MatrixMarket"):
            ahead[0].refuse("starts a Matrix Market file; use scipy.io.mmread() and from_scipy()")
        _read_declarations(header, lines, has_header)
        if not ahead:
            ahead += islice(lines, 1)
        if ahead and has_header is None and header.shape is None and _are_numbered_names(ahead[0]):
            ahead[0].refuse(f"may be the column numbers that pandas writes. {_SETTLE}")
    if not ahead and reader.n_read > MAX_HEADER_LINES:
        raise ValueError(f"its entries do not start within the limit of {MAX_HEADER_LINES:,} lines")
    if header.names and ahead:
        _check_names(header.names, ahead[0])
    return header


def check_first_entry(line: Line, coords: list[Array], values: Array, index_base: int) -> None:
    """Refuse a first entry that would also serve as the shape and the count of the others."""
    is_written_alike = len({field.isdecimal() for field in line.fields}) == 1
    if (
        is_written_alike
        and values[0] == len(values) - 1
        and all(column[1:].max(initial=-1) < int(column[0]) + index_base for column in coords)
    ):
        line.refuse(f"may be an entry, or the shape and the number of the entries. {_SETTLE}")


def _content(reader: LineReader, header: Header) -> Iterator[Line]:
    """Yield the lines that have content, and note in `header` our own comment ahead of them."""
    is_at_top = True
    for line in reader.lines():
        if has_content(line.text):
            is_at_top = False
            yield line
        elif is_at_top and (comment := _OWN_COMMENT.match(line.text)):
            is_at_top = False
            _read_own_comment(header, line, comment)
        elif line.number > MAX_HEADER_LINES:
            return


def _read_own_comment(header: Header, line: Line, comment: re.Match[str]) -> None:
    if not line.text.endswith("\n"):
        line.refuse("has no line end, so the file may have been cut short")
    header.shape = _lengths(line, "a shape", fields=comment["shape"].split())
    if comment["nnz"]:
        (header.nnz,) = _lengths(line, "a count of entries", fields=[comment["nnz"]])
    header.dtype = registered_dtype(comment["dtype"])
    if not is_number(header.dtype):
        line.refuse(f"declares the dtype {header.dtype}; expected numbers")


def _read_declarations(header: Header, lines: Iterator[Line], has_header: bool | None) -> None:
    """Take another program's header off the front of `header.entries`, and out of `lines`."""
    ahead = header.entries
    first, fields = ahead[0], ahead[0].fields
    check_rank(len(fields) - 1)

    def take(meaning: str, count: int) -> Shape:
        line = ahead.pop(0) if ahead else next(lines, None)
        if line is None:
            raise ValueError(f"it ends within its header; expected {meaning}")
        return _lengths(line, meaning, count)

    def take_shape(rank: int) -> Shape:
        return take(f"the lengths of {rank} axes", rank)

    if tuple(fields) in _TOOLBOX_BASES:
        ahead.clear()
        header.index_base = _TOOLBOX_BASES[tuple(fields)]
        header.shape = take_shape(*take("the number of axes", 1))
        (header.nnz,) = take("the number of entries", 1)
    elif len(fields) == 1:  # ParTI
        meaning = "an entry with spaces, commas or semicolons in it, nor the number of axes"
        header.shape = take_shape(*take(meaning, 1))
    elif (
        not fields[0]
        or not any(is_parsed_as(field, FLOAT64) for field in fields)
        or (has_header and _are_numbered_names(first))
    ):
        header.names = ahead.pop()
    elif len(fields) == 2 and _is_mlir(ahead, lines, has_header):
        rank, header.nnz = take("the number of axes and of entries", 2)
        header.shape = take_shape(rank)
    elif has_header:
        *shape, header.nnz = take("the shape and then the number of entries", len(fields))
        header.shape = tuple(shape)


def _is_mlir(ahead: list[Line], lines: Iterator[Line], has_header: bool | None) -> bool:
    """Tell a rank, a count and a shape from a vector's entries, which all have two fields."""
    ahead += islice(lines, 2)
    (rank, count), widths = ahead[0].fields, [len(line.fields) for line in ahead[1:]]
    if not widths or rank != str(widths[0]):
        return False
    if widths == [2] and count == "0" and not has_header:
        ahead[0].refuse(f"may be an entry, or the number of axes and of entries. {_SETTLE}")
    return widths != [2, 2] and (widths != [2] or count == "0")


def _are_numbered_names(line: Line) -> bool:
    fields = line.fields
    return line.separator is not None and fields == [str(n) for n in range(len(fields))]


def _check_names(line: Line, entry: Line) -> None:
    names, width = [name.lower() for name in line.fields], len(entry.fields)
    if not names[0]:
        line.refuse(
            "starts with an empty field, as above row numbers. From pandas, write the file with "
            "index=False"
        )
    if not names[-1]:
        line.refuse("ends with a separator; expected the values in the last column")
    if len(names) != width:
        line.refuse(
            f"is neither an entry nor names for the {width} fields of line {entry.number}. "
            "Comments start with #"
        )
    if names[-1] not in _VALUE_NAMES and _VALUE_NAMES.intersection(names):
        line.refuse("has a column after the values; expected them in the last column")


def _lengths(
    line: Line, meaning: str, count: int | None = None, fields: list[str] | None = None
) -> Shape:
    fields = line.fields if fields is None else fields
    if count in (None, len(fields)):
        for dtype in INT64, FLOAT64:
            with contextlib.suppress(ValueError, OverflowError):
                lengths = whole_numbers(np.array(fields, dtype)).tolist()
                if all(0 <= length <= MAX_LENGTH for length in lengths):
                    return tuple(lengths)
    line.refuse(f"is not {meaning}, in whole numbers from 0 to 2**63 - 1")
