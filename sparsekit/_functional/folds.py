"""Fold, scan and map along axis 0."""

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sparsekit._core.arguments import check_callable
from sparsekit._core.docstrings import with_paragraphs
from sparsekit._functional import stacking, structure, ufuncs

Step = Callable[[Any, Any], Any]

documented = with_paragraphs(
    step="""
fn : callable
    Called as ``fn(accumulator, element)``, and returns the next accumulator. A NumPy ufunc over a
    plain array runs at compiled speed, with the dtype and the bits of the plain loop: sums are
    taken in order, and integers wrap. Only the sign and payload of a NaN may differ. The few
    ufuncs that NumPy cannot run so, such as a float power or a complex product, take the loop.
""",
    elems="""
elems : array, list or SparseTensor, or tuples and dicts of them
    Read along axis 0. Tuples and dicts are structure, which each element shares, and their leaves
    must have one length. Arrays are indexed and never converted, so labels and automatic
    differentiation survive. pandas objects go by position.
""",
    initializer="""
initializer : optional
    The first accumulator, of any shape and structure. By default it is the first element visited,
    and empty `elems` are a `ValueError`.
""",
    stacked="""
array, or tuples and dicts of arrays
    An output for each element, stacked along a new axis 0 with dtypes promoted. Outputs of PyTorch,
    JAX, xarray, pandas, SciPy and sparsekit are stacked by their own library, and others by NumPy.
    Outputs that differ in structure are a `ValueError`.
""",
)


def _elements(fn: Any, elems: Any, reverse: bool = False) -> tuple[Iterator[Any], int]:
    check_callable(fn, "fn")
    length = structure.common_length(elems)
    return iter(structure.elements(elems, range(length)[:: -1 if reverse else 1])), length


def _own(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _states(fn: Step, elems: Any, initializer: Any, reverse: bool) -> tuple[Iterator[Any], int]:
    """Return the accumulator after each element, lazily, and the number of elements."""
    elements, length = _elements(fn, elems, reverse)
    if initializer is not None:
        states = itertools.accumulate(elements, fn, initial=initializer)
        return itertools.islice(states, 1, None), length
    if not length:
        raise ValueError("elems is empty; expected at least one element, or an initializer")
    # A view of `elems` must be neither returned nor handed to an `fn` that works in place.
    first = structure.map_leaves(_own, next(elements))
    return itertools.accumulate(itertools.chain([first], elements), fn), length


def _compiled_rest(fn: Step, elems: Any, state: Any, reverse: bool) -> Any:
    """Return the elements after the first steps if compiled code can take them, or else None."""
    if not ufuncs.applies(fn, elems, 2) or len(elems) <= ufuncs.N_FIRST_STEPS:
        return None
    rest = elems[:: -1 if reverse else 1][ufuncs.N_FIRST_STEPS :]
    return rest if ufuncs.can_continue(fn, state, rest) else None


def _last(states: Iterator[Any], default: Any) -> Any:
    kept = collections.deque(states, maxlen=1)
    return kept[0] if kept else default


def _fold(fn: Step, elems: Any, initializer: Any, reverse: bool) -> Any:
    states, _ = _states(fn, elems, initializer, reverse)
    state = _last(itertools.islice(states, ufuncs.N_FIRST_STEPS), initializer)
    if (rest := _compiled_rest(fn, elems, state, reverse)) is not None:
        return ufuncs.fold(fn, state, rest)
    return _last(states, state)


def _stack(outputs: list[Any], elems: Any) -> Any:
    return structure.join(lambda column: stacking.stack(column, elems), outputs)


@documented
def foldl(fn: Step, elems: Any, initializer: Any = None) -> Any:
    """Combine the elements of `elems` from the first to the last.

    Parameters
    ----------
    {step}
    {elems}
    {initializer}

    Returns
    -------
    object
        The last accumulator: `initializer` itself if `elems` is empty.

    Examples
    --------
    >>> sk.foldl(lambda total, x: (total + x) * 2, [1, 2, 3, 4, 5, 6])
    208
    >>> rows, signs = np.array([[1, 1, 1], [2, 3, 4]]), [-1, 1]
    >>> sk.foldl(lambda total, pair: total + pair[0] * pair[1], (rows, signs), 0)
    array([1, 2, 3])
    """
    return _fold(fn, elems, initializer, reverse=False)


@documented
def foldr(fn: Step, elems: Any, initializer: Any = None) -> Any:
    """Combine the elements of `elems` from the last to the first.

    The accumulator is the first argument of `fn`, as in `foldl`.

    Parameters
    ----------
    {step}
    {elems}
    {initializer}

    Returns
    -------
    object
        The last accumulator: `initializer` itself if `elems` is empty.

    Examples
    --------
    >>> sk.foldr(lambda text, letter: text + letter, ["a", "b", "c"], ">")
    '>cba'
    """
    return _fold(fn, elems, initializer, reverse=True)


@documented
def scan(fn: Step, elems: Any, initializer: Any = None, *, reverse: bool = False) -> Any:
    """Fold `elems`, and return the accumulator after each element.

    The initializer is not among the outputs; with empty `elems` it gives an empty stack its shape
    and dtype. The accumulators are stacked at the end, so `fn` must not change one in place.

    Parameters
    ----------
    {step}
    {elems}
    {initializer}
    reverse : bool
        Start from the last element. Each output stays at its element's position.

    Returns
    -------
    {stacked}

    Examples
    --------
    >>> sk.scan(np.add, np.array([1, 2, 3]))
    array([1, 3, 6])
    >>> sk.scan(np.add, np.array([1, 2, 3]), 10, reverse=True)
    array([16, 15, 13])
    """
    states, length = _states(fn, elems, initializer, reverse)
    if not length:
        return structure.map_leaves(lambda leaf: stacking.stack([leaf])[:0], initializer)
    outputs = list(itertools.islice(states, ufuncs.N_FIRST_STEPS))
    if (rest := _compiled_rest(fn, elems, outputs[-1], reverse)) is not None:
        return ufuncs.scan(fn, outputs, rest, reverse)
    outputs += states
    return _stack(outputs[::-1] if reverse else outputs, elems)


@documented
def map_fn(fn: Callable[[Any], Any], elems: Any) -> Any:
    """Apply `fn` to each element of `elems`, and stack the outputs.

    Empty `elems` are a `ValueError`, since nothing tells the shape of an output.

    Parameters
    ----------
    fn : callable
        Called as ``fn(element)``. Its outputs may differ from the elements in dtype, shape and
        structure. A NumPy ufunc over a plain array runs at compiled speed.
    {elems}

    Returns
    -------
    {stacked}

    Examples
    --------
    >>> sk.map_fn(lambda x: x / 2, np.arange(3))
    array([0. , 0.5, 1. ])
    >>> sk.map_fn(lambda row: {"low": row.min(), "high": row.max()}, np.array([[1, 5], [7, 2]]))
    {'low': array([1, 2]), 'high': array([5, 7])}
    """
    elements, length = _elements(fn, elems)
    if not length:
        raise ValueError("elems is empty; expected at least one element to give an output")
    if ufuncs.can_map(fn, elems):
        return ufuncs.map_rows(fn, elems)
    return _stack([fn(element) for element in elements], elems)
