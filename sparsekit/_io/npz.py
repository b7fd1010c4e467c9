"""The binary format: an uncompressed .npz archive, whose members docs/guide/files.rst lists."""

import io
import math
import os
from typing import Any, BinaryIO

import numpy as np

from sparsekit._core.arguments import as_indices, as_shape, check_shape
from sparsekit._io.archive import MAX_ARRAY_HEADER, Archive
from sparsekit._io.encodings import decode, encode
from sparsekit._io.files import FilePath, as_path, check_rank, replacing
from sparsekit._tensor.conversion import checked_axis
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.scipy_interop import as_tensor
from sparsekit._tensor.tensor import SparseTensor

_VERSION = 1
_HEADER_FRAME = 200  # bytes at most, around the dtype in an array's header
_SCIPY_INDICES = ("shape", "indices", "indptr", "offsets", "row", "col", "coords")
_SCIPY_LABELS = ("format", "shape", "_is_array")
_LONGEST_LABEL = 1000  # bytes


def save(path: FilePath, st: SparseTensor) -> None:
    """Write a tensor to a binary file, keeping its dtype, its entries' order and any repeats.

    The file appears only once it is complete, so a failure leaves an older one whole.

    Parameters
    ----------
    path : str or path-like
        Used exactly as given: no suffix is added.
    st : SparseTensor, or SciPy sparse array or matrix
        Of any dtype but object, which is a `TypeError` because nothing is pickled.

    See Also
    --------
    load, write_tns

    Notes
    -----
    The file is an uncompressed ``.npz`` archive that `numpy.load` can open. The manual's page on
    file formats lists its members.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sk.save(f"{folder}/eye.npz", sk.eye(2, dtype=np.int8))
    ...     sk.load(f"{folder}/eye.npz")
    SparseTensor(shape=(2, 2), dtype=int8, nnz=2, entries={(0, 0): 1, (1, 1): 1})
    """
    path = as_path(path)
    st = as_tensor(st, "st")
    check_rank(st.ndim)
    encoding, values = encode(st.values)
    if len(repr(values.dtype.descr).encode()) > MAX_ARRAY_HEADER - _HEADER_FRAME:
        raise ValueError(
            f"st has a dtype whose description is over the limit of {MAX_ARRAY_HEADER:,} bytes"
        )
    members: dict[str, Any] = {
        "sparsekit_version": np.int64(_VERSION),
        "shape": np.array(st.shape, np.int64),
        **{f"coords_{axis}": column for axis, column in enumerate(st.coords)},
        "values": values,
        "encoding": encoding,
    }
    with replacing(path) as file:
        np.savez(file, **members)


def _read_own(archive: Archive) -> SparseTensor:
    version = archive.read("sparsekit_version", 0).item()
    if version != _VERSION:
        raise ValueError(
            f"its format has version {version!r}; expected {_VERSION}. "
            "A newer sparsekit may read it"
        )
    lengths = archive.read("shape", 1)
    check_rank(len(lengths))
    shape = as_shape(lengths, "shape")
    if f"coords_{len(shape)}" in archive.names:
        raise ValueError(f"its member 'coords_{len(shape)}' is beyond the shape {shape}")
    values = decode(str(archive.read("encoding", 0)), archive.read("values", 1))
    check_shape(values, (values.size,), "values", "one for each entry")
    axes = []
    for axis, length in enumerate(shape):
        name = f"coords_{axis}"
        column = as_indices(archive.read(name, 1), name)
        check_shape(column, values.shape, name, "like values")
        axes.append(checked_axis(column, length, name))
    return SparseTensor._new(Pattern(axes, len(values)), values)


def _from_diagonals(matrix: Any) -> SparseTensor:
    """SciPy's own conversion takes memory for each row, of which a file may claim any number."""
    diagonals, columns = np.nonzero(matrix.data[:, : matrix.shape[1]])
    rows = columns - matrix.offsets[diagonals]
    inside = (rows >= 0) & (rows < matrix.shape[0])
    values = matrix.data[diagonals, columns]
    return SparseTensor((rows[inside], columns[inside]), values[inside], matrix.shape)


def _read_scipy(archive: Archive, file: BinaryIO) -> SparseTensor:
    """Let SciPy read its own file, with the checks that it leaves out."""
    import scipy.sparse

    for name in sorted({"data", *_SCIPY_INDICES, *_SCIPY_LABELS}.intersection(archive.names)):
        shape, dtype = archive.describe(name, may_be_compressed=True)
        if name in _SCIPY_INDICES and dtype.kind not in "iu":
            raise ValueError(f"its member {name!r} has dtype {dtype}; expected integers")
        if name in _SCIPY_LABELS and math.prod(shape) * dtype.itemsize > _LONGEST_LABEL:
            raise ValueError(f"its member {name!r} is over the limit of {_LONGEST_LABEL:,} bytes")
    file.seek(0)
    matrix: Any = scipy.sparse.load_npz(file)
    if matrix.format == "dia":
        return _from_diagonals(matrix)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return SparseTensor.from_scipy(matrix, copy=False)


def _read_tensor(file: BinaryIO) -> SparseTensor:
    import zipfile

    if not file.seekable():  # an archive's table of contents is at its end
        file = io.BytesIO(file.read())
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as zipped:
        archive = Archive(zipped, size)
        if "sparsekit_version" in archive.names:
            return _read_own(archive)
        if "fill_value" in archive.names:  # SciPy would read it, but as if that were 0
            raise ValueError(
                "it is from pydata/sparse. If its fill_value is 0, use "
                'a = sparse.load_npz(path).asformat("coo"), and then '
                "SparseTensor(a.coords.T, a.data, a.shape)"
            )
        if {"format", "shape", "data"}.issubset(archive.names):
            return _read_scipy(archive, file)
    raise ValueError(
        f"its arrays are {archive.names!s:.100}; expected a file from sparsekit.save() or "
        "scipy.sparse.save_npz(). For other arrays, use np.load()"
    )


def load(path: FilePath) -> SparseTensor:
    """Read a tensor that `save` or `scipy.sparse.save_npz` wrote.

    Nothing is unpickled, and every coordinate is checked.

    Parameters
    ----------
    path : str or path-like
        The file. If it holds bfloat16 values, import ``ml_dtypes`` first.

    Returns
    -------
    SparseTensor

    Raises
    ------
    ValueError
        If the file is truncated, damaged, foreign, of a newer version or out of bounds.

    See Also
    --------
    save, read_tns

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sk.save(f"{folder}/words.npz", sk.SparseTensor([[2], [0]], ["b", "a"], (3,)))
    ...     sk.load(f"{folder}/words.npz").to_dense()
    array(['a', '', 'b'], dtype='<U1')
    """
    path = as_path(path)
    with open(path, "rb") as file:
        try:
            return _read_tensor(file)
        except MemoryError:
            raise
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(f"cannot load {path!r}: {error!s:.400}") from error
        except Exception as error:  # zipfile and NumPy raise many kinds for damaged bytes
            raise ValueError(
                f"cannot load {path!r}: it is truncated, damaged or not from sparsekit.save() "
                f"({error!s:.200})"
            ) from error
