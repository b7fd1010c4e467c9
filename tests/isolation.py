"""Run a scenario in an interpreter of its own, which it may fork, starve or interrupt."""

import inspect
import os
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

# An emulator has threads and memory of its own in the process, and ignores caps on them.
IS_EMULATED = "SPARSEKIT_EMULATED" in os.environ
needs_glibc = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or IS_EMULATED, reason="needs Linux and glibc, not emulated"
)
needs_plain_build = pytest.mark.skipif(
    "libasan" in os.environ.get("LD_PRELOAD", ""), reason="not with the sanitizers"
)

_PRELUDE = f"""\
import faulthandler, os, sys
faulthandler.enable()
sys.path.append({str(Path(__file__).parent)!r})
import numpy as np, sparsekit as sk
sk._kernels.runtime.pool.exceed_cpus(True)
"""


def run_python(code, *options, folder=None, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    return subprocess.run(
        [sys.executable, "-P", *options, "-c", code],
        capture_output=True,
        text=True,
        cwd=folder,
        env=inherited | variables,
        timeout=300,
    )


def output_of(scenario, *arguments, **variables):
    """Return the lines that `scenario(*arguments)` prints, having checked that it ends cleanly.

    Only the function's source travels. It finds `os`, `sys`, `np` and `sk` imported.
    """
    source = textwrap.dedent(inspect.getsource(scenario))
    code = f"{_PRELUDE}{source}\n"
    process = run_python(f"{code}{scenario.__name__}(*{arguments!r})", **variables)
    report = f"exit status {process.returncode}\n{process.stdout}{process.stderr}"
    assert (process.returncode, process.stderr) == (0, ""), report
    return process.stdout.splitlines()
