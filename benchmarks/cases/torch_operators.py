"""The PyTorch operators, and the stand-in for torch_scatter."""

CASES = []
