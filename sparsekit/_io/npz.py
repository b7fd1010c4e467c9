"""The binary format: an uncompressed .npz archive, whose members docs/guide/files.rst lists."""

import math
import os
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from sparsekit._core.arguments import as_indices, as_shape, check_shape
from sparsekit._core.dtypes import native
from sparsekit._core.typing import Array
from sparsekit._io.encodings import decode, encode
from sparsekit._io.files import FilePath, as_path, check_rank, replacing
from sparsekit._tensor.conversion import checked_axis
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.storage import check_tensor
from sparsekit._tensor.tensor import SparseTensor

if TYPE_CHECKING:
    from zipfile import ZipFile

_VERSION = 1


def save(path: FilePath, st: SparseTensor) -> None:
    """Write a tensor to a binary file, keeping its dtype, its entries' order and any repeats.

    The file appears only once it is complete, so a failure leaves an older one whole.

    Parameters
    ----------
    path : str or path-like
        Used exactly as given: no suffix is added.
    st : SparseTensor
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
    check_tensor(st, "st")
    check_rank(st.ndim)
    encoding, values = encode(st.values)
    members: dict[str, Any] = {
        "sparsekit_version": np.int64(_VERSION),
        "shape": np.array(st.shape, np.int64),
        **{f"coords_{axis}": column for axis, column in enumerate(st.coords)},
        "values": values,
        "encoding": encoding,
    }
    with replacing(path) as file:
        np.savez(file, **members)


def _read_member(archive: "ZipFile", file_size: int, name: str, ndim: int) -> Array:
    """Read an array, once it is clear that the file is large enough to hold it."""
    if f"{name}.npy" not in archive.namelist():
        raise ValueError(f"it has no member {name!r}; expected a file from sparsekit.save()")
    info = archive.getinfo(f"{name}.npy")
    if info.compress_type:
        raise ValueError(f"its member {name!r} is compressed; expected it as save() wrote it")
    npy = np.lib.format
    with archive.open(info) as member:
        is_short = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
        shape, _, dtype = read_header(member, max_header_size=file_size)
        if len(shape) != ndim or dtype.hasobject or not dtype.itemsize:
            raise ValueError(
                f"its member {name!r} has shape {shape} and dtype {dtype}; "
                f"expected a {ndim}-D array that needs no pickle"
            )
        # Only reading a member to its very end verifies its checksum.
        claimed = member.tell() + math.prod(shape) * dtype.itemsize
        if claimed != info.file_size or claimed > file_size:
            raise ValueError(
                f"its member {name!r} claims {claimed:,} bytes, which it does not hold"
            )
        member.seek(0)
        array = npy.read_array(member, max_header_size=file_size)
    return array.astype(native(array.dtype), copy=False)


def _read_tensor(file: BinaryIO) -> SparseTensor:
    import zipfile

    with zipfile.ZipFile(file) as archive:

        def read(name: str, ndim: int) -> Array:
            return _read_member(archive, os.fstat(file.fileno()).st_size, name, ndim)

        version = read("sparsekit_version", 0).item()
        if version != _VERSION:
            raise ValueError(
                f"its format has version {version!r}; expected {_VERSION}. "
                "A newer sparsekit may read it"
            )
        lengths = read("shape", 1)
        check_rank(len(lengths))
        shape = as_shape(lengths, "shape")
        if f"coords_{len(shape)}.npy" in archive.namelist():
            raise ValueError(f"its member 'coords_{len(shape)}' is beyond the shape {shape}")
        values = decode(str(read("encoding", 0)), read("values", 1))
        check_shape(values, (values.size,), "values", "one for each entry")
        axes = []
        for axis, length in enumerate(shape):
            name = f"coords_{axis}"
            column = as_indices(read(name, 1), name)
            check_shape(column, values.shape, name, "like values")
            axes.append(checked_axis(column, length, name))
    return SparseTensor._new(Pattern(axes, len(values)), values)


def load(path: FilePath) -> SparseTensor:
    """Read a tensor that `save` wrote. Nothing is unpickled, and every coordinate is checked.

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
            raise ValueError(f"cannot load {path!r}: {error}") from error
        except Exception as error:  # zipfile and NumPy raise many kinds for damaged bytes
            raise ValueError(
                f"cannot load {path!r}: it is truncated, damaged or not from sparsekit.save() "
                f"({error!s:.200})"
            ) from error
