"""Which items each segment has: its first and last, and whether any or all are true."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from sparsekit._core.typing import Array, Mode
from sparsekit._engine.reductions import ALL, ANY, FIRST, LAST
from sparsekit._segment.dense import reduce_by_segment
from sparsekit._segment.paragraphs import documented
from sparsekit._segment.segments import Segments
from sparsekit._tensor.tensor import SparseTensor


@documented
def segment_first(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return each segment's first item, in the order of the data.

    Any dtype will do. Empty segments give NaN or NaT, or else the dtype's zero. Among objects,
    `skipna` also skips None.

    Parameters
    ----------
    {arguments}
    {skipna}
    {fill_value}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_first(["a", "b", "c"], [1, 0, 1])
    array(['b', 'a'], dtype='<U1')
    """
    return reduce_by_segment(FIRST, data, segment_ids, num_segments, axis, skipna, fill_value, mode)


@documented
def segment_last(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Return each segment's last item, in the order of the data.

    Any dtype will do. Empty segments give NaN or NaT, or else the dtype's zero. Among objects,
    `skipna` also skips None.

    Parameters
    ----------
    {arguments}
    {skipna}
    {fill_value}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_last([1, 2, np.nan], [0, 0, 0], 2, skipna=True)
    array([ 2., nan])
    """
    return reduce_by_segment(LAST, data, segment_ids, num_segments, axis, skipna, fill_value, mode)


@documented
def segment_any(
    data: ArrayLike | SparseTensor,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Any:
    """Tell whether any item of each segment is not zero.

    Empty segments give False. NaN is not zero. A `SparseTensor` gives a `SparseTensor`.

    Parameters
    ----------
    {arguments}
    {skipna}
    {fill_value}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_any([0, 3, 0], [0, 0, 1])
    array([ True, False])
    """
    return reduce_by_segment(ANY, data, segment_ids, num_segments, axis, skipna, fill_value, mode)


@documented
def segment_all(
    data: ArrayLike,
    segment_ids: ArrayLike | Segments,
    num_segments: int | None = None,
    *,
    axis: int = 0,
    skipna: bool = False,
    fill_value: Any = None,
    mode: Mode = "raise",
) -> Array:
    """Tell whether all items of each segment are not zero.

    Empty segments give True. NaN is not zero.

    Parameters
    ----------
    {arguments}
    {skipna}
    {fill_value}
    {mode}

    Returns
    -------
    {reduced}

    Examples
    --------
    >>> sk.segment_all([0, 3, 2], [0, 0, 1], 3)
    array([False,  True,  True])
    """
    return reduce_by_segment(ALL, data, segment_ids, num_segments, axis, skipna, fill_value, mode)
