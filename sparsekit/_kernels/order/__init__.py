"""Scan, partition and sort keys."""

from sparsekit._kernels import load

load(__name__, "keys", "partition", "sorting")
