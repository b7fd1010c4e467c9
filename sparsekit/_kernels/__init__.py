"""Compiled loops, in a folder per job, imported from the best build that this CPU can run."""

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


def _choose_build() -> str:
    request = os.environ.get("SPARSEKIT_CPU", "")
    if request not in ("", "baseline"):
        raise ValueError(f"SPARSEKIT_CPU is {request!r}; expected 'baseline' or no value")
    return "avx2" if has_avx2() and not request else "baseline"


BUILD = _choose_build()


def load(package: str, *names: str) -> None:
    """Import a folder's modules from the chosen build, each after those that it cimports.

    They are registered under the folder's own name, by which all other code imports them.
    """
    for name in names:
        module = importlib.import_module(f"{package}.{BUILD}.{name}")
        sys.modules[f"{package}.{name}"] = module
        setattr(sys.modules[package], name, module)
