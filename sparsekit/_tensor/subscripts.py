"""Operands whose axes have labels, and einsum's notation for them."""

import math
import string
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from sparsekit._core.typing import Shape
from sparsekit._tensor.pattern import Pattern

Label: TypeAlias = str | int  # a letter, or a number that the code has made up
Labels: TypeAlias = tuple[Label, ...]
Lengths: TypeAlias = Mapping[Label, int]


class Operand(NamedTuple):
    """A tensor or a dense array, and a label for each of its axes."""

    data: Any
    labels: Labels

    def pattern(self, labels: Iterable[Label]) -> Pattern:
        """Return where a tensor's entries lie along these of its axes."""
        pattern: Pattern = self.data._pattern
        return pattern.project(map(self.labels.index, labels))


def labels_of(operands: Iterable[Operand]) -> Labels:
    """Return each label once, in the order in which they come."""
    return tuple({label: None for operand in operands for label in operand.labels})


def among(labels: Labels, others: Labels) -> Labels:
    return tuple([label for label in labels if label in others])


def without(labels: Labels, others: Labels) -> Labels:
    return tuple([label for label in labels if label not in others])


def shape_of(labels: Labels, lengths: Lengths) -> Shape:
    return tuple([lengths[label] for label in labels])


def count_cells(labels: Labels, lengths: Lengths) -> int:
    return math.prod([lengths[label] for label in labels])


def _read_term(term: str, ndim: int, name: str) -> Labels:
    """Return the labels of one term. Those that "..." stands for are numbered up to -1."""
    before, dots, after = term.partition("...")
    if strange := set(before + after) - set(string.ascii_letters):
        raise ValueError(
            f"subscripts has {min(strange)!r} in {term!r}; expected letters, and at most one '...'"
        )
    n_more = ndim - len(before + after)
    if n_more < 0 or (n_more and not dots):
        raise ValueError(
            f"subscripts has {term!r} for {name}, of rank {ndim}; expected a letter for each axis, "
            "or '...' for the rest"
        )
    return (*before, *range(-n_more, 0), *after)


def _read_output(term: str | None, operands: Sequence[Operand]) -> Labels:
    given = [label for operand in operands for label in operand.labels]
    n_dotted = len({label for label in given if isinstance(label, int)})
    if term is None:
        once = [label for label in given if isinstance(label, str) and given.count(label) == 1]
        return (*range(-n_dotted, 0), *sorted(once))
    output = _read_term(term, len(term.replace("...", "", 1)) + n_dotted, "the result")
    if len(set(output) & set(given)) < len(output):
        raise ValueError(
            f"subscripts has {term!r} for the result; expected letters of the operands, each once"
        )
    return output


def read_subscripts(subscripts: Any, arrays: Sequence[Any]) -> tuple[list[Operand], Labels]:
    """Return the arrays with their labels, and the labels of the result."""
    if not isinstance(subscripts, str):
        raise TypeError(
            f"subscripts is a {type(subscripts).__name__}; expected a string such as 'ij,jk->ik'"
        )
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(arrays):
        raise ValueError(
            f"subscripts is {subscripts!r}, for {len(terms)} operands; expected a term for each "
            f"of the {len(arrays)} given"
        )
    operands = [
        Operand(array, _read_term(term, array.ndim, f"operands[{number}]"))
        for number, (term, array) in enumerate(zip(terms, arrays, strict=True))
    ]
    return operands, _read_output(output if arrow else None, operands)


def read_lengths(operands: Sequence[Operand]) -> Lengths:
    """Return each label's length. An axis of length 1 broadcasts against other operands' axes."""
    lengths: dict[Label, int] = {}
    for data, labels in operands:
        own: dict[Label, int] = {}
        for label, n in zip(labels, data.shape, strict=True):
            known = lengths.get(label, 1)
            if own.setdefault(label, n) != n or (known != n and 1 not in (known, n)):
                shapes = ", ".join([str(operand.data.shape) for operand in operands])
                what = repr(label) if isinstance(label, str) else "a broadcast axis"
                raise ValueError(
                    f"the operands have shapes {shapes}, in which {what} has the lengths {known} "
                    f"and {n}; expected lengths that agree"
                )
            lengths[label] = known if n == 1 else n
    return lengths
