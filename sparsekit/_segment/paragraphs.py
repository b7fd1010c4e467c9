"""The docstring paragraphs that the segment functions share."""

from sparsekit._core.docstrings import with_paragraphs

documented = with_paragraphs(
    arguments="""
data : array_like
    The values.
segment_ids : array_like of int, or Segments
    The segment of each slice of `data` along `axis`, in any order. n-D ids cover that many axes
    from `axis` on.
num_segments : int, optional
    By default the largest id + 1, or 0 without ids.
axis : int
    The first axis that the ids cover.
""",
    fill_value="""
fill_value : scalar, optional
    The result for empty segments, and only for those. It must fit the result's dtype.
""",
    dtype="""
dtype : dtype, optional
    The result's dtype. An integer result that does not fit is an `OverflowError`, unless the
    dtype has 64 bits.
""",
    ddof="""
ddof : float
    The divisor is the count minus `ddof`. The result is NaN unless that is positive.
""",
    skipna="""
skipna : bool
    Treat NaN and NaT as absent, in each column by itself. A segment with nothing left is empty.
""",
    weights="""
weights : array_like, optional
    Real factors, of the shape of the ids or of the data. Floating data keeps its dtype; otherwise
    NumPy's promotion applies.
""",
    mode="""
mode : {"raise", "drop"}
    Whether an id out of range, which includes any negative id, is an `IndexError` or is skipped.
""",
    reduced="""
ndarray
    The shape of `data`, with the covered axes replaced by one of length `num_segments`.
""",
)
