"""Make the engine take one strategy, whatever the size of the input."""

from sparsekit._engine import strategy

IMMEDIATE = "immediate"
STRATEGIES = [
    strategy.DIRECT,
    strategy.PARTITIONED,
    strategy.GROUPED,
    strategy.RELABELLED,
    IMMEDIATE,
]


def _is_legal(name, data, is_plain, merge):
    if name is strategy.PARTITIONED:
        return is_plain and (
            data.ndim == 1 or (data.ndim == 2 and data.shape[1] <= strategy.LANE_WIDTH)
        )
    return merge if name is strategy.RELABELLED else name is not IMMEDIATE


def force(monkeypatch, name):
    """Choose `name` where it is legal, and leave the choice to the engine elsewhere."""
    usual = strategy.choose

    def choose(data, groups, is_plain, merge):
        is_legal = _is_legal(name, data, is_plain, merge)
        return name if is_legal else usual(data, groups, is_plain, merge)

    monkeypatch.setattr(strategy, "choose", choose)
    monkeypatch.setattr(strategy, "prefers_immediate", lambda *_: name is IMMEDIATE)
    if name is IMMEDIATE:
        monkeypatch.setattr(strategy, "SMALL", 0)
    return name
