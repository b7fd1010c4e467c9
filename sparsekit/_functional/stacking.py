"""Stack outputs with their own library. A library that made a value is imported already."""

import sys
from typing import Any

import numpy as np

from sparsekit._functional.structure import leaves
from sparsekit._tensor import joining
from sparsekit._tensor.tensor import SparseTensor

_NEW_DIMENSION = "element"


def stack(outputs: list[Any], elems: Any = ()) -> Any:
    """Stack along a new axis 0, which takes its labels from `elems` if both have labels."""
    kinds = dict.fromkeys(map(type, outputs))
    if any(issubclass(kind, SparseTensor) for kind in kinds):
        return joining.stack(outputs)
    if _any_is(kinds, "torch", "Tensor"):
        torch = sys.modules["torch"]
        return torch.stack([torch.as_tensor(output) for output in outputs])
    if _any_is(kinds, "xarray", "DataArray", "Dataset"):
        return _stack_xarray(outputs, _first_leaf(elems, "xarray", "DataArray"))
    if _any_is(kinds, "pandas", "Series", "DataFrame"):
        return _stack_pandas(outputs, _first_leaf(elems, "pandas", "Series", "DataFrame"))
    if _any_is(kinds, "scipy.sparse", "sparray", "spmatrix"):
        return joining.stack(map(SparseTensor.from_scipy, outputs)).to_scipy()
    if _any_is(kinds, "numpy.ma", "MaskedArray"):
        return np.ma.stack(outputs)
    others = [kind for kind in kinds if kind is not np.ndarray and not issubclass(kind, np.generic)]
    for kind in others:
        if hasattr(kind, "__array_function__") or hasattr(kind, "__array_namespace__"):
            output = next(output for output in outputs if type(output) is kind)
            return getattr(output, "__array_namespace__", lambda: np)().stack(outputs)
    try:
        return np.array(outputs)  # several times faster than np.stack for small outputs
    except ValueError as error:
        raise ValueError(f"the outputs cannot be stacked; expected one shape: {error}") from None


def _any_is(kinds: Any, module_name: str, *class_names: str) -> bool:
    module = sys.modules.get(module_name)
    classes = tuple([getattr(module, name) for name in class_names]) if module else ()
    return any(issubclass(kind, classes) for kind in kinds)


def _first_leaf(elems: Any, *classes: str) -> Any:
    return next((leaf for _, leaf in leaves(elems) if _any_is([type(leaf)], *classes)), None)


def _stack_xarray(outputs: list[Any], source: Any) -> Any:
    dimension, labels = _NEW_DIMENSION, {}
    if source is not None and source.dims[0] not in outputs[0].dims:
        dimension = source.dims[0]
        labels = {name: c.variable for name, c in source.coords.items() if c.dims == (dimension,)}
    # Arithmetic keeps an element's own labels in some outputs and drops them from others.
    outputs = [output.drop_vars(list(labels), errors="ignore") for output in outputs]
    stacked = sys.modules["xarray"].concat(
        outputs, dimension, data_vars="all", coords="different", compat="equals", join="outer"
    )
    return stacked.assign_coords(labels)


def _stack_pandas(outputs: list[Any], source: Any) -> Any:
    pandas = sys.modules["pandas"]
    index = pandas.RangeIndex(len(outputs)) if source is None else source.index
    if outputs[0].ndim == 1:
        return pandas.DataFrame(outputs).set_axis(index)
    return pandas.concat(outputs, keys=index)
