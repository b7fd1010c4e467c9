# The compiled modules above the kernels, which are built once.
