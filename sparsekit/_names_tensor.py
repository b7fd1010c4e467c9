from sparsekit._tensor.tensor import diags

__all__ = ["diags"]
