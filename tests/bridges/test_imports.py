"""The bridges' dependencies are optional."""

import subprocess
import sys

import pytest


def run(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_the_core_and_its_folds_import_no_other_library():
    result = run(
        "import sys, sparsekit; sparsekit.scan(max, [1, 2]); "
        "print({'torch', 'dask', 'scipy', 'pandas', 'xarray', 'ml_dtypes'} & set(sys.modules))"
    )
    assert result.stdout == "set()\n"


@pytest.mark.parametrize(
    ("bridge", "library", "hint"),
    [
        ("torch", "torch", "pip install torch"),
        ("torch_scatter", "torch", "pip install torch"),
        ("dask", "dask", 'pip install "dask[array]"'),
    ],
)
def test_a_missing_dependency_says_what_to_install(bridge, library, hint):
    result = run(f"import sys; sys.modules['{library}'] = None; import sparsekit.{bridge}")
    last_line = result.stderr.splitlines()[-1]
    assert last_line.startswith("ImportError") and last_line.endswith(hint)
