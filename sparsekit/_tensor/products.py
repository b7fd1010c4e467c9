"""Matrix products."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_array, check_shape
from sparsekit._core.dtypes import family, promote, sum_dtype, wide_dtype
from sparsekit._core.typing import Array, DType
from sparsekit._engine import entrywise, layout, moving, statistics
from sparsekit._engine.reducing import reduce
from sparsekit._tensor.order import coalesce, without_repeats
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.reductions import summable
from sparsekit._tensor.scipy_interop import from_scipy, to_scipy
from sparsekit._tensor.shaping import reshape, transpose
from sparsekit._tensor.storage import Storage, Tensor, check_tensor


def _product_dtype(left: Any, right: Any) -> DType:
    """Check the operands of `left @ right`, and return the dtype of the result."""
    if not (1 <= left.ndim <= 2 and 1 <= right.ndim <= 2 and left.shape[-1] == right.shape[0]):
        raise ValueError(
            f"the operands of @ have shapes {left.shape} and {right.shape}; expected vectors or "
            "matrices whose inner lengths agree"
        )
    family(left.dtype, "the first operand")
    family(right.dtype, "the second operand")
    return sum_dtype(promote(left.dtype, right.dtype))


def _with_dense_rows(table: Array, n_reads: int) -> Array:
    """Lay each row out in one piece, if rows are read often enough to pay for that."""
    is_scattered = not moving.has_plain_items(table)
    return np.ascontiguousarray(table) if is_scattered and n_reads >= len(table) else table


def _times_dense(tensor: Storage, dense: Array, dtype: DType) -> Any:
    tensor = summable(tensor)
    matrix = tensor if tensor.ndim == 2 else reshape(tensor, (1, *tensor.shape))
    rows, columns = matrix._pattern.axes
    table, index = layout.gatherable(_with_dense_rows(dense, tensor.nnz), columns.index)
    out = reduce("sum", table, rows, dtype, index, tensor._values)
    return out if tensor.ndim == 2 else out[0]


def _times_sparse(left: Tensor, right: Tensor, dtype: DType) -> Any:
    """Multiply through SciPy, in 64 bits and over only the indices that are in use."""
    shape = left.shape[:-1] + right.shape[1:]
    left = reshape(summable(left), (1, *left.shape)[-2:])
    right = reshape(summable(right), (*right.shape, 1)[:2])
    inner = np.concatenate([left._pattern.coords[1], right._pattern.coords[0]])
    used_inner, by_inner = Pattern.of([inner], right.shape[:1], len(inner)).by_used_cell()
    used_rows, by_row = left._pattern.project([0]).by_used_cell()
    used_columns, by_column = right._pattern.project([1]).by_used_cell()
    links = by_inner.index.columns

    def squeezed(tensor: Tensor, coords: list[Array], *lengths: int) -> Any:
        values = tensor._values.astype(wide_dtype(dtype), copy=False)
        return to_scipy(tensor._new(Pattern.of(coords, lengths, tensor.nnz), values), "csr")

    a = squeezed(left, [by_row.index.columns, links[: left.nnz]], used_rows.nnz, used_inner.nnz)
    b = squeezed(right, [links[left.nnz :], by_column.index.columns], a.shape[1], used_columns.nnz)
    product = coalesce(from_scipy(type(left), a @ b))
    used = (used_rows.coords[0], used_columns.coords[0])
    coords = map(moving.take_rows, used, product._pattern.coords)
    pattern = Pattern.canonical(coords, (left.shape[0], right.shape[1]), product.nnz)
    values = statistics.rounded(product._values, dtype)
    return reshape(left._new(pattern, values), shape) if shape else values.sum(dtype=dtype)


def matmul(self: Tensor, other: Any) -> Any:
    if isinstance(other, Storage):
        return _times_sparse(self, other, _product_dtype(self, other))
    dense = as_array(other, "the second operand")
    return _times_dense(self, dense, _product_dtype(self, dense))


def rmatmul(self: Storage, other: Any) -> Any:
    dense = as_array(other, "the first operand")
    return _times_dense(transpose(self), dense.T, _product_dtype(dense, self)).T


def sampled_matmul(pattern: Tensor, a: ArrayLike, b: ArrayLike) -> Tensor:
    """Compute ``a @ b`` only at the coordinates of `pattern`.

    Parameters
    ----------
    pattern : SparseTensor, shape (m, n)
        Its values are not used. The entries keep their order, unless repeats must be merged.
    a : array_like, shape (m, k)
        The first factor.
    b : array_like, shape (k, n)
        The second factor.

    Returns
    -------
    SparseTensor

    Examples
    --------
    >>> sk.sampled_matmul(sk.eye(2), [[1, 2], [3, 4]], [[1, 0], [1, 1]]).values
    array([3, 4])
    """
    check_tensor(pattern, "pattern")
    left, right = as_array(a, "a"), as_array(b, "b")
    if left.ndim != 2 or right.ndim != 2:
        raise ValueError(f"a and b have shapes {left.shape} and {right.shape}; expected matrices")
    family(left.dtype, "a")
    family(right.dtype, "b")
    dtype = _product_dtype(left, right)
    check_shape(pattern, (left.shape[0], right.shape[1]), "pattern", "the shape of a @ b")
    cells = without_repeats(pattern._new(pattern._pattern, np.zeros(pattern.nnz, bool)))._pattern
    rows, columns = cells.axes
    left, right = _with_dense_rows(left, cells.nnz), _with_dense_rows(right.T, cells.nnz)
    dots = entrywise.dot_rows(left, rows.index, right, columns.index, dtype)
    return pattern._new(cells, statistics.rounded(dots.reshape(-1), dtype))


class Products(Storage):
    """The methods of a tensor that multiply it as a matrix."""

    __slots__ = ()

    __matmul__ = matmul
    __rmatmul__ = rmatmul
