"""Work on the structure of sparse tensors."""

from sparsekit._kernels import load

load(__name__, "lines", "lookups", "repeats", "reshaping", "transposing", "ufuncs", "union")
