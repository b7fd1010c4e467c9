"""Gradients. Each rule is written once, as calls of other operations, for NumPy and PyTorch."""
