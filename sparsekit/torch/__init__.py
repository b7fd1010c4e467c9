"""The differentiable operations of sparsekit, for PyTorch tensors on the CPU.

Each has the name, the arguments and the rules of its NumPy counterpart, and returns a tensor.
Tensors go in and out without copies. The module is pure Python, so it needs no build for any
particular PyTorch release. Threads follow `sparsekit.set_num_threads`, not PyTorch's setting.
Under `torch.compile` each call is a graph break, and `torch.func` transforms are not supported.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, ParamSpec

try:
    import torch
except ModuleNotFoundError as error:
    raise ImportError("sparsekit.torch needs PyTorch: pip install torch") from error

import sparsekit as sk
from sparsekit.torch import _autograd

__all__ = [
    "accumulate_n",
    "embedding_lookup_sparse",
    "gather_nd",
    "scatter_nd",
    "segment_cumsum",
    "segment_logsumexp",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_softmax",
    "segment_sqrt_n",
    "segment_std",
    "segment_sum",
    "segment_var",
    "sparse_segment_max",
    "sparse_segment_mean",
    "sparse_segment_min",
    "sparse_segment_sqrt_n",
    "sparse_segment_sum",
]

_Arguments = ParamSpec("_Arguments")

_ABOUT_SPARSE_VALUES = r"\s(A `SparseTensor` gives|Sparse inputs give)[^.]*\.|, of SparseTensor.*"

_DOCSTRING = """{rules}Notes
-----
This is `sparsekit.{name}` for PyTorch. Any array may be a CPU tensor, and a tensor on another
device is a `ValueError`. Real floats have first derivatives, by the rules of `sparsekit.vjp`.
Double backward is a `RuntimeError`, as is changing an input in place before the backward pass.
{note}
Examples
--------
>>> import torch
>>> from sparsekit.torch import {name}
>>> x = torch.tensor([1.0, 3.0, 4.0], requires_grad=True)
>>> out = {name}({arguments})
>>> out.detach()
tensor({out})
>>> torch.autograd.grad(out[0], x)
(tensor({gradient}),)
"""


def _bridge(
    op: Callable[_Arguments, Any], arguments: str, out: str, gradient: str, note: str = ""
) -> Callable[_Arguments, torch.Tensor]:
    """Return `op` for tensors. The strings are the example in its docstring."""
    signature = inspect.signature(op)

    def bridged(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> torch.Tensor:
        run = _autograd.run
        if torch.compiler.is_compiling():  # it would try to trace the NumPy calls
            run = torch.compiler.disable(run)
        return run(op, signature.bind(*args, **kwargs).arguments)

    rules = (inspect.getdoc(op) or "").partition("Examples\n")[0]
    rules = re.sub(r"^ndarray(, Sparse.*)?", "Tensor", rules, flags=re.MULTILINE)
    rules = re.sub(_ABOUT_SPARSE_VALUES, "", rules)
    bridged.__name__ = bridged.__qualname__ = name = op.__name__
    bridged.__doc__ = _DOCSTRING.format(
        rules=rules, name=name, note=note, arguments=arguments, out=out, gradient=gradient
    )
    # The annotations of `op` speak of NumPy's types.
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    vars(bridged)["__signature__"] = inspect.Signature(parameters, return_annotation=torch.Tensor)
    return bridged


_ROWS = "x, [0, 0, 1]"
_PAIRS = "x, [2, 0, 1], [0, 0, 1]"

segment_sum = _bridge(sk.segment_sum, _ROWS, "[4., 4.]", "[1., 1., 0.]")
segment_prod = _bridge(sk.segment_prod, _ROWS, "[3., 4.]", "[3., 1., 0.]")
segment_mean = _bridge(sk.segment_mean, _ROWS, "[2., 4.]", "[0.5000, 0.5000, 0.0000]")
segment_sqrt_n = _bridge(sk.segment_sqrt_n, _ROWS, "[2.8284, 4.0000]", "[0.7071, 0.7071, 0.0000]")
segment_min = _bridge(sk.segment_min, _ROWS, "[1., 4.]", "[1., 0., 0.]")
segment_max = _bridge(sk.segment_max, _ROWS, "[3., 4.]", "[0., 1., 0.]")
segment_var = _bridge(sk.segment_var, _ROWS, "[1., 0.]", "[-1.,  1.,  0.]")
segment_std = _bridge(sk.segment_std, _ROWS, "[1., 0.]", "[-0.5000,  0.5000,  0.0000]")
segment_logsumexp = _bridge(
    sk.segment_logsumexp, _ROWS, "[3.1269, 4.0000]", "[0.1192, 0.8808, 0.0000]"
)
segment_softmax = _bridge(
    sk.segment_softmax, _ROWS, "[0.1192, 0.8808, 1.0000]", "[ 0.1050, -0.1050,  0.0000]"
)
segment_cumsum = _bridge(sk.segment_cumsum, _ROWS, "[1., 4., 4.]", "[1., 0., 0.]")
sparse_segment_sum = _bridge(sk.sparse_segment_sum, _PAIRS, "[5., 3.]", "[1., 0., 1.]")
sparse_segment_mean = _bridge(
    sk.sparse_segment_mean, _PAIRS, "[2.5000, 3.0000]", "[0.5000, 0.0000, 0.5000]"
)
sparse_segment_sqrt_n = _bridge(
    sk.sparse_segment_sqrt_n, _PAIRS, "[3.5355, 3.0000]", "[0.7071, 0.0000, 0.7071]"
)
sparse_segment_min = _bridge(sk.sparse_segment_min, _PAIRS, "[1., 3.]", "[1., 0., 0.]")
sparse_segment_max = _bridge(sk.sparse_segment_max, _PAIRS, "[4., 3.]", "[0., 0., 1.]")
embedding_lookup_sparse = _bridge(
    sk.embedding_lookup_sparse,
    "x, sk.SparseTensor([[0, 0], [0, 1]], [2, 0], (2, 2))",
    "[2.5000, 0.0000]",
    "[0.5000, 0.0000, 0.5000]",
    note="""
`sp_ids` and `sp_weights` may also be sparse COO tensors. To be differentiated, `sp_weights` is a
coalesced one, or a dense tensor with a weight for each entry of `sp_ids`.
""",
)
scatter_nd = _bridge(sk.scatter_nd, "[[0], [2], [0]], x, (3,)", "[5., 0., 3.]", "[1., 0., 1.]")
gather_nd = _bridge(sk.gather_nd, "x, [[2], [0]]", "[4., 1.]", "[0., 0., 1.]")
accumulate_n = _bridge(
    sk.accumulate_n,
    "[x, x]",
    "[2., 6., 8.]",
    "[2., 0., 0.]",
    note="\nThe inputs must be dense. Those that need a gradient are kept for backward.\n",
)
