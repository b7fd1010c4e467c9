"""Every case, by subject. Unless a name says otherwise: float32 values, uniform int64 ids.

In names, ``n`` counts items or stored entries, ``k`` segments, and ``rows`` a table's height.
"""

from . import (
    accumulate,
    bags,
    csr_math,
    csr_structure,
    folds,
    gradients,
    groupby,
    scatter,
    segment,
    tensor_conversion,
    tensor_math,
    tensor_structure,
    torch_operators,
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
    groupby,
    csr_structure,
    csr_math,
    torch_operators,
    folds,
)
CASES = [case for module in _MODULES for case in module.CASES]
