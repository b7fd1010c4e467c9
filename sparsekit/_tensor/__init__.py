"""SparseTensor: its storage, a module for each group of operations, and the class."""
