"""Conversion to and from scipy.sparse."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from tensor_helpers import (
    KINDS,
    assert_entries,
    assert_matches,
    cells_of,
    dense_of,
    has_repeats,
    is_sorted,
    random_tensor,
)

import sparsekit as sk

FORMATS = ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"]
MESSY = ([1.0, 2, 0, 4, 5], [2, 0, 1, 2, 2], [0, 3, 3, 5])  # unsorted, a zero and a repeat
SOURCES = {
    **{
        f"{format}_{flavour}": getattr(scipy.sparse, f"{format}_{flavour}")(np.tri(4, 6, 1, int))
        for format in FORMATS
        for flavour in ("array", "matrix")
    },
    **{f"1-D {f}": scipy.sparse.coo_array([0, 1j, 2]).asformat(f) for f in ("coo", "csr", "dok")},
    "3-D": scipy.sparse.coo_array(np.arange(12).reshape(2, 3, 2) % 3),
    "messy coo": scipy.sparse.coo_array(([1, 2, 3], ([1, 0, 1], [2, 0, 2]))),
    "messy csr": scipy.sparse.csr_array(MESSY),
    "messy csc": scipy.sparse.csc_array(MESSY),
    "no rows": scipy.sparse.csr_array((0, 3)),
}


def arrays_of(matrix):
    parts = [getattr(matrix, name, None) for name in ("data", "indices", "indptr")]
    return [a for a in (*parts, *getattr(matrix, "coords", ())) if isinstance(a, np.ndarray)]


@pytest.mark.parametrize("name", SOURCES)
def test_from_scipy_keeps_the_order_and_leaves_the_source_alone(name):
    source = SOURCES[name]
    before = pickle.dumps(arrays_of(source))
    st = sk.SparseTensor.from_scipy(source)
    total, merged = st.sum(axis=0), st.coalesce()
    assert pickle.dumps(arrays_of(source)) == before
    for theirs in arrays_of(source):
        assert theirs.flags.writeable
        assert not any(np.shares_memory(theirs, ours) for ours in (st.values, *st.coords))
    coo = source.tocoo()
    assert_entries(st, np.transpose(coo.coords), coo.data)
    assert_matches(merged, source.toarray())
    assert_matches(total, source.toarray().sum(axis=0))


@pytest.mark.parametrize(
    ("format", "member", "error"),
    [("coo", "col", IndexError), ("csr", "indices", IndexError), ("csc", "indptr", ValueError)],
)
def test_a_corrupt_source_is_refused(format, member, error):
    matrix = scipy.sparse.eye_array(3, format=format)
    getattr(matrix, member)[1] = 7
    with pytest.raises(error, match=r"matrix\..*7"):
        sk.SparseTensor.from_scipy(matrix)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("format", FORMATS)
def test_to_scipy_gives_a_truthful_array_of_its_own(format, kind):
    st = random_tensor(np.random.default_rng(0), (4, 6), np.float32, kind)
    dense, matrix = dense_of(st), st.to_scipy(format)
    assert isinstance(matrix, scipy.sparse.sparray)
    assert matrix.format == format
    assert_array_equal(matrix.toarray(), dense, strict=True)
    if format in ("coo", "csr", "csc"):
        assert {a.dtype.name for a in arrays_of(matrix)[1:]} == {"int32"}
        indices = np.transpose(matrix.tocoo().coords[:: -1 if format == "csc" else 1])
        assert matrix.has_canonical_format == (is_sorted(indices) and not has_repeats(indices))
    for array in arrays_of(matrix):
        array[...] = 0
    assert_matches(st, dense)
    assert_array_equal(st.to_scipy(format).toarray(), dense)


@pytest.mark.parametrize(
    ("shape", "format"), [((3, 2**40), "csr"), ((2**40, 3), "csc"), ((2**40, 2**40, 2), "coo")]
)
def test_long_axes_round_trip(shape, format):
    st = random_tensor(np.random.default_rng(0), shape)
    assert cells_of(sk.SparseTensor.from_scipy(st.to_scipy(format))) == cells_of(st)
