"""Random tensors in every form that one can be stored in."""

import numpy as np
import scipy.sparse
from tensor_helpers import KINDS, random_tensor

import sparsekit as sk

FORMS = [*KINDS, "compressed", "compressed_last", "shared_csr", "shared_csc"]


def random_form(rng, shape, dtype=float, form=None, nnz=None):
    """Return a tensor of one of `FORMS`, by default any. Shared lines are not canonical."""
    shape, form = tuple(shape), form or rng.choice(FORMS)
    if form in KINDS:
        return random_tensor(rng, shape, dtype, form, nnz)
    st = random_tensor(rng, shape, dtype, "repeated", nnz)
    if form == "compressed_last":
        return st.T.coalesce().T
    if form == "compressed" or st.ndim != 2 or st.dtype.char not in "?bhilqBHILQfdFD":
        return st.coalesce()
    make, major = {
        "shared_csr": (scipy.sparse.csr_array, 0),
        "shared_csc": (scipy.sparse.csc_array, 1),
    }[form]
    lines, minor = st.coords[major], st.coords[1 - major]
    order, index_dtype = lines.argsort(), rng.choice(["i4", "i8"])
    offsets = lines[order].searchsorted(range(shape[major] + 1)).astype(index_dtype)
    matrix = make((st.values[order], minor[order].astype(index_dtype), offsets), shape)
    return sk.SparseTensor.from_scipy(matrix, copy=False)


def with_nan(rng, st):
    """Make some values NaN, in half of the tensors that can hold one."""
    if st.dtype.kind in "biu" or rng.random() < 0.5:
        return st
    return st.with_values(np.where(rng.random(st.nnz) < 0.2, np.nan, st.values).astype(st.dtype))
