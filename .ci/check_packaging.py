"""Install the last commit as users will, and run the demo on each copy from outside the checkout.

One copy is a wheel built from the sdist, and the other comes from a git URL.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAX_WHEEL_BYTES = 5_000_000
METADATA = re.compile(r"sparsekit-[^/]+\.dist-info/.*")
KERNEL = re.compile(r"sparsekit/_kernels/(?:(baseline|avx2)/)?(\w+)\.[^/]+\.so")
TIME_THE_IMPORT = """
import time, numpy
start = time.perf_counter()
import sparsekit
print(1000 * (time.perf_counter() - start))
"""


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}Failed: {' '.join(map(str, command))}")
    return done.stdout


def build_wheel(folder):
    run(sys.executable, "-c", f"import mesonpy; mesonpy.build_sdist({str(folder)!r})", folder=ROOT)
    (sdist,) = folder.glob("*.tar.gz")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist, folder=folder)
    (wheel,) = folder.glob("*.whl")
    for path in (sdist, wheel):
        print(f"{path.name}: {path.stat().st_size:,} bytes")
    return wheel


def check_wheel(wheel):
    """It holds the committed Python files and stubs, the compiled kernels, and nothing else."""
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", "sparsekit", folder=ROOT).split()
    wanted = {name for name in committed if name.endswith((".py", ".pyi", "/py.typed"))}
    wanted |= {Path(name).stem for name in committed if name.endswith(".pyx")}
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if not METADATA.fullmatch(name)]
    found = {kernel[2] if (kernel := KERNEL.fullmatch(name)) else name for name in names}
    if found != wanted:
        sys.exit(f"The wheel lacks {sorted(wanted - found)}, and has {sorted(found - wanted)} too.")
    if wheel.stat().st_size > MAX_WHEEL_BYTES:
        sys.exit(f"The wheel is larger than {MAX_WHEEL_BYTES:,} bytes.")
    print(f"The wheel holds the {len(names)} files that it should.")


def try_out(requirement, folder):
    folder.mkdir()
    python = folder / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", "venv", folder=folder)
    run(python, "-m", "pip", "install", requirement, folder=folder)
    demo = shutil.copy(ROOT / "docs" / "demo.py", folder)
    verdict = run(python, demo, folder=folder).splitlines()[-1]
    milliseconds = min(float(run(python, "-c", TIME_THE_IMPORT, folder=folder)) for _ in range(9))
    print(f"From {folder.name}: {verdict} Import after NumPy: {milliseconds:.1f} ms at best.")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wheel = build_wheel(folder)
        check_wheel(wheel)
        try_out(wheel, folder / "wheel")
        commit = run("git", "rev-parse", "HEAD", folder=ROOT).strip()
        try_out(f"git+{ROOT.as_uri()}@{commit}", folder / "git")


if __name__ == "__main__":
    main()
