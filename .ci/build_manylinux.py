"""Build a manylinux wheel into dist/, and run the demo on it where there is no compiler."""

import sys
import tempfile
from pathlib import Path

from commands import ROOT, build_wheel, run, try_out


def main():
    plain = build_wheel(ROOT / "build" / "manylinux")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(sys.executable, "-m", "auditwheel", "repair", "--strip", "--wheel-dir", folder, plain)
        (wheel,) = folder.glob("*manylinux*.whl")
        try_out(wheel, folder / "wheel", has_compiler=False)
        (ROOT / "dist").mkdir(exist_ok=True)
        n_bytes = (ROOT / "dist" / wheel.name).write_bytes(wheel.read_bytes())
    print(f"dist/{wheel.name}: {n_bytes:,} bytes")


if __name__ == "__main__":
    main()
