"""Load TensorFlow when a test first needs it, and read its results as plain arrays."""

import functools
import warnings
from pathlib import Path

import numpy as np
import pytest

import sparsekit as sk

PAGE = Path(__file__).parents[1] / "docs" / "migration" / "tensorflow.rst"


@functools.cache
def _load():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("tensorflow", reason="comparing with TensorFlow needs it")


class _TensorFlow:
    """The module, whose import takes seconds that merely collecting the tests should not."""

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(_load(), name)


tf = _TensorFlow()

# Deprecations within TensorFlow are not faults of this library.
IGNORE_ITS_WARNINGS = pytest.mark.filterwarnings("ignore:::tensorflow")


def theirs(value):
    """Return TensorFlow's form of an array, a SparseTensor or IndexedSlices."""
    if isinstance(value, sk.SparseTensor):
        return tf.SparseTensor(value.indices, value.values, value.shape)
    if isinstance(value, sk.IndexedSlices):
        parts = value.values, value.indices, np.array(value.shape)
        return tf.IndexedSlices(*map(tf.constant, parts))
    return tf.constant(value)


def arrays_of(result):
    """Return the arrays in a result of either library, with entries in their stored order."""
    if hasattr(result, "dense_shape"):
        return [np.asarray(part) for part in (result.indices, result.values, result.dense_shape)]
    if isinstance(result, list | tuple):
        return [array for item in result for array in arrays_of(item)]
    return [np.asarray(result)]


def accumulated(make, gradients):
    """Return what a TensorFlow accumulator, in a graph, gives for (gradient, options) pairs."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        accumulator = make(tf.compat.v1)
        is_sparse = hasattr(accumulator, "apply_indexed_slices_grad")
        apply = accumulator.apply_indexed_slices_grad if is_sparse else accumulator.apply_grad
        take = accumulator.take_indexed_slices_grad if is_sparse else accumulator.take_grad
        session.run(accumulator.set_global_step(1))
        for gradient, options in gradients:
            session.run(apply(theirs(gradient), **options))
        return session.run(accumulator.num_accumulated()), session.run(take(1))


def accumulated_here(accumulator, gradients):
    accumulator.set_global_step(1)
    for gradient, options in gradients:
        accumulator.apply_grad(gradient, **options)
    return accumulator.num_accumulated(), accumulator.take_grad(1, timeout=0)


def gradients_of(function, cotangent, *points):
    with tf.GradientTape() as tape:
        points = [tf.constant(point) for point in points]
        tape.watch(points)
        out = function(*points)
    return [tf.convert_to_tensor(g) for g in tape.gradient(out, points, tf.constant(cotangent))]
