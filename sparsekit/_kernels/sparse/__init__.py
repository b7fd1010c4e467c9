"""Work on the structure of sparse tensors."""

from sparsekit._kernels import load

load(__name__, "lines", "reshaping", "transposing", "ufuncs", "union")
