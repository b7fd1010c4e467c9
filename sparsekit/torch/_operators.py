"""The operators that gradient rules and the public functions call beside their own."""

import torch

from sparsekit._gradients import primitives
from sparsekit._segment.reductions import segment_count
from sparsekit.torch import _indexing
from sparsekit.torch._families import (
    Gathered,
    Segmented,
    Shaped,
    bag_rows,
    expanded,
    length_of,
    like_data,
    pair_heads,
    pair_rows,
    reduced,
)
from sparsekit.torch._registration import Operator

COUNT = Operator(segment_count, Shaped(lambda given: (length_of(given["num_segments"]),)))
EXPAND = Operator(primitives.segment_expand, Segmented(expanded))
CLIP_ROWS = Operator(primitives.clip_rows, Segmented(like_data))
PAIR_DOTS = Operator(primitives.pair_dots, Gathered(pair_heads))
CHECKED_IDS = Operator(
    _indexing.checked_ids, Shaped(lambda given: tuple(given["segment_ids"].shape))
)
RANGE_IDS = Operator(
    _indexing.range_ids,
    Shaped(lambda given: (*given["offsets"].shape[:-1], given["length"]), torch.int64),
)
FIRST_EXTREMES = Operator(primitives.segment_first_extremes, Segmented(reduced), n_results=2)
OFFSET_IDS = Operator(_indexing.offset_ids, Shaped(lambda given: (length_of(None),), torch.int64))

Operator(primitives.times, Segmented(like_data))
Operator(primitives.segment_scale, Segmented(like_data))
Operator(primitives.segment_deductions, Segmented(like_data))
Operator(primitives.segment_matches, Segmented(like_data))
Operator(primitives.segment_products_before, Segmented(like_data))
Operator(primitives.segment_carry, Segmented(like_data))
Operator(primitives.segment_quantile_positions, Segmented(reduced), n_results=3)
Operator(primitives.pair_sums, Gathered(bag_rows))
Operator(primitives.pair_extremes, Gathered(bag_rows), n_results=2)
Operator(primitives.pair_matches, Gathered(pair_rows))
Operator(
    primitives.distinct_ids,
    Shaped(lambda given: [(length_of(None),), tuple(given["segment_ids"].shape)]),
    n_results=2,
)
Operator(
    _indexing.cell_ids,
    Shaped(lambda given: tuple(given["indices"].shape[:-1]) or (1,), torch.int64),
)
