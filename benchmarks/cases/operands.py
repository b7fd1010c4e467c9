"""Sparse operands, and their conversion to each library's forms."""

import math
from typing import NamedTuple

import numpy as np

from ..agreement import Sparse
from ..case import K, M, Race, cases_of
from ..inputs import make_ids, make_values, nbytes, read_matrix

MATRIX = {"n": 2 * M, "shape": (100 * K, 50 * K)}
CUBE = {"n": 1 * M, "shape": (2 * K, 1 * K, 500)}
HUGE = {"n": 30 * M, "shape": (1 * M, 1 * M)}

# By the method of Operand that makes the form.
_LABELS = {
    "sparsekit": "sparsekit",
    "columns": "numpy coordinate columns",
    "csr": "scipy csr",
    "coo": "scipy coo",
    "torch_csr": "torch csr",
    "torch_coo": "torch coo",
    "tensorflow": "tensorflow SparseTensor",
    "pydata": "pydata COO",
}
_MATRICES_ONLY = {"csr", "torch_csr"}


class Operand(NamedTuple):
    coords: tuple
    values: np.ndarray
    shape: tuple
    is_canonical: bool = True

    @property
    def indices(self):
        return np.stack(self.coords, axis=1, dtype=np.int64)

    @property
    def keys(self):
        return np.ravel_multi_index(self.coords, self.shape)

    @property
    def nbytes(self):
        """Without the first coordinate column, which row offsets can stand in for."""
        return nbytes(self.values, *self.coords[1:])

    def entries(self, **changes):
        return Sparse(self.coords, self.values, self.shape)._replace(**changes)

    def shuffled(self, rng, repeats=0.0):
        n = len(self.values)
        order = rng.permutation(n + int(repeats * n)) % n
        return Operand(*select(self, order), is_canonical=False)

    def sparsekit(self, sk):
        return sk.SparseTensor(self.indices, self.values, self.shape)

    def columns(self, _):
        return self.entries()

    def coo(self, sparse):
        array = sparse.coo_array((self.values, self.coords), shape=self.shape)
        array.has_canonical_format = self.is_canonical
        return array

    def csr(self, sparse):
        return self.coo(sparse).tocsr()

    def torch_coo(self, torch):
        parts = map(torch.from_numpy, [np.stack(self.coords, dtype=np.int64), self.values])
        return torch.sparse_coo_tensor(*parts, self.shape, is_coalesced=self.is_canonical)

    def torch_csr(self, torch):
        wide = self.torch_coo(torch).to_sparse_csr()
        parts = wide.crow_indices().int(), wide.col_indices().int(), wide.values()
        return torch.sparse_csr_tensor(*parts, self.shape)

    def tensorflow(self, tf):
        return tf.SparseTensor(self.indices, self.values, self.shape)

    def pydata(self, sparse):
        return sparse.COO(np.stack(self.coords, dtype=np.intp), self.values, self.shape)


def make_operand(rng, n=None, shape=None, matrix=None, dtype="f32"):
    """A real matrix by name, or about `n` random entries in canonical order."""
    if matrix:
        coo = read_matrix(matrix)
        return Operand(coo.coords, coo.data, coo.shape)
    keys = make_ids(rng, n, math.prod(shape), "sorted")
    keys = keys[np.diff(keys, prepend=-1) > 0]
    coords = tuple(column.astype(np.int32) for column in np.unravel_index(keys, shape))
    return Operand(coords, make_values(rng, keys.shape, dtype), shape)


def select(a, which):
    """The entries of an `Operand` or `Sparse` at some positions."""
    return Sparse(tuple(column[which] for column in a.coords), a.values[which], a.shape)


def keep_where(a, mask):
    # Finding the positions once is faster than masking each column.
    return select(a, np.flatnonzero(mask))


def with_axis(items, axis, item):
    return (*items[:axis], item, *items[axis + 1 :])


def without_axis(items, axis):
    return (*items[:axis], *items[axis + 1 :])


def tensor_race(reference, *args, reads=None, **forms):
    """A race of ``function(library, *args)`` for each form, with operands put in that form.

    A form whose function is false is left out. `reads` defaults to all the arguments' bytes.
    """
    operands = [arg for arg in args if isinstance(arg, Operand)]
    if reads is None:
        reads = nbytes(*args)
    race = Race(reference, reads)
    is_matrix = all(len(a.shape) == 2 for a in operands)
    for form, function in forms.items():
        if function and (is_matrix or form not in _MATRICES_ONLY):
            converted = [getattr(arg, form) if isinstance(arg, Operand) else arg for arg in args]
            race.add(_LABELS[form], function, *converted)
    return race


def case(builder, op=None, **params):
    return cases_of("tensor", builder)(op or builder.__name__, **params)


def same(function, *forms):
    """One function for several forms."""
    return dict.fromkeys(forms, function)
