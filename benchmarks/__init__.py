"""Race sparsekit against every installed peer: ``python -m benchmarks --help``.

To add a case, add a line to the ``CASES`` of a module in `benchmarks.cases`. For a new
operation, write a builder beside it: a function ``(rng, op, **params)`` that makes the inputs
and returns a `benchmarks.case.Race`. To add a peer, start in `benchmarks.libraries`.
"""
