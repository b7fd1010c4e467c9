"""Race sparsekit against every installed peer: ``python -m benchmarks --help``.

To add a case, add a line to the ``CASES`` of a module in `benchmarks.cases`. For a new
operation, write a builder beside it: a function ``(rng, op, **params)`` that makes the inputs
and returns a `benchmarks.case.Race`. To add a peer, start in `benchmarks.libraries`.

A whole job is a case of the family "jobs". It goes from the objects that a user has to those they
want, and its size is its parameter ``n``, which ``--scale`` multiplies.
"""
