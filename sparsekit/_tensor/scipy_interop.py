"""Convert to and from scipy.sparse, which is imported on first use."""

from typing import Any

import numpy as np

from sparsekit._core.arguments import check_choice
from sparsekit._core.dtypes import index_dtype, is_bfloat16
from sparsekit._core.typing import Array
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._tensor.conversion import checked_axis
from sparsekit._tensor.order import coalesce
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.storage import Storage, Tensor
from sparsekit._tensor.values import read_values

_MAX_RANKS = {"coo": 64, "csr": 2, "dok": 2, "csc": 2, "bsr": 2, "dia": 2, "lil": 2}
_ONE_AXIS_FORMATS = ("coo", "csr", "dok")


def _compressed_pattern(matrix: Any) -> Pattern:
    major = int(matrix.format == "csc")
    offsets = indexes.checked_offsets(matrix.indptr, "matrix.indptr")
    nnz = int(offsets[-1])
    if len(offsets) != matrix.shape[major] + 1 or nnz > len(matrix.indices):
        raise ValueError("matrix.indptr does not agree with the matrix's shape and indices")
    lines = Groups.from_offsets(offsets)
    lines.index.columns.flags.writeable = False
    minor = checked_axis(matrix.indices[:nnz], matrix.shape[1 - major], "matrix.indices")
    return Pattern([minor, lines] if major else [lines, minor], nnz, [major])


def from_scipy(cls: type[Tensor], matrix: Any) -> Tensor:
    """Return a copy of a SciPy sparse array or matrix, of any format and rank.

    The entries come in the order of ``matrix.tocoo()``, and the source is left untouched.

    Parameters
    ----------
    matrix : scipy.sparse array or matrix
        The source.

    Examples
    --------
    >>> import scipy.sparse
    >>> sk.SparseTensor.from_scipy(scipy.sparse.eye_array(2, format="csr")).indices
    array([[0, 0],
           [1, 1]])
    """
    import scipy.sparse

    if not scipy.sparse.issparse(matrix):
        raise TypeError(
            f"matrix is a {type(matrix).__name__}; expected a SciPy sparse array or matrix. "
            "For a dense array, use SparseTensor.from_dense()"
        )
    source: Any = matrix
    if source.format in ("csr", "csc") and source.ndim == 2:
        pattern = _compressed_pattern(source)
    else:
        source = source.tocoo()
        columns = enumerate(zip(source.coords, source.shape, strict=True))
        axes = [checked_axis(c, n, f"matrix.coords[{axis}]") for axis, (c, n) in columns]
        pattern = Pattern(axes, source.nnz)
    return cls._new(pattern, read_values(source.data[: pattern.nnz], pattern.nnz, "matrix.data"))


def _check_exportable(tensor: Storage, format: str) -> None:
    check_choice(format, _MAX_RANKS, "format")
    dtype = tensor.dtype
    if dtype.kind not in "biufc" or dtype == np.float16 or is_bfloat16(dtype):
        raise TypeError(f"SciPy has no sparse arrays of dtype {dtype}; use astype() first")
    lowest = 1 if format in _ONE_AXIS_FORMATS else 2
    if not lowest <= tensor.ndim <= _MAX_RANKS[format]:
        raise ValueError(
            f"SciPy has no {format} arrays of rank {tensor.ndim}; "
            "use reshape(), or format='coo' for any rank from 1"
        )


def _own(array: Array, dtype: Any) -> Array:
    return moving.copy(array) if array.dtype == dtype else array.astype(dtype)


def to_scipy(self: Storage, format: str = "coo") -> Any:
    """Return a SciPy sparse array that shares nothing with this tensor.

    Its canonical flags are truthful, and its indices are int32 where they fit. A dtype that SciPy
    lacks is a `TypeError`, and a rank that the format lacks a `ValueError`.

    Parameters
    ----------
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}
        "coo" keeps the entries as they are. The others merge repeats.

    Examples
    --------
    >>> sk.SparseTensor([[1, 0], [1, 0]], [4, 5], (2, 2)).to_scipy("csr").toarray()
    array([[0, 0],
           [9, 0]])
    """
    import scipy.sparse

    _check_exportable(self, format)
    # The arrays are assigned to an empty one, since the constructors would check them again.
    out: Any
    if format == "coo" or self.ndim == 1:
        tensor = self if format == "coo" else coalesce(self)
        out = scipy.sparse.coo_array(self.shape, dtype=self.dtype)
        out.coords = tuple([_own(c, index_dtype(max(self.shape))) for c in tensor._pattern.coords])
        out.has_canonical_format = tensor.is_canonical
    else:
        by_column = format == "csc"
        tensor = coalesce(
            self._new(self._pattern.project([1, 0]), self._values) if by_column else self
        )
        make: Any = scipy.sparse.csc_array if by_column else scipy.sparse.csr_array
        out = make(self.shape, dtype=self.dtype)
        dtype = index_dtype(max(*self.shape, tensor.nnz))
        out.indptr = tensor._pattern.axes[0].layout()[0].astype(dtype)
        out.indices = _own(tensor._pattern.coords[1], dtype)
        out.has_canonical_format = True
    out.data = moving.copy(tensor._values)
    return out.asformat(format)
