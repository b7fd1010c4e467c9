"""Make the engine take one strategy, whatever the size of the input."""

import contextlib

from sparsekit._engine.plan import Strategy, watching

STRATEGIES = list(Strategy)


@contextlib.contextmanager
def force(strategy):
    """Choose `strategy` wherever it is legal, and fail unless it was so at least once."""
    with watching(strategy) as choices:
        yield strategy
    assert strategy in choices, f"{strategy.name} never ran"
