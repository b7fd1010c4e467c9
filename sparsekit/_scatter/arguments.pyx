"""From the arguments of a scatter or a gather to the engine."""

cimport numpy as cnp

import numpy as np

from sparsekit._core.arguments cimport as_array, as_integer, as_integer_array, as_shape, drops
from sparsekit._engine cimport layout, moving, scattering
from sparsekit._engine.indexes cimport flatten
from sparsekit._engine.reducing cimport result_dtype
from sparsekit._kernels.access.index cimport Index, new_index
from sparsekit._kernels.runtime.common cimport intp

from sparsekit._core.columns import read_columns
from sparsekit._core.dtypes import FLOAT64, INTEGER, family, fit_scalar, is_number, is_truncated
from sparsekit._engine.reductions import DIFFERENCE, SUM

cnp.import_array()


cdef cnp.ndarray unshared(cnp.ndarray array, cnp.ndarray target):
    """Return `array`, or a copy of it if writing to `target` could change it."""
    if target is None or (
        cnp.PyArray_FLAGS(array) & cnp.PyArray_FLAGS(target) & cnp.NPY_ARRAY_OWNDATA
        and array is not target
    ):
        return array
    return array.copy() if np.may_share_memory(array, target) else array


cdef bint are_alike(columns) except -1:
    """Tell whether this is a plain tuple of integer arrays that need no broadcasting."""
    if type(columns) is not tuple or not columns:
        return False
    for column in <tuple>columns:
        if not (cnp.PyArray_CheckExact(column) and cnp.PyArray_ISINTEGER(column)):
            return False
        if not cnp.PyArray_SAMESHAPE(column, (<tuple>columns)[0]):
            return False
    return True


cdef read_points(indices):
    """Return a tuple of columns, or an array of shape (..., depth)."""
    columns = None
    if isinstance(indices, tuple):
        columns = indices if are_alike(indices) else read_columns(indices)
    return as_integer_array(indices, "indices") if columns is None else columns


cdef tuple index_points(points, tuple shape, bint drop, str name, cnp.ndarray target):
    """Return an index into the leading axes of `shape`, and the shape of the batch of points."""
    cdef bint has_columns = type(points) is tuple
    cdef cnp.ndarray array = points[0] if has_columns else unshared(points, target)
    cdef int n_axes = cnp.PyArray_NDIM(array) - (not has_columns)
    cdef intp depth = len(points) if has_columns else cnp.PyArray_DIM(array, n_axes)
    cdef intp[2] flat_shape = [layout.span(array, 0, n_axes), depth]
    if depth > len(shape):
        given = f"{depth} columns" if has_columns else f"shape {(<object>array).shape}"
        raise ValueError(
            f"indices has {given}, so {depth} coordinates per index; "
            f"expected at most {len(shape)}, for {name} of shape {shape}"
        )
    cdef tuple limits = shape[:depth]
    if has_columns:
        flat = tuple(
            [layout.reshaped(unshared(column, target), 1, flat_shape) for column in points]
        )
    else:
        flat = layout.reshaped(array, 2, flat_shape)
    index = new_index(flat, limits, drop, ("indices", points, limits, True))
    return index, layout.shape_of(array, 0, n_axes)


cpdef tuple read_coordinates(indices, tuple shape, mode, updates, cnp.ndarray target=None):
    """Return the index of a scatter into `shape`, and the shape of its batch of indices."""
    points = read_points(indices)
    if type(points) is not tuple and cnp.PyArray_NDIM(points) < 2:
        if points.shape != (0,):
            raise ValueError(
                f"indices has shape {points.shape}; expected (..., depth) with at least two axes. "
                "For positions along the first axis, pass indices[:, None]"
            )
        depth = max(0, len(shape) - max(updates.ndim - 1, 0))  # `[]` has none of its own
        points = points.reshape(0, depth)
    return index_points(points, shape, drops(mode), "a target", target)


cpdef cnp.ndarray as_update_rows(cnp.ndarray updates, tuple batch_shape, tuple slice_shape):
    """Return `updates` as a table with a row per index."""
    cdef tuple shape = batch_shape + slice_shape
    if cnp.PyArray_NDIM(updates) != len(shape) or not layout.has_shape(updates, 0, shape):
        updates = broadcast_updates(updates, shape, 0 in batch_shape)
    return layout.as_table(updates, 0, len(batch_shape))


cdef broadcast_updates(updates, tuple shape, bint is_empty):
    if updates.shape == (0,) and is_empty:
        return updates.reshape(shape)
    if updates.ndim and (
        updates.ndim != len(shape)
        or any([m != 1 and m != n for m, n in zip(updates.shape, shape)])
    ):
        raise ValueError(
            f"updates has shape {updates.shape}; expected {shape}, which is indices.shape[:-1] "
            "+ the shape of a slice, or that with axes of length 1, or a scalar"
        )
    return np.broadcast_to(updates, shape)


cdef check_arithmetic(reduction, cnp.dtype dtype, str name):
    if dtype.kind == b"m" or dtype.kind == b"M":
        family(dtype, name)
    result_dtype(reduction, dtype, name)
    if dtype.kind == b"b" and reduction is DIFFERENCE:
        raise TypeError(f"{name} has dtype bool, which has no subtraction; expected numbers")


def scatter_new(indices, updates, shape, mode):
    cdef cnp.ndarray values = as_array(updates, "updates")
    check_arithmetic(SUM, values.descr, "updates")
    cdef tuple lengths = as_shape(shape, "shape")
    cdef Index index
    try:
        index, batch_shape = read_coordinates(indices, lengths, mode, values)
    except OverflowError:  # of the number of cells
        layout.empty(lengths, values.descr)  # words the refusal
        raise
    rows = as_update_rows(values, batch_shape, lengths[index.view.n_axes :])
    return scattering.sums(lengths, values.descr, index, rows)


def scatter_into(reduction, target, indices, updates, mode):
    """Combine the updates with `target`, or without a reduction overwrite it."""
    if not cnp.PyArray_Check(target):
        raise TypeError(f"target is a {type(target).__name__}; expected a NumPy array to change")
    cdef cnp.ndarray array = as_array(target, "target")
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("target is read-only; expected an array that can be changed in place")
    if reduction is not None:
        check_arithmetic(reduction, array.descr, "target")
    cdef cnp.ndarray values = as_array(updates, "updates")
    if values.descr is not array.descr:
        values = cast_updates(updates, values, array.descr, reduction is None)
    values = unshared(values, array)
    cdef tuple shape = layout.shape_of(array, 0, cnp.PyArray_NDIM(array))
    cdef Index index
    index, batch_shape = read_coordinates(indices, shape, mode, values, array)
    rows = as_update_rows(values, batch_shape, shape[index.view.n_axes :])
    if reduction is None:
        moving.put(array, index, rows)
    else:
        scattering.merge(array, reduction, index, rows)
    return target


cpdef tuple read_gathered(tuple shape, indices, batch_dims):
    """Return the points of a gather from an array of `shape`, and the number of batch axes."""
    points = read_points(indices)
    n_batch = as_integer(batch_dims, "batch_dims")
    if type(points) is not tuple and cnp.PyArray_NDIM(points) < 2:
        if points.shape == (0,) and not hasattr(indices, "dtype"):  # `[]` means no indices
            points = points.reshape(0, len(shape))
        if points.ndim == 0:
            raise ValueError(f"indices is the scalar {points}; expected shape (..., depth)")
    if n_batch:
        given = points[0].shape if type(points) is tuple else points.shape
        most = min(len(given) - (type(points) is not tuple), len(shape))
        if not 0 <= n_batch <= most:
            raise ValueError(
                f"batch_dims is {n_batch}; expected a value from 0 to {most} "
                f"for indices of shape {given} and params of shape {shape}"
            )
        if given[:n_batch] != shape[:n_batch]:
            raise ValueError(
                f"indices has the batch shape {given[:n_batch]}; expected {shape[:n_batch]}, "
                "like params"
            )
    return points, n_batch


def batch_columns(batch_shape, n_batch):
    """Return the coordinates, along the first `n_batch` axes, of every item of a batch."""
    grids = np.indices(batch_shape, sparse=True)[:n_batch] if n_batch else ()
    return tuple([np.broadcast_to(grid, batch_shape).reshape(-1) for grid in grids])


cpdef tuple gather_index(tuple shape, indices, batch_dims, mode):
    """Return the index of a gather from an array of `shape`, and the shape of its batch."""
    points, n_batch = read_gathered(shape, indices, batch_dims)
    index, batch_shape = index_points(points, shape[n_batch:], drops(mode), "params", None)
    if n_batch:
        own = index.columns if type(points) is tuple else tuple(index.columns.T)
        columns = batch_columns(batch_shape, n_batch) + own
        index = Index(columns, shape[:n_batch] + index.limits, index.drop, index.origin)
    return index, batch_shape


def gather(params, indices, batch_dims, fill_value, mode):
    cdef cnp.ndarray array = as_array(params, "params")
    cdef tuple shape = layout.shape_of(array, 0, cnp.PyArray_NDIM(array))
    index, batch_shape = gather_index(shape, indices, batch_dims, mode)
    out = moving.take(array, index, batch_shape)
    if fill_value is not None:
        fill = fit_scalar(fill_value, out.dtype, "fill_value")
        if index.drop:
            out[flatten(index).reshape(batch_shape) < 0] = fill
    return out


def cast_updates(updates, array, dtype, is_copied):
    """Return `array`, which NumPy made of `updates`, fit for a target of `dtype`.

    Floats that are to be combined stay as they are, so that the result is rounded only once.
    """
    if array.dtype == dtype:
        return array
    if not hasattr(updates, "dtype"):
        array = _read_python_values(updates, array, dtype)
    are_numbers = is_number(dtype) and is_number(array.dtype)
    if not is_copied:
        family(array.dtype, "updates")
    if not (
        family(array.dtype) <= family(dtype)
        if are_numbers
        else np.can_cast(array.dtype, dtype, "same_kind")
    ):
        raise TypeError(
            f"updates has dtype {array.dtype}; expected one that casts to the target's {dtype} "
            "by the 'same_kind' rule"
        )
    if are_numbers and family(dtype) == INTEGER:
        _check_range(array, dtype)
    elif not is_copied:
        return array
    cast = array.astype(dtype)
    if is_truncated(array, cast):
        raise ValueError(f"updates has a string that is too long for the target's dtype {dtype}")
    return cast


def _read_python_values(updates, guess, dtype):
    """Correct NumPy's `guess` at Python values where it misreads them for a target of `dtype`."""
    if guess.size == 0:
        return guess.astype(dtype)
    if dtype.kind == "O":  # the guess makes numbers into strings if there is one among them
        return np.asarray(updates, object)
    # Integers that no one 64-bit dtype holds are guessed to be floats or objects.
    is_integer_target = dtype.kind in "iu"
    if is_number(dtype) and guess.dtype.kind in ("fO" if is_integer_target else "O"):
        items = np.asarray(updates, object)
        if all(isinstance(item, int) for item in items.flat):
            if is_integer_target:
                _check_range(items, dtype)
            return items.astype(dtype if is_integer_target else FLOAT64)
    return guess


def _check_range(updates, dtype):
    if updates.size and not np.can_cast(updates.dtype, dtype):
        limits = np.iinfo(dtype)
        for value in (int(updates.min()), int(updates.max())):
            if not limits.min <= value <= limits.max:
                raise OverflowError(
                    f"updates holds {value}; expected values in [{limits.min}, {limits.max}], "
                    f"the range of the target's dtype {dtype}"
                )
