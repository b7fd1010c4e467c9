"""Install the last commit as users will, and run the demo on each copy from outside the checkout.

One copy is a wheel built from the sdist, and the other comes from a git URL.
"""

import re
import sys
import tempfile
import zipfile
from pathlib import Path

from commands import PIP, ROOT, run, try_out

MAX_WHEEL_BYTES = 5_000_000
METADATA = re.compile(r"sparsekit-[^/]+\.dist-info/.*")
EXTENSION = re.compile(r"(.*?)(?:/baseline|/avx2)?(/\w+)\.[^/]+\.so")


def build_from_sdist(folder):
    run(sys.executable, "-c", f"import mesonpy; mesonpy.build_sdist({str(folder)!r})")
    (sdist,) = folder.glob("*.tar.gz")
    run(*PIP, "wheel", "--no-deps", "--no-cache-dir", sdist, folder=folder)
    (wheel,) = folder.glob("*.whl")
    for path in (sdist, wheel):
        print(f"{path.name}: {path.stat().st_size:,} bytes")
    return wheel


def check_wheel(wheel):
    """It holds the committed Python files and stubs, the compiled modules, and nothing else."""
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", "sparsekit").split()
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not METADATA.fullmatch(name)}
    compiled = {name: "".join(m.groups()) for name in names if (m := EXTENSION.fullmatch(name))}
    wanted = {name for name in committed if name.endswith((".py", ".pyi", "/py.typed", ".pyx"))}
    found = names - compiled.keys()
    # A Python file may be compiled too.
    found |= {f"{module}.pyx" for module in compiled.values() if f"{module}.py" not in wanted}
    if found != wanted:
        sys.exit(f"The wheel lacks {sorted(wanted - found)}, and has {sorted(found - wanted)} too.")
    if wheel.stat().st_size > MAX_WHEEL_BYTES:
        sys.exit(f"The wheel is larger than {MAX_WHEEL_BYTES:,} bytes.")
    print(f"The wheel holds the {len(names)} files that it should.")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wheel = build_from_sdist(folder)
        check_wheel(wheel)
        try_out(wheel, folder / "wheel")
        commit = run("git", "rev-parse", "HEAD").strip()
        try_out(f"git+{ROOT.as_uri()}@{commit}", folder / "git")


if __name__ == "__main__":
    main()
