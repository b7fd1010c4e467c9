from sparsekit._segment.ranking import (
    segment_median,
    segment_nunique,
    segment_quantile,
    segment_rank,
    segment_topk,
)

__all__ = ["segment_median", "segment_nunique", "segment_quantile", "segment_rank", "segment_topk"]
