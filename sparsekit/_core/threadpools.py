"""Let threadpoolctl limit our threads, without importing it for programs that do not.

It has no way to find a library that has not registered, so we wait for its import.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from sparsekit._core.version import __version__
from sparsekit._kernels.runtime import pool

_NAME = "threadpoolctl"


class _Watcher:
    """Finds the module as the other finders would, and reports it once it has been run."""

    def __init__(self, report: Callable[[ModuleType], None]) -> None:
        self._report = report

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _NAME:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _ReportingLoader(spec.loader, self._report)  # type: ignore[assignment]
                return spec
        return None


class _ReportingLoader:
    def __init__(self, loader: Any, report: Callable[[ModuleType], None]) -> None:
        self._loader, self._report = loader, report

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._report(module)


def register(set_num_threads: Callable[[int], None]) -> None:
    """Register with threadpoolctl now if it is loaded, and otherwise when it is."""

    def add_controller(threadpoolctl: Any) -> None:
        if not hasattr(threadpoolctl, "register"):  # before version 3.2
            return

        class Controller(threadpoolctl.LibController):  # type: ignore[misc]
            user_api = internal_api = "sparsekit"
            filename_prefixes = ("pool",)
            check_symbols = ("sparsekit_pool",)

            def get_num_threads(self) -> int:
                return pool.get_process_limit()

            def set_num_threads(self, num_threads: int) -> None:
                set_num_threads(max(num_threads, 1))

            def get_version(self) -> str:
                return __version__

        threadpoolctl.register(Controller)

    if _NAME in sys.modules:
        add_controller(sys.modules[_NAME])
    else:
        sys.meta_path.insert(0, _Watcher(add_controller))
