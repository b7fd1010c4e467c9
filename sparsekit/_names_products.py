from sparsekit._tensor.products import einsum, tensordot

__all__ = ["einsum", "tensordot"]
