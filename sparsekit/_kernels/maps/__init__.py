"""Kernels with one result per entry."""

from sparsekit._kernels import load

load(__name__, "entrywise", "running", "arrays")
