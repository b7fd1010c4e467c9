"""Convert to and from scipy.sparse, which is imported on first use."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsekit._core.arguments import check_choice
from sparsekit._core.dtypes import INT32, INT64, index_dtype, is_bfloat16
from sparsekit._core.errors import raise_bad_index
from sparsekit._core.typing import Array, DType
from sparsekit._engine import indexes, moving
from sparsekit._engine.groups import Groups
from sparsekit._kernels.access.index import Index
from sparsekit._tensor.conversion import checked_axis
from sparsekit._tensor.order import coalesce
from sparsekit._tensor.pattern import Pattern, make_axis
from sparsekit._tensor.storage import Storage, Tensor, frozen
from sparsekit._tensor.values import read_values

if TYPE_CHECKING:
    from sparsekit._tensor.tensor import SparseTensor

_MAX_RANKS = {"coo": 64, "csr": 2, "dok": 2, "csc": 2, "bsr": 2, "dia": 2, "lil": 2}
_ONE_AXIS_FORMATS = ("coo", "csr", "dok")


def is_scipy(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it was never imported, it made nothing
    return sparse is not None and bool(sparse.issparse(value))


def is_sparse(value: Any) -> bool:
    """Tell whether `as_tensor` takes this."""
    return isinstance(value, Storage) or (type(value) is not np.ndarray and is_scipy(value))


def as_tensor(value: Any, name: str) -> SparseTensor:
    """Return a tensor as it is, and a SciPy sparse array or matrix as one on the same memory."""
    if isinstance(value, Storage):
        return value  # type: ignore[return-value]
    if not is_scipy(value):
        raise TypeError(
            f"{name} is a {type(value).__name__}; expected a SparseTensor, or a SciPy sparse "
            f"array or matrix. {_conversion_advice(value)}"
        )
    from sparsekit._tensor.tensor import SparseTensor

    return _convert(SparseTensor, value, name, False)


def detached(result: Tensor, *operands: Any) -> Tensor:
    """Return `result`, with a copy of whatever it shares with those operands that are SciPy's."""
    theirs = [
        array
        for operand in operands
        if not isinstance(operand, Storage) and is_scipy(operand)
        if operand.format in ("coo", "csr", "csc")
        for array in (operand.data, *(getattr(operand, "coords", None) or [operand.indices]))
    ]
    if not theirs:
        return result

    def own(array: Array) -> Array:
        return moving.copy(array) if any(np.may_share_memory(array, a) for a in theirs) else array

    old = result._pattern
    axes = [make_axis(own(a.index.columns), a.size) if a.has_index else a for a in old.axes]
    return result._new(Pattern(axes, old.nnz, old.sorted_by, old.is_distinct), own(result._values))


def _conversion_advice(value: Any) -> str:
    if type(value).__module__.partition(".")[0] == "sparse":
        return "For a pydata/sparse COO array x, use SparseTensor(tuple(x.coords), x.data, x.shape)"
    return "For a dense array, use SparseTensor.from_dense()"


def _read_axis(column: Array, length: int, name: str, copy: bool) -> Groups:
    """Return an axis whose coordinates, if they are shared, have yet to be checked."""
    flags = column.flags
    if copy or column.dtype not in (INT32, INT64) or not (flags.c_contiguous and flags.aligned):
        return checked_axis(column, length, name)
    return Groups(Index(column.view(), (length,), False, (name, column, length, False)), True)


def _check_shared(pattern: Pattern) -> None:
    """Check the coordinates, and find out their order in the same pass."""
    if not pattern.learn_order():
        raise_bad_index(*[axis.index for axis in pattern.axes if axis.has_index])


def _compressed_pattern(matrix: Any, name: str, copy: bool) -> Pattern:
    is_by_column = matrix.format == "csc"
    n_lines, length = matrix.shape[::-1] if is_by_column else matrix.shape
    lines = Groups.from_offsets(indexes.checked_offsets(matrix.indptr, f"{name}.indptr"))
    if lines.size != n_lines or lines.length > len(matrix.indices):
        raise ValueError(f"{name}.indptr does not agree with the matrix's shape and indices")
    minor = _read_axis(matrix.indices[: lines.length], length, f"{name}.indices", copy)
    pattern = Pattern([lines, minor], lines.length, [0])
    if not copy or is_by_column:
        _check_shared(pattern)
    return pattern.project([1, 0]) if is_by_column else pattern


def _coordinate_pattern(matrix: Any, name: str, copy: bool) -> Pattern:
    nnz = len(matrix.data)
    if [column.shape for column in matrix.coords] != [(nnz,)] * matrix.ndim:
        raise ValueError(f"{name}.coords does not agree with the matrix's shape and data")
    columns = enumerate(zip(matrix.coords, matrix.shape, strict=True))
    pattern = Pattern([_read_axis(c, n, f"{name}.coords[{a}]", copy) for a, (c, n) in columns], nnz)
    if not copy:
        _check_shared(pattern)
    return pattern


def _convert(cls: type[Tensor], matrix: Any, name: str, copy: bool) -> Tensor:
    if matrix.format in ("csr", "csc") and matrix.ndim == 2:
        pattern = _compressed_pattern(matrix, name, copy)
    else:
        copy = copy or matrix.format not in ("coo", "csr")
        matrix = matrix.tocoo(copy=False)
        pattern = _coordinate_pattern(matrix, name, copy)
    values = read_values(matrix.data[: pattern.nnz], pattern.nnz, f"{name}.data", copy)
    return cls._new(pattern, values)


def from_scipy(cls: type[Tensor], matrix: Any, *, copy: bool = True) -> Tensor:
    """Return the tensor of a SciPy sparse array or matrix, of any format and rank.

    The entries come in the order of ``matrix.tocoo()``, and the source is left untouched. CSR and
    CSC stay compressed.

    Parameters
    ----------
    matrix : scipy.sparse array or matrix
        The source.
    copy : bool
        False shares the values and indices of CSR, CSC and COO. Changing those afterwards gives
        unspecified results, but never a bad memory access.

    Examples
    --------
    >>> import scipy.sparse
    >>> matrix = scipy.sparse.eye_array(2, format="csr")
    >>> st = sk.SparseTensor.from_scipy(matrix, copy=False)
    >>> st.indices
    array([[0, 0],
           [1, 1]])
    >>> np.shares_memory(st.values, matrix.data)
    True
    """
    if not is_scipy(matrix):
        raise TypeError(
            f"matrix is a {type(matrix).__name__}; expected a SciPy sparse array or matrix. "
            + _conversion_advice(matrix)
        )
    return _convert(cls, matrix, "matrix", copy)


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


def _exported(array: Array, dtype: DType, copy: bool) -> Array:
    if array.dtype != dtype:
        return array.astype(dtype)
    return moving.copy(array) if copy or not array.flags.c_contiguous else frozen(array)


def _exported_index_dtype(columns: Any, largest: int, copy: bool) -> DType:
    is_shared_wide = not copy and all(column.dtype == INT64 for column in columns)
    return INT64 if is_shared_wide else index_dtype(largest)


def to_scipy(self: Storage, format: str = "coo", *, copy: bool = True) -> Any:
    """Return a SciPy sparse array.

    Its canonical flags are truthful, and copied indices are int32 where they fit. A dtype that
    SciPy lacks is a `TypeError`, and a rank that the format lacks a `ValueError`.

    Parameters
    ----------
    format : {"coo", "csr", "csc", "bsr", "dia", "dok", "lil"}
        "coo" keeps the entries as they are. The others merge repeats.
    copy : bool
        False shares the values and indices, read-only, wherever the layouts agree.

    Examples
    --------
    >>> sk.SparseTensor([[1, 0], [1, 0]], [4, 5], (2, 2)).to_scipy("csr").toarray()
    array([[0, 0],
           [9, 0]])
    """
    import scipy.sparse

    _check_exportable(self, format)
    copy = copy or format not in ("coo", "csr", "csc")
    # The arrays are assigned to an empty one, since the constructors would check them again.
    out: Any
    if format == "coo" or self.ndim == 1:
        tensor = self if format == "coo" else coalesce(self)
        coords = tensor._pattern.coords
        dtype = _exported_index_dtype(coords, max(self.shape), copy)
        out = scipy.sparse.coo_array(self.shape, dtype=self.dtype)
        out.coords = tuple([_exported(column, dtype, copy) for column in coords])
        out.has_canonical_format = tensor.is_canonical
    else:
        by_column = format == "csc"
        tensor = coalesce(
            self._new(self._pattern.project([1, 0]), self._values) if by_column else self
        )
        make: Any = scipy.sparse.csc_array if by_column else scipy.sparse.csr_array
        out = make(self.shape, dtype=self.dtype)
        minor = tensor._pattern.column(1)
        dtype = _exported_index_dtype([minor], max(*self.shape, tensor.nnz), copy)
        out.indptr = tensor._pattern.axes[0].layout()[0].astype(dtype)  # offsets stay private
        out.indices = _exported(minor, dtype, copy)
        out.has_canonical_format = True
    out.data = _exported(tensor._values, tensor.dtype, copy)
    return out.asformat(format)
