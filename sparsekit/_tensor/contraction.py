"""Choose the steps of a product of labelled operands.

Tensors are multiplied pair by pair until one is left, which then takes the dense factors in one
pass. A dense factor goes earlier or later only where that saves work and needs no large temporary.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit._core.dtypes import rounded, wide_dtype
from sparsekit._core.typing import DType
from sparsekit._tensor.factors import times_factors, value_dtype
from sparsekit._tensor.lines import summable
from sparsekit._tensor.masking import retain
from sparsekit._tensor.order import coalesce
from sparsekit._tensor.sparse_products import Matrix, multiply
from sparsekit._tensor.storage import Storage
from sparsekit._tensor.subscripts import (
    Labels,
    Lengths,
    Operand,
    among,
    count_cells,
    labels_of,
    read_lengths,
    without,
)

_MIN_GAIN = 4  # in steps, for which a dense temporary is worth its memory


def _dense_product(operands: Sequence[Operand], output: Labels, dtype: DType | None) -> Operand:
    """Let NumPy multiply dense arrays in a wide dtype, or without one take a view of a diagonal."""
    number = labels_of(operands).index
    arguments: list[Any] = []
    for data, labels in operands:
        wide = data if dtype is None else data.astype(wide_dtype(dtype), copy=False)
        arguments += [wide, [*map(number, labels)]]
    with np.errstate(all="ignore"):
        product = np.einsum(*arguments, [*map(number, output)], optimize=len(operands) > 1)
    return Operand(np.asarray(product), output)


def _with_distinct_labels(operand: Operand, lengths: Lengths) -> Operand:
    """Take the diagonal along repeated labels, and remove the axes that would be broadcast."""
    data, labels = operand
    own = dict(zip(labels, data.shape, strict=True))
    wanted = tuple([label for label, n in own.items() if n == lengths[label]])
    if not isinstance(data, Storage):
        if wanted == labels:
            return operand
        diagonal = _dense_product([operand], tuple(own), None).data
        return Operand(diagonal.reshape([own[label] for label in wanted]), wanted)
    data = summable(data)
    if len(own) < len(labels):
        coords = data._pattern.coords
        agree = [coords[a] == coords[labels.index(label)] for a, label in enumerate(labels)]
        data = retain(data, functools.reduce(np.logical_and, agree))
    return Operand(data._new(Operand(data, labels).pattern(wanted), data._values), wanted)


class _Contraction:
    """The operands that are still to be multiplied. Each step replaces some by their product."""

    def __init__(
        self, operands: Sequence[Operand], output: Labels, lengths: Lengths, dtype: DType
    ) -> None:
        self.tensors = [operand for operand in operands if isinstance(operand.data, Storage)]
        self.factors = [operand for operand in operands if not isinstance(operand.data, Storage)]
        self.output, self.lengths, self.dtype = output, lengths, dtype

    def cells(self, labels: Labels) -> int:
        return count_cells(labels, self.lengths)

    def needed(self, *operands: Operand) -> Labels:
        """Return the labels that the product of these operands must keep, the result's first."""
        rest = _others(self.tensors + self.factors, operands)
        wanted = self.output + without(labels_of(rest), self.output)
        return among(wanted, labels_of(operands))

    def replace(self, operands: Sequence[Operand], product: Operand) -> None:
        self.tensors = _others(self.tensors, operands)
        self.factors = _others(self.factors, operands)
        (self.tensors if isinstance(product.data, Storage) else self.factors).append(product)

    def apply(self, tensor: Operand, factors: Sequence[Operand], sparse: bool) -> None:
        labels, work = self.needed(tensor, *factors), value_dtype(self.dtype)
        product = times_factors(tensor, factors, labels, self.lengths, work, sparse)
        self.replace([tensor, *factors], Operand(product, labels))

    def absorb_factors(self, sparse: bool) -> bool:
        """Let a tensor scale its entries or sum its own axes, or turn it into a small factor."""
        for tensor in self.tensors:
            scales = [f for f in self.factors if not without(f.labels, tensor.labels)]
            if scales or without(tensor.labels, self.needed(tensor)):
                self.apply(tensor, scales, True)
                return True
            touching = [f for f in self.factors if among(f.labels, tensor.labels)]
            if touching and not sparse:
                largest = max([self.cells(self.output), *[f.data.size for f in touching]])
                if self.cells(self.needed(tensor, *touching)) <= 4 * largest + tensor.data.nnz:
                    self.apply(tensor, touching, False)
                    return True
        return False

    def count_terms(self, pair: Sequence[Operand]) -> float:
        """Estimate how many pairs of entries meet."""
        left, right = pair
        n_pairs: int = left.data.nnz * right.data.nnz
        return n_pairs / max(self.cells(among(left.labels, right.labels)), 1)

    def multiply_cheapest_pair(self) -> None:
        left, right = min(itertools.combinations(self.tensors, 2), key=self.count_terms)
        needed, work = self.needed(left, right), value_dtype(self.dtype)
        if set(left.labels) == set(right.labels):  # merging their entries needs no numbering
            a, b = [
                each.data._new(each.pattern(left.labels), rounded(each.data._values, work))
                for each in (left, right)
            ]
            self.replace([left, right], Operand(a * b, left.labels))
            return
        if without(needed[:1], left.labels):
            left, right = right, left  # so that the entries come out in the result's order
        rows, columns = among(needed, left.labels), without(needed, left.labels)
        inner = among(right.labels, left.labels)
        pattern, values = multiply(
            Matrix(left.pattern(rows), left.pattern(inner), left.data._values),
            Matrix(right.pattern(inner), right.pattern(columns), right.data._values),
            work,
        )
        self.replace([left, right], Operand(left.data._new(pattern, values), rows + columns))

    def count_steps(self, factors: Sequence[Operand]) -> int:
        """Return the cost of the last tensor's pass with these factors."""
        (tensor,) = self.tensors
        nnz: int = tensor.data.nnz
        return nnz * self.cells(without(labels_of(factors), tensor.labels))

    def merge_factors(self) -> bool:
        """Multiply a factor or two beforehand, if that sums a free axis away and is cheap."""
        shared = self.tensors[0].labels
        some: Sequence[Operand]
        for some in (*zip(self.factors), *itertools.combinations(self.factors, 2)):
            labels, needed = labels_of(some), self.needed(*some)
            if (
                len(needed) < len(labels)
                and any(
                    among(labels, shared) == among(labels, among(f.labels, shared)) for f in some
                )
                and self.cells(needed) <= max([f.data.size for f in some])
                and self.cells(labels) <= self.count_steps(self.factors)
            ):
                self.replace(some, _dense_product(some, needed, self.dtype))
                return True
        return False

    def factor_to_postpone(self) -> Operand | None:
        """Return a factor that is far cheaper to apply to the dense product of all else."""
        for factor in self.factors:
            rest = _others(self.factors, [factor])
            between = self.needed(*self.tensors, *rest)
            cost = self.count_steps(rest) + self.cells(between + without(factor.labels, between))
            # It would meet the zeros of cells that have no entry, which must stay zero.
            if _MIN_GAIN * cost < self.count_steps(self.factors) and np.isfinite(factor.data).all():
                return factor
        return None

    def run(self, sparse: bool) -> Any:
        while len(self.tensors) > 1:
            if not self.absorb_factors(sparse):
                self.multiply_cheapest_pair()
        if len(self.factors) > 1:
            while self.merge_factors():
                pass
        last = None if sparse or len(self.factors) < 2 else self.factor_to_postpone()
        if last is None:
            (tensor,) = self.tensors
            return times_factors(
                tensor, self.factors, self.output, self.lengths, self.dtype, sparse
            )
        rest = self.tensors + _others(self.factors, [last])
        between = self.needed(*rest)
        product = _Contraction(rest, between, self.lengths, value_dtype(self.dtype)).run(False)
        product = _dense_product([Operand(product, between), last], self.output, self.dtype).data
        return rounded(product, self.dtype)


def _others(operands: Sequence[Operand], excluded: Sequence[Operand]) -> list[Operand]:
    return [operand for operand in operands if all(operand is not other for other in excluded)]


def contract(operands: Sequence[Operand], output: Labels, dtype: DType, sparse: bool) -> Any:
    """Return the product of the operands, summed over all labels but `output`.

    One operand at least is a tensor. A result with no axes is a scalar unless `sparse`.
    """
    lengths = read_lengths(operands)
    tensors = [operand for operand in operands if isinstance(operand.data, Storage)]
    has_own_axes = any(set(tensor.labels) == set(output) for tensor in tensors)
    sparse = sparse or (bool(output) and (has_own_axes or len(tensors) == len(operands)))
    distinct = [_with_distinct_labels(operand, lengths) for operand in operands]
    result = _Contraction(distinct, output, lengths, dtype).run(sparse)
    if not sparse:
        return result[()]
    return result if has_own_axes and len(tensors) == 1 else coalesce(result)
