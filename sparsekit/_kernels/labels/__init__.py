"""Turn keys and bins into segment ids, and ids into their segments' values."""

from sparsekit._kernels import load, ranking  # noqa: F401 (its modules are cimported)

load(__name__, "counting", "hashing", "alphabet", "bins", "expanding")
