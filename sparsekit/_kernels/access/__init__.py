"""Read indexes and terms of any dtype and layout, a block at a time."""

from sparsekit._kernels import load

load(__name__, "flags", "tables", "index", "terms", "claims")
