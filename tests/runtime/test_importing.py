"""What an import needs, and what it gets along with."""

import importlib.metadata
import importlib.util
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from isolation import IS_EMULATED, run_python

import sparsekit as sk

BESIDE_TORCH = """
import numpy as np

def use_torch():
    import torch
    torch.set_num_threads(2)
    return torch.ones(500_000, 4).sum(0).tolist()

def use_sparsekit():
    import sparsekit as sk
    sk.set_num_threads(2)
    return sk.segment_sum(np.ones(2_000_000), np.arange(2_000_000) % 4).tolist()

print(*[use() == [500_000] * 4 for use in [{}, {}] * 2])
"""


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize("order", [("use_torch", "use_sparsekit"), ("use_sparsekit", "use_torch")])
def test_threads_work_before_and_after_pytorch(order):
    process = run_python(BESIDE_TORCH.format(*order))
    assert (process.returncode, process.stdout) == (0, "True True True True\n"), process.stderr


def test_the_import_starts_no_thread_and_loads_nothing_but_the_standard_library():
    can_count = sys.platform == "linux" and not IS_EMULATED
    process = run_python(
        "import os, sys, numpy\n"
        "def state(): return {name.partition('.')[0] for name in sys.modules}\n"
        "before = state() | sys.stdlib_module_names\n"
        "import sparsekit\n"
        "print(*[name for name in state() - before if 'cython' not in name])\n"
        f"print(len(os.listdir('/proc/self/task')) if {can_count} else 1)",
        OPENBLAS_NUM_THREADS="1",
    )
    assert (process.returncode, process.stdout) == (0, "sparsekit\n1\n"), process.stderr


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_the_gil_stays_off():
    process = run_python("import sys, sparsekit; print(sys._is_gil_enabled())")
    assert (process.returncode, process.stdout) == (0, "False\n"), process.stderr


def test_the_source_folder_explains_that_it_hides_the_installed_copy(tmp_path):
    source = Path(__file__).parents[2] / "sparsekit"
    shutil.copytree(source, tmp_path / "sparsekit", ignore=shutil.ignore_patterns("__pycache__"))
    # -S leaves out the hook of an editable install, which the folder could not hide.
    paths = [str(tmp_path), *sys.path]
    process = run_python(f"import sys; sys.path[:0] = {paths}; import sparsekit", "-S")
    message = process.stderr.splitlines()[-1]
    assert message.startswith("ImportError: sparsekit's compiled kernels are missing")
    assert "start Python in another folder" in message


def test_the_version_is_the_one_that_was_installed(capsys):
    sk.show_config()
    installed = importlib.metadata.version("sparsekit")
    assert capsys.readouterr().out.startswith(f"sparsekit {installed}\n")
    assert sk.__version__ == installed
