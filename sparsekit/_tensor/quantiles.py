"""Quantiles of a tensor over segments of an axis, implicit zeros included."""

from typing import Any

import numpy as np

from sparsekit._core.typing import Array
from sparsekit._engine import ranking
from sparsekit._engine.groups import Groups
from sparsekit._tensor.by_segment import map_segments
from sparsekit._tensor.joining import stack
from sparsekit._tensor.lines import Lines
from sparsekit._tensor.masking import eliminate_zeros
from sparsekit._tensor.order import without_repeats
from sparsekit._tensor.shaping import reshape
from sparsekit._tensor.storage import Tensor


def segment_quantiles(
    tensor: Tensor,
    segments: Groups,
    axis: int,
    n_axes: int,
    levels: Array,
    method: str,
    skipna: bool,
    fill_value: Any,
) -> Tensor:
    """Return the canonical tensor of the quantiles that are not 0, with the levels' axes first."""
    flat = levels.reshape(-1) if levels.size else np.zeros(1)  # one level gives the shape and dtype
    options: dict[str, Any] = {"skipna": skipna, "fill_value": fill_value}

    def evaluate(lines: Lines) -> list[Array]:
        zeros = lines.zeros
        return [
            *ranking.quantiles(lines.values, lines.groups, flat, method, zeros=zeros, **options)
        ]

    names = ["quantile"] * len(flat)
    parts = map_segments(
        without_repeats(tensor), names, evaluate, segments, axis, n_axes, fill_value
    )
    stacked: Any = stack([eliminate_zeros(part) for part in parts])
    result: Tensor = reshape(stacked[: levels.size], levels.shape + parts[0].shape)
    return result
