"""Every case, by subject. Unless a name says otherwise: float32 values, uniform int64 ids.

In names, ``n`` counts items or stored entries, ``k`` segments, and ``rows`` a table's height.
"""

from . import (
    accumulate,
    bags,
    folds,
    gradients,
    scatter,
    segment,
    tensor_conversion,
    tensor_math,
    tensor_structure,
)

_MODULES = (
    segment,
    bags,
    gradients,
    scatter,
    tensor_conversion,
    tensor_structure,
    tensor_math,
    accumulate,
    folds,
)
CASES = [case for module in _MODULES for case in module.CASES]
