"""The registry of contenders: how to load, limit, feed and call each library."""

import gc
import importlib
import importlib.metadata
import os
from functools import partial

import numpy as np

OURS = "sparsekit"


class Library:
    """A library that takes NumPy arrays and computes eagerly."""

    def __init__(self, module, distribution, *, compiles=False):
        self._module_name = module
        self._distribution = distribution
        self.compiles = compiles  # if so, the time of a first call means nothing
        self.is_cold = True

    def load(self, threads):
        self.module = importlib.import_module(self._module_name)
        self._configure(threads)

    @property
    def version(self):
        top = importlib.import_module(self._module_name.partition(".")[0])
        return getattr(top, "__version__", None) or importlib.metadata.version(self._distribution)

    def prepare(self, entry, in_place=False):
        """Convert an entry's arguments, and return the call to time."""
        args = list(entry.args)
        if in_place:
            args[0] = np.copy(args[0])
        return self._bind(partial(entry.function, self.module), self._convert(args), in_place)

    def _convert(self, arg):
        if isinstance(arg, np.ndarray):
            return self._from_numpy(arg)
        if isinstance(arg, list):
            return [self._convert(item) for item in arg]
        return arg(self.module) if callable(arg) else arg

    def _configure(self, threads):
        pass

    def _from_numpy(self, array):
        return array

    def _bind(self, function, args, in_place):
        return partial(function, *args)


class Threaded(Library):
    def _configure(self, threads):
        self.module.set_num_threads(threads)


class Torch(Threaded):
    def _from_numpy(self, array):
        return self.module.from_numpy(array)


class TensorFlow(Library):
    def load(self, threads):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        super().load(threads)

    def _configure(self, threads):
        self.module.config.set_visible_devices([], "GPU")
        self.module.config.threading.set_intra_op_parallelism_threads(threads)

    def _from_numpy(self, array):
        return self.module.constant(array)

    def _bind(self, function, args, in_place):
        if in_place:
            args[0] = self.module.Variable(args[0])
        return partial(function, *args)


class Jax(Library):
    def _configure(self, threads):
        self.module.config.update("jax_platforms", "cpu")
        self.module.config.update("jax_enable_x64", True)

    def _from_numpy(self, array):
        return self.module.numpy.array(array)

    def _bind(self, function, args, in_place):
        wait = self.module.block_until_ready
        # Donating a buffer and taking it back is JAX's way to work in place.
        jitted = self.module.jit(function, donate_argnums=(0,) if in_place else ())

        def call():
            result = jitted(*args)
            if in_place:
                args[0] = result
            return wait(result) if isinstance(result, tuple) else result.block_until_ready()

        return call


class GraphBlas(Library):
    def _configure(self, threads):
        self.module.ss.config["nthreads"] = threads

    def _bind(self, function, args, in_place):
        def call():
            result = function(*args)
            # GraphBLAS may put work off until a result is read.
            for part in result if isinstance(result, tuple | list) else [result]:
                if isinstance(part, self.module.Matrix | self.module.Vector):
                    part.wait()
            return result

        return call


class TorchScatter(Library):
    def _configure(self, threads):
        self._torch = importlib.import_module("torch")
        self._torch.set_num_threads(threads)

    def _from_numpy(self, array):
        return self._torch.from_numpy(array)


# Those that set no thread count here read it from the variables of `machine.limit_threads`.
LIBRARIES = {
    OURS: Threaded("sparsekit", "sparsekit"),
    "numpy": Library("numpy", "numpy"),
    "scipy": Library("scipy.sparse", "scipy"),
    "pandas": Library("pandas", "pandas"),
    "torch": Torch("torch", "torch"),
    "jax": Jax("jax", "jax", compiles=True),
    "tensorflow": TensorFlow("tensorflow", "tensorflow"),
    "groupies": Library("numpy_groupies.aggregate_numba", "numpy-groupies", compiles=True),
    "pydata": Library("sparse", "sparse", compiles=True),
    "numba": Threaded("numba", "numba", compiles=True),
    "numbagg": Library("numbagg", "numbagg", compiles=True),
    "flox": Library("flox", "flox", compiles=True),
    "polars": Library("polars", "polars"),
    "graphblas": GraphBlas("graphblas", "python-graphblas"),
    "torch_scatter": TorchScatter("torch_scatter", "torch-scatter"),
}


class Registry:
    """Imports each library when a case first needs it. `peers` limits those that race."""

    def __init__(self, threads, peers=None):
        if unknown := set(peers or ()) - set(LIBRARIES):
            raise SystemExit(f"unknown peers {sorted(unknown)}; choose from {list(LIBRARIES)}")
        self._threads = threads
        self._left_out = set() if peers is None else set(LIBRARIES) - {OURS, *peers}
        self.versions = {}  # None for a library that is not installed
        self.get(OURS)

    def get(self, name):
        """The loaded library, or None if it is not installed. Ours must be."""
        library = LIBRARIES[name]
        if name not in self.versions:
            try:
                library.load(self._threads)
            except ImportError:
                if name == OURS:
                    raise
                self.versions[name] = None
            else:
                self.versions[name] = library.version
                gc.freeze()  # or every collection would walk the peers' millions of objects
        return library if self.versions[name] else None

    def racing(self, name):
        return self.get(name) if name not in self._left_out else None
