"""What the scripts in this folder share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PIP = [sys.executable, "-m", "pip"]
TIME_THE_IMPORT = """
import time, numpy
start = time.perf_counter()
import sparsekit
print(1000 * (time.perf_counter() - start))
"""


def run(*command, folder=ROOT, env=None):
    """Return what the command prints. If it fails, show that and stop."""
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}Failed: {' '.join(map(str, command))}")
    return done.stdout


def build_wheel(folder, *setup_arguments, env=None):
    """Build the working tree into a wheel in `folder`, reusing what an earlier build left there."""
    shutil.rmtree(folder / "wheel", ignore_errors=True)
    settings = [f"build-dir={folder / 'meson'}", *(f"setup-args={a}" for a in setup_arguments)]
    command = ["wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder / "wheel", ROOT]
    run(*PIP, *command, *(f"--config-settings={setting}" for setting in settings), env=env)
    (wheel,) = (folder / "wheel").glob("*.whl")
    print(f"{wheel.name}: {wheel.stat().st_size:,} bytes", flush=True)
    return wheel


def try_out(requirement, folder, has_compiler=True):
    """Install into a new environment in `folder`, and run the demo there."""
    folder.mkdir()
    python = folder / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", "venv", folder=folder)
    env = None if has_compiler else os.environ | {"PATH": str(python.parent), "CC": "none"}
    run(python, "-m", "pip", "install", requirement, folder=folder, env=env)
    demo = shutil.copy(ROOT / "docs" / "demo.py", folder)
    verdict = run(python, demo, folder=folder, env=env).splitlines()[-1]
    milliseconds = min(float(run(python, "-c", TIME_THE_IMPORT, folder=folder)) for _ in range(9))
    print(f"From {folder.name}: {verdict} Import after NumPy: {milliseconds:.1f} ms at best.")
