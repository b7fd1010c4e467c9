"""The public products. Each labels its operands' axes, and the same code does the rest."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sparsekit._core.arguments import as_array, as_axes, as_integer, as_sequence, check_shape
from sparsekit._core.docstrings import with_paragraphs
from sparsekit._core.dtypes import family, promote, sum_dtype
from sparsekit._core.typing import Array, DType
from sparsekit._engine.layout import ones
from sparsekit._tensor.contraction import contract
from sparsekit._tensor.factors import times_dense, times_factors
from sparsekit._tensor.lines import summable
from sparsekit._tensor.order import without_repeats
from sparsekit._tensor.scipy_interop import as_tensor, detached, is_sparse
from sparsekit._tensor.sparse_products import Matrix, multiply
from sparsekit._tensor.storage import Storage
from sparsekit._tensor.subscripts import Labels, Operand, read_lengths, read_subscripts, without

if TYPE_CHECKING:
    from sparsekit._tensor.tensor import SparseTensor

_SIDES = ("the first operand", "the second operand")
_MAX_OPERANDS = 64

documented = with_paragraphs(
    sparse="""
sparse : bool
    Return a tensor in any case, at a cost that follows the entries and not the shape.
""",
    returns="""
SparseTensor, ndarray or scalar
    A tensor if all operands are, or if the result's axes are just those of one tensor; otherwise
    an array. With no axes it is a scalar. Integers and bools give int64 or uint64.
""",
    vector="""
x : array_like
    A dense vector or matrix.
""",
)


def _read(value: Any, name: str) -> Any:
    return as_tensor(value, name) if is_sparse(value) else as_array(value, name)


@functools.lru_cache(256)
def _product_dtype(dtypes: tuple[DType, ...], names: tuple[str, ...]) -> DType:
    for dtype, name in zip(dtypes, names, strict=True):
        family(dtype, name)
    return sum_dtype(functools.reduce(promote, dtypes))


def _contract(
    operands: Sequence[Operand], output: Labels, sparse: bool, given: Iterable[Any], *names: str
) -> Any:
    dtype = _product_dtype(tuple([operand.data.dtype for operand in operands]), names)
    if not any(isinstance(operand.data, Storage) for operand in operands):
        raise TypeError(
            "all operands are dense; expected at least one SparseTensor, or SciPy sparse array or "
            "matrix. For dense arrays, use NumPy's function of the same name"
        )
    result = contract(operands, output, dtype, sparse)
    return detached(result, *given) if isinstance(result, Storage) else result


@documented
def einsum(subscripts: str, *operands: Any, sparse: bool = False) -> Any:
    """Multiply tensors and dense arrays, and sum over the axes that the result lacks.

    One tensor with any number of dense factors takes one pass over its entries, with no temporary
    of `nnz` rows. Several tensors are multiplied pair by pair, the cheapest pair first.

    Parameters
    ----------
    subscripts : str
        As in `numpy.einsum`, with or without ``->``, and with ``...`` and broadcasting.
    *operands : SparseTensor or array_like
        One at least must be sparse.
    {sparse}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> st = sk.SparseTensor([[0, 0, 1], [1, 1, 0]], [1, 10], (2, 2, 2))
    >>> factor = np.array([[1, 2], [3, 4]])
    >>> sk.einsum("ijk,jr,kr->ir", st, factor, factor)
    array([[ 3,  8],
           [30, 80]])
    >>> sk.einsum("ijk,ir,jr,kr->ijk", st, factor, factor, factor).values
    array([ 19, 410])
    """
    if len(operands) > _MAX_OPERANDS:
        raise ValueError(f"there are {len(operands)} operands; expected at most {_MAX_OPERANDS}")
    names = [f"operands[{number}]" for number in range(len(operands))]
    labelled, output = read_subscripts(subscripts, [*map(_read, operands, names)])
    return _contract(labelled, output, sparse, operands, *names)


def _paired_axes(axes: Any, left: Any, right: Any) -> tuple[Sequence[int], Sequence[int]]:
    sides = as_sequence(axes)
    if len(sides) == 2:
        return as_axes(sides[0], left.ndim, "axes[0]"), as_axes(sides[1], right.ndim, "axes[1]")
    n = as_integer(axes, "axes")
    if not 0 <= n <= min(left.ndim, right.ndim):
        raise ValueError(f"axes is {n}; expected a count from 0 to {min(left.ndim, right.ndim)}")
    return range(left.ndim - n, left.ndim), range(n)


@documented
def tensordot(a: Any, b: Any, axes: Any = 2, *, sparse: bool = False) -> Any:
    """Sum the products of `a` and `b` over pairs of axes, as `numpy.tensordot` does.

    Parameters
    ----------
    a, b : SparseTensor or array_like
        One at least must be sparse.
    axes : int, or a pair of ints or of sequences
        How many of the last axes of `a` meet the first of `b`; or the axes of each that meet.
    {sparse}

    Returns
    -------
    {returns}

    Examples
    --------
    >>> st = sk.SparseTensor([[0, 0, 1], [1, 1, 0]], [1, 10], (2, 2, 2))
    >>> sk.tensordot(st, [[1, 2], [3, 4]])
    array([ 2, 30])
    >>> sk.tensordot(st, [2, 3], (0, 0), sparse=True).values
    array([ 2, 30])
    """
    left, right = _read(a, "a"), _read(b, "b")
    ours, theirs = _paired_axes(axes, left, right)
    if [left.shape[axis] for axis in ours] != [right.shape[axis] for axis in theirs]:
        raise ValueError(
            f"axes is {axes!r}, for a and b of shapes {left.shape} and {right.shape}; "
            "expected pairs of axes whose lengths agree"
        )
    partners = dict(zip(theirs, ours, strict=True))
    first = tuple(range(left.ndim))
    second = tuple([partners.get(axis, left.ndim + axis) for axis in range(right.ndim)])
    output = without(first + second, tuple(ours))
    return _contract(
        [Operand(left, first), Operand(right, second)], output, sparse, (a, b), "a", "b"
    )


def _matrix_product(left: Any, right: Any, dtype: DType) -> Any:
    """Multiply a sparse matrix by a matrix or dense vector, or the reverse. It needs no plan."""
    if not isinstance(left, Storage):
        right = summable(right)
        rows, columns = right._pattern.axes
        return times_dense(columns, rows, right._values, left.T, dtype).T
    left = summable(left)
    if not isinstance(right, Storage):
        rows, columns = left._pattern.axes
        return times_dense(rows, columns, left._values, right, dtype)
    return left._new(*multiply(Matrix.of(left), Matrix.of(summable(right)), dtype))


def matmul(a: Any, b: Any) -> Any:
    """Return ``a @ b`` by the rules of `numpy.matmul`."""
    left, right = _read(a, _SIDES[0]), _read(b, _SIDES[1])
    ours, theirs = left.shape, right.shape
    if not ours or not theirs or ours[-1] != theirs[-2:][0]:
        raise ValueError(
            f"the operands of @ have shapes {ours} and {theirs}; expected at least one axis each, "
            "and inner lengths that agree"
        )
    ranks = {len(x.shape) for x in (left, right) if isinstance(x, Storage)}
    if ranks == {2} and len(ours) <= 2 and len(theirs) <= 2:
        return _matrix_product(left, right, _product_dtype((left.dtype, right.dtype), _SIDES))
    first: Labels = (*range(2 - len(ours), 0), "i", "j")[-len(ours) :]
    second: Labels = (*range(2 - len(theirs), 0), "j", "k")[: len(theirs)]
    batch = range(2 - max(len(ours), len(theirs)), 0)
    output = (*batch, *[label for label in "ik" if label in first + second])
    return _contract([Operand(left, first), Operand(right, second)], output, False, (a, b), *_SIDES)


def rmatmul(self: Storage, other: Any) -> Any:
    return matmul(other, self)


def sampled_matmul(pattern: Any, a: ArrayLike, b: ArrayLike) -> SparseTensor:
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
    tensor, left, right = as_tensor(pattern, "pattern"), as_array(a, "a"), as_array(b, "b")
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[0]:
        raise ValueError(
            f"a and b have shapes {left.shape} and {right.shape}; "
            "expected matrices whose inner lengths agree"
        )
    dtype = _product_dtype((left.dtype, right.dtype), ("a", "b"))
    check_shape(tensor, (left.shape[0], right.shape[1]), "pattern", "the shape of a @ b")
    cells = without_repeats(tensor._new(tensor._pattern, ones((tensor.nnz,), np.dtype(bool))))
    units = Operand(cells._new(cells._pattern, ones((cells.nnz,), dtype)), ("i", "k"))
    factors = [Operand(left, ("i", "j")), Operand(right, ("j", "k"))]
    product: SparseTensor = times_factors(
        units, factors, units.labels, read_lengths(factors), dtype, True
    )
    return detached(product, pattern)


def _apply(matrix: Storage, x: ArrayLike, is_adjoint: bool) -> Array:
    dense, shape = as_array(x, "x"), matrix.shape
    if len(shape) != 2 or dense.ndim > 2 or dense.shape[:1] != (shape[not is_adjoint],):
        raise ValueError(
            f"x has shape {dense.shape}, for a tensor of shape {shape}; expected a matrix, and a "
            f"vector or matrix with a row for each of its {'rows' if is_adjoint else 'columns'}"
        )
    dtype = _product_dtype((matrix.dtype, dense.dtype), ("values", "x"))
    product: Array
    if not is_adjoint:
        product = _matrix_product(matrix, dense, dtype)
    elif matrix.dtype.kind != "c":
        product = _matrix_product(dense.T, matrix, dtype).T
    else:  # conjugating the vectors spares a copy of the values
        product = _matrix_product(dense.T.conj(), matrix, dtype).T
        np.conjugate(product, out=product)
    return product


@documented
def matvec(self: Storage, x: ArrayLike) -> Array:
    """Return ``self @ x``, under the name by which SciPy's solvers call it.

    Parameters
    ----------
    {vector}

    Examples
    --------
    >>> from scipy.sparse.linalg import cg
    >>> solution, _ = cg(sk.SparseTensor.from_dense([[2.0, 0.0], [0.0, 4.0]]), np.ones(2))
    >>> solution.round(6)
    array([0.5 , 0.25])
    """
    return _apply(self, x, False)


@documented
def rmatvec(self: Storage, x: ArrayLike) -> Array:
    """Return the conjugate transpose times `x`, as SciPy's solvers expect.

    Parameters
    ----------
    {vector}

    Examples
    --------
    >>> sk.SparseTensor.from_dense([[1 - 1j, 1 + 2j]]).rmatvec([3])
    array([3.+3.j, 3.-6.j])
    """
    return _apply(self, x, True)


class Products(Storage):
    """The methods of a tensor that multiply it as a matrix."""

    __slots__ = ()

    __matmul__ = matmul
    __rmatmul__ = rmatmul
    matvec = matmat = matvec
    rmatvec = rmatmat = rmatvec
