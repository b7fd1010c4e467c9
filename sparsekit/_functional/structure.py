"""Walk tuples and dicts of leaves, and read their elements along axis 0."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sparsekit._tensor.tensor import SparseTensor


def leaves(tree: Any, name: str = "elems") -> Iterator[tuple[str, Any]]:
    """Yield each leaf, after the expression that names it."""
    if isinstance(tree, tuple | dict):
        for key in _keys(tree):
            yield from leaves(tree[key], f"{name}[{key!r}]")
    else:
        yield name, tree


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if not isinstance(tree, tuple | dict):
        return function(tree)
    return _like(tree, [map_leaves(function, tree[key]) for key in _keys(tree)])


def join(function: Callable[[list[Any]], Any], trees: list[Any]) -> Any:
    """Apply `function` to each list of corresponding leaves of `trees`."""
    first = trees[0]
    is_leaf = not isinstance(first, tuple | dict)
    if is_leaf and not any(issubclass(kind, tuple | dict) for kind in set(map(type, trees))):
        return function(trees)
    for number, tree in enumerate(trees):
        if _keys(tree) != _keys(first):
            raise ValueError(
                f"output {number} has {_describe(tree)}; expected {_describe(first)}, as in the "
                "first output"
            )
    return _like(first, [join(function, [tree[key] for tree in trees]) for key in _keys(first)])


def common_length(elems: Any) -> int:
    lengths = [(name, _length(leaf, name)) for name, leaf in leaves(elems)]
    if not lengths:
        raise ValueError(f"elems is {elems!r}; expected at least one array or list in it")
    first_name, expected = lengths[0]
    for name, length in lengths:
        if length != expected:
            raise ValueError(f"{name} has length {length}; expected {expected}, like {first_name}")
    return expected


def elements(tree: Any, positions: range) -> Iterable[Any]:
    """Return the elements at `positions`, which are all of them, forwards or backwards."""
    if isinstance(tree, tuple | dict):
        branches = [iter(elements(tree[key], positions)) for key in _keys(tree)]
        return (_like(tree, [next(branch) for branch in branches]) for _ in positions)
    if isinstance(tree, np.ndarray):
        return tree[:: positions.step]
    if isinstance(tree, SparseTensor):
        tree = tree.reorder()  # each row is then one run of entries
    elif hasattr(type(tree), "iloc"):
        tree = tree.iloc
    elif hasattr(type(tree), "unbind"):
        tree = tree.unbind()  # PyTorch's gradient of each `tree[i]` is as large as all of `tree`
    return (tree[position] for position in positions)


def _length(leaf: Any, name: str) -> int:
    shape = (len(leaf),) if isinstance(leaf, Sequence) else getattr(leaf, "shape", None)
    if shape is None:
        raise TypeError(
            f"{name} is of type {type(leaf).__name__}; expected an array, a list or a "
            "SparseTensor. Tuples and dicts are structure: put a sequence of elements in a list"
        )
    if not len(shape):
        raise ValueError(f"{name} has shape (); expected at least one axis")
    return int(shape[0])


def _keys(tree: Any) -> Any:
    """Return what indexes the branches. It compares equal for nodes of one structure."""
    if isinstance(tree, dict):
        return tree.keys()
    return range(len(tree)) if isinstance(tree, tuple) else None


def _describe(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"a dict with keys {list(tree)}"
    return f"a tuple of {len(tree)}" if isinstance(tree, tuple) else "a single value"


def _like(node: Any, branches: Iterable[Any]) -> Any:
    if isinstance(node, dict):
        return dict(zip(node, branches, strict=True))
    return getattr(node, "_make", tuple)(branches)
