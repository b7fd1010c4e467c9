"""Compiled loops, imported from the best build that this CPU can run.

The chosen build's modules are registered under this package's own name. That is the name by which
they cimport each other, and by which the rest of the library imports them.
"""

import importlib
import os
import sys

try:
    from sparsekit._kernels.cpu import has_avx2
except ModuleNotFoundError as error:
    raise ImportError(
        "sparsekit's compiled kernels are missing, because Python found its source folder instead "
        "of an installed copy. Run `pip install .` there, and start Python in another folder."
    ) from error

# Each comes after those that it cimports.
_MODULES = (
    *("pool", "flags", "tables", "index", "keys", "terms", "results", "partition", "sorting"),
    *("claims", "totals", "direct", "immediate", "tiles", "grouped", "entrywise", "move", "select"),
    *("merge", "arrays"),
)


def _choose_build() -> str:
    request = os.environ.get("SPARSEKIT_CPU", "")
    if request not in ("", "baseline"):
        raise ValueError(f"SPARSEKIT_CPU is {request!r}; expected 'baseline' or no value")
    return "avx2" if has_avx2() and not request else "baseline"


BUILD = _choose_build()
for _name in _MODULES:
    _module = importlib.import_module(f"{__name__}.{BUILD}.{_name}")
    sys.modules[f"{__name__}.{_name}"] = globals()[_name] = _module
