"""The FROSTT text format: a line for each entry, with its coordinates and then its value."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TextIO

import numpy as np

from sparsekit._core.arguments import MAX_LENGTH, as_integer, as_shape
from sparsekit._core.dtypes import COMPLEX, FLOAT64, REAL, family, wide_dtype
from sparsekit._core.typing import DType, Shape
from sparsekit._io.files import FilePath, as_path, check_rank, replacing
from sparsekit._io.tns_header import check_first_entry, format_comment, read_header
from sparsekit._io.tns_lines import Batch, LineReader
from sparsekit._io.tns_rows import RowReader
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.scipy_interop import as_tensor
from sparsekit._tensor.tensor import SparseTensor

_BATCH_ROWS = 2**13
_GZIP_LEVEL = 1  # higher levels take several times as long, and save little on digits


def _is_gzip(path: str) -> bool:
    return path.lower().endswith(".gz")


def _read(
    file: TextIO, shape: Shape | None, index_base: int | None, has_header: bool | None
) -> SparseTensor:
    reader = LineReader(file)
    header = read_header(reader, has_header)
    first = header.entries[0] if header.entries else None
    if shape is None:
        shape = header.shape
    elif header.shape is not None and len(header.shape) != len(shape):
        raise ValueError(f"shape is {shape}; expected the rank of the file's own, {header.shape}")
    if shape is not None:
        limits = shape
    elif first:
        limits = (MAX_LENGTH,) * (len(first.fields) - 1)
    else:
        raise ValueError("it has no entries and no shape; pass shape= to read it as all zeros")
    check_rank(len(limits))
    if index_base is None:
        index_base = 1 if header.index_base is None else header.index_base
    elif header.index_base not in (None, index_base):
        raise ValueError(f"index_base is {index_base}; expected {header.index_base}, as it says")

    rows = RowReader(limits, header.dtype, index_base, first.separator if first else None)
    ahead = [Batch(line.number, [line.text]) for line in header.entries]
    coords, values = rows.read(chain(ahead, reader.batches()))
    if header.nnz not in (None, len(values)):
        raise ValueError(
            f"it has {len(values)} entries; expected {header.nnz}, as its header says. "
            "It may have been cut short"
        )
    if header.dtype and header.nnz and not reader.is_line_ended:
        raise ValueError(
            f"line {reader.n_read} has no line end, so its value may have been cut short. "
            "If it is whole, end it with a newline"
        )
    if first and has_header is None and header.shape is None and not header.names:
        check_first_entry(first, coords, values, index_base)
    if shape is None:
        shape = tuple([int(column.max()) + 1 for column in coords])
    return SparseTensor._new(Pattern.of(coords, shape, len(values)), values)


def read_tns(
    path: FilePath,
    *,
    shape: Sequence[int] | None = None,
    index_base: int | None = None,
    header: bool | None = None,
) -> SparseTensor:
    """Read a tensor from FROSTT text: on each line an entry's coordinates, and then its value.

    Spaces, tabs, commas or semicolons part the fields. Blank lines are skipped, and so is whatever
    follows ``#``. A line of column names and the headers of ParTI, MLIR and the Tensor Toolbox are
    understood. The entries keep the file's order, and repeats stay.

    Parameters
    ----------
    path : str or path-like
        UTF-8 text, which is decompressed if the name ends in ``.gz``. It may be a pipe.
    shape : tuple of int, optional
        By default the shape that the file declares, or else the smallest that holds its entries.
    index_base : {0, 1}, optional
        The number with which the file's coordinates start: 1, unless its header says otherwise.
    header : bool, optional
        Whether the first line is a header, such as the shape and then the number of entries.
        Needed only where that line could be an entry too, which is otherwise a `ValueError`.

    Returns
    -------
    SparseTensor
        Of the dtype that `write_tns` recorded. Other files give float64, except that integers
        give int64 or uint64 if any reaches 2**53, where float64 starts to round them.

    Raises
    ------
    ValueError
        If the file is malformed or cut short, or an entry is out of range. The message names the
        line. A line may have 100,000 characters, and the entries must start within 100,000 lines.

    See Also
    --------
    write_tns, load

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "small.tns")
    ...     _ = path.write_text("1 3 0.5\\n2 1 4\\n")
    ...     sk.read_tns(path).to_dense()
    array([[0. , 0. , 0.5],
           [4. , 0. , 0. ]])
    """
    import gzip
    import zlib

    path = as_path(path)
    lengths = None if shape is None else as_shape(shape, "shape")
    base = None if index_base is None else as_integer(index_base, "index_base")
    if base not in (None, 0, 1):
        raise ValueError(f"index_base is {base}; expected 0 or 1")
    if header is not None and not isinstance(header, bool):
        raise TypeError(f"header is {header!r}; expected True, False or None")
    opener: Any = gzip.open if _is_gzip(path) else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return _read(file, lengths, base, header)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"cannot read {path!r}: it is not UTF-8 text. Save it as that, or if it is compressed "
            "with gzip, give it a name that ends in .gz"
        ) from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"cannot read {path!r}: it is not a whole gzip file ({error})") from error
    except ValueError as error:
        raise ValueError(f"cannot read {path!r}: {error}") from None


def _value_format(dtype: DType) -> str:
    kind = family(dtype, "st")
    if kind == COMPLEX or dtype == FLOAT64:
        return "%r"
    return "%.9g" if kind == REAL else "%d"  # nine digits tell any two float32 apart


def _text(st: SparseTensor, value_format: str) -> Iterator[str]:
    """Yield the file in pieces. One `%` for a whole batch is far faster than `np.savetxt`."""
    yield format_comment(st.shape, st.dtype, st.nnz)
    row_format, width = "%d " * st.ndim + value_format + "\n", st.ndim + 1
    coords = st.coords
    for start in range(0, st.nnz, _BATCH_ROWS):
        batch = slice(start, start + _BATCH_ROWS)
        with np.errstate(invalid="ignore"):  # widening a signalling NaN
            values = st.values[batch].astype(wide_dtype(st.dtype))
        fields = [None] * (len(values) * width)
        for at, column in enumerate([*[c[batch] + np.int64(1) for c in coords], values]):
            fields[at::width] = column.tolist()
        yield (row_format * len(values)) % tuple(fields)


def write_tns(path: FilePath, st: SparseTensor) -> None:
    """Write a tensor as FROSTT text, with coordinates that count from 1.

    A first comment line records the dtype, the shape and the number of entries, so `read_tns`
    returns exactly the same entries, in their order and with any repeats, and notices if the file
    is cut short. The file appears only once it is complete, so a failure leaves an older one whole.

    Parameters
    ----------
    path : str or path-like
        The text is compressed if the name ends in ``.gz``.
    st : SparseTensor, or SciPy sparse array or matrix
        Of numbers; for other values use `save`. Bools are written as 0 and 1, and complex numbers
        as ``(1+2j)``, which few other programs read.

    See Also
    --------
    read_tns, save

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "eye.tns")
    ...     sk.write_tns(path, sk.eye(2, 3))
    ...     print(path.read_text(), end="")
    # sparsekit dtype float64 shape 2 3 # entries 2
    1 1 1.0
    2 2 1.0
    """
    import gzip

    path = as_path(path)
    st = as_tensor(st, "st")
    check_rank(st.ndim)
    pieces = map(str.encode, _text(st, _value_format(st.dtype)))
    with replacing(path) as file:
        if _is_gzip(path):
            # Without a name or a time, equal tensors give equal bytes.
            with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as packed:
                packed.writelines(pieces)
        else:
            file.writelines(pieces)
