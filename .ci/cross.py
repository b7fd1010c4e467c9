"""Build a wheel for another platform on x86-64 Linux, and run the tests there if that can be done.

    python .ci/cross.py {windows,aarch64,macos} [arguments for pytest]

The platform's own CPython comes from conda-forge, and its packages from PyPI. Both are kept in
build/<platform>, with the compiled files, so that a second run is short.
"""

import importlib.metadata
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib

from commands import PIP, ROOT, build_wheel, run

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"  # the wheel's tag takes it from us
GROUPS = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]
# A test that hangs ends the run, with every thread's traceback.
PYTEST_OPTIONS = ["-ofaulthandler_timeout=600", "-ofaulthandler_exit_on_timeout=true"]


class Platform:
    """What any cross build does. A subclass names its tools, and says how to start its Python."""

    site_packages = f"lib/python{PYTHON}/site-packages"
    packages = (
        "pip",
        "scipy",
        "dask[array]",
        *GROUPS["test"],
    )  # `distributed` hangs on Wine's clock
    bare_packages = ()  # installed without their dependencies
    cpu_builds = ("baseline",)
    tools = ()  # each a command, and the Debian packages that it takes

    def __init__(self):
        self.folder = ROOT / "build" / type(self).__name__.lower()
        self.prefix = self.folder / "python"

    def check_tools(self):
        missing = [package for tool, package in self.tools if not shutil.which(tool)]
        faults = [f"Install these Debian packages: {' '.join(missing)}"] if missing else []
        if not shutil.which("micromamba"):
            faults.append("Install micromamba, which fetches the platform's Python.")
        if faults:
            sys.exit("\n".join(faults))

    def fetch_python(self):
        packages = [f"numpy=={importlib.metadata.version('numpy')}", *self.packages]
        receipt, order = (
            self.folder / "receipt.txt",
            " ".join([PYTHON, *packages, *self.bare_packages]),
        )
        if receipt.exists() and receipt.read_text() == order:
            return
        shutil.rmtree(self.prefix, ignore_errors=True)
        where = ["--prefix", self.prefix, "--platform", self.conda_platform]
        channel = ["--override-channels", "--channel", "conda-forge"]
        without_pip = os.environ | {"MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY": "false"}
        run("micromamba", "create", "--yes", *where, *channel, f"python={PYTHON}", env=without_pip)
        tags = [f"--platform={tag}" for tag in self.wheel_tags]
        target = ["--target", self.prefix / self.site_packages, "--upgrade", "--no-compile"]
        install = [*PIP, "install", "--only-binary=:all:", *tags, *target]
        run(*install, *packages)
        for package in self.bare_packages:
            run(*install, "--no-deps", package)
        receipt.write_text(order)

    def describe_python(self):
        """Return the options and variables that make Meson build for the platform's Python."""
        (data,) = self.prefix.glob(f"lib/python{PYTHON}/_sysconfigdata__*.py")
        (folder := self.folder / "sysconfig").mkdir(exist_ok=True)
        shutil.copy(data, folder / "_sysconfigdata_cross.py")
        return [], {"PYTHONPATH": str(folder), "_PYTHON_SYSCONFIGDATA_NAME": "_sysconfigdata_cross"}

    def build(self):
        compiler = ["ccache", *self.compiler] if shutil.which("ccache") else list(self.compiler)
        numpy_include = self.prefix / self.site_packages / "numpy/_core/include"
        (cross_file := self.folder / "cross.ini").write_text(
            f"[binaries]\nc = {compiler}\n"
            f"[properties]\nneeds_exe_wrapper = true\nnumpy-include-dir = '{numpy_include}'\n"
            f"[host_machine]\nsystem = '{self.system}'\nendian = 'little'\n"
            f"cpu_family = '{self.cpu}'\ncpu = '{self.cpu}'\n"
        )
        options, variables = self.describe_python()
        env = os.environ | variables | {"_PYTHON_HOST_PLATFORM": self.python_platform}
        return build_wheel(self.folder, f"--cross-file={cross_file}", *options, env=env)

    def test(self, wheel, arguments):
        """Install the wheel with the platform's own pip, and return pytest's worst exit status."""
        python, variables = self.start_python()
        env = os.environ | variables | {"PYTHONSAFEPATH": "1"}  # the source must not hide the wheel
        install = ["install", "--no-index", "--no-deps", "--force-reinstall", wheel.name]
        run(*python, "-m", "pip", "--isolated", *install, folder=wheel.parent, env=env)
        statuses = []
        for build in self.cpu_builds:
            env["SPARSEKIT_CPU"] = "baseline" if build == "baseline" else ""
            print(run(*python, "-c", "import sparsekit as sk; sk.show_config()", env=env))
            sys.stdout.flush()
            pytest = [*python, "-m", "pytest", *PYTEST_OPTIONS, *arguments]
            statuses.append(run_through_pipes(pytest, env))
        return max(statuses, key=abs)


class Windows(Platform):
    tools = (("x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64"), ("wine", "wine wine64"))
    compiler = ("x86_64-w64-mingw32-gcc",)
    system, cpu = "windows", "x86_64"
    conda_platform, python_platform, wheel_tags = "win-64", "win-amd64", ("win_amd64",)
    site_packages = "Lib/site-packages"
    # pip reads markers as for Linux. It would miss the first two, and give PyTorch CUDA's packages.
    packages = (*Platform.packages, "colorama", "tzdata", "filelock", "jinja2", "networkx")
    packages += ("setuptools", "sympy", "typing-extensions")
    bare_packages = tuple(name for name in GROUPS["bridges"] if name.startswith("torch"))
    cpu_builds = ("best", "baseline")

    def describe_python(self):
        tag = PYTHON.replace(".", "")
        details = {
            "schema_version": "1.0",
            "base_prefix": str(self.prefix),
            "platform": self.python_platform,
            "language": {"version": PYTHON},
            "implementation": {"name": "cpython"},
            "abi": {
                "flags": [],
                "extension_suffix": f".cp{tag}-win_amd64.pyd",
                "stable_abi_suffix": ".pyd",
            },
            "libpython": {"dynamic": f"python{tag}.dll", "link_extensions": True},
            "c_api": {"headers": "include"},
        }
        (path := self.folder / "build-details.json").write_text(json.dumps(details))
        return [f"-Dpython.build_config={path}"], {}

    def start_python(self):
        # Wine's WMI crashes the `platform` module, which does without it if it must.
        no_wmi = "import sys; sys.modules['_wmi'] = None\n"
        (self.prefix / self.site_packages / "no_wmi.pth").write_text(no_wmi)
        return ["wine", self.prefix / "python.exe"], {
            "WINEPREFIX": str(self.folder / "wine"),
            "WINEPATH": str(self.prefix / "Library/bin"),
            # Microsoft's own C and C++ libraries; no .NET, browser or debugger.
            "WINEDLLOVERRIDES": "ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;"
            "mscoree,mshtml,winedbg.exe=",
            "KMP_AFFINITY": "disabled",  # or PyTorch's OpenMP asks what Wine cannot answer
            "WINEDEBUG": "-all",
        }


class Aarch64(Platform):
    tools = (
        ("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"),
        ("qemu-aarch64", "qemu-user"),
    )
    compiler = ("aarch64-linux-gnu-gcc",)
    system, cpu = "linux", "aarch64"
    conda_platform, python_platform = "linux-aarch64", "linux-aarch64"
    wheel_tags = ("manylinux_2_28_aarch64", "manylinux2014_aarch64")

    def start_python(self):
        # The script is Python's `sys.executable` too, so the tests can start more interpreters.
        script = self.prefix / "bin/emulated-python"
        emulator = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"]
        command = shlex.join([*emulator, "-0", str(script), str(self.prefix / "bin/python3")])
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        script.chmod(0o755)
        return [script], {"LD_LIBRARY_PATH": str(self.prefix / "lib"), "SPARSEKIT_EMULATED": "1"}


class MacOS(Platform):
    compiler = (sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-macos.11.0")
    system, cpu = "darwin", "aarch64"
    conda_platform, python_platform = "osx-arm64", "macosx-11.0-arm64"
    wheel_tags = ("macosx_14_0_arm64",)
    packages = ()

    def describe_python(self):
        options, variables = super().describe_python()
        return options, variables | {"MACOSX_DEPLOYMENT_TARGET": "11.0"}

    def test(self, wheel, arguments):
        print("Every module compiled and linked. Nothing on Linux can run them.")
        return 0


def run_through_pipes(command, env):
    """Run with plain pipes for the standard streams, since Wine cannot use every kind of file."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, env=env, bufsize=0, **pipes) as process:
        process.stdin.close()
        while output := process.stdout.read(4096):
            os.write(sys.stdout.fileno(), output)
    return process.returncode


def main(name="", *arguments):
    platforms = {kind.__name__.lower(): kind for kind in Platform.__subclasses__()}
    if name not in platforms:
        sys.exit(__doc__)
    platform = platforms[name]()
    platform.check_tools()
    platform.fetch_python()
    return platform.test(platform.build(), arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
