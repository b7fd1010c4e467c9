"""The reducers, and a module for each strategy."""

from sparsekit._kernels import load

load(__name__, "cells", "summary", "results", "totals", "direct", "immediate", "tiles", "grouped")
