"""Threads, scratch memory, and all that knows an operating system, a compiler or a CPU."""
