"""Each tensor operation beside its dense equivalent.

An operation takes a generator, a tensor and its dense form. It returns its result and NumPy's, or
None if it does not apply, and asserts by itself whatever it promises about the entries' order.
"""

from tensor_checks import arithmetic, selection, structure  # noqa: F401
