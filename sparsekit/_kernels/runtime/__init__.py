"""Threads, scratch memory, and all that knows an operating system, a compiler or a CPU."""

from sparsekit._kernels import load

load(__name__, "blocks", "scratch", "pool")
