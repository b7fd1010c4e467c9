"""Drive the kernels on checked arguments: choose a strategy, allocate, report faults."""
