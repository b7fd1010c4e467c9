"""Whole jobs on real data, against SciPy."""

import gzip

import numpy as np
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import sparsekit as sk


def test_filtering_and_statistics_of_single_cells(data_dir):
    matrix = scipy.io.mmread(data_dir / "tenx" / "matrix.mtx.gz", spmatrix=False).T.tocsr()
    counts = sk.SparseTensor.from_scipy(matrix, copy=False)

    matrix = matrix[(matrix != 0).sum(axis=1) >= 15]
    matrix = matrix[:, (matrix != 0).sum(axis=0) >= 3]
    counts = counts[counts.count_nonzero(axis=1) >= 15]
    counts = counts.boolean_mask(counts.count_nonzero(axis=0) >= 3, axis=1, compact=True)
    assert 100 < counts.shape[0] < 1107
    assert 100 < counts.shape[1] < 507
    assert_array_equal(counts.to_dense(), matrix.toarray(), strict=True)

    matrix = (matrix * (1e4 / matrix.sum(axis=1))[:, None]).tocsr().log1p()
    counts = np.log1p(counts * (1e4 / counts.sum(axis=1, keepdims=True)))
    result = counts.to_scipy("csr", copy=False)
    assert_array_equal(result.indptr, matrix.indptr)
    assert_array_equal(result.indices, matrix.indices)
    assert_allclose(result.data, matrix.data, rtol=1e-14)

    def moments(cells):
        mean = cells.mean(axis=0)
        return mean, cells.power(2).mean(axis=0) - mean**2

    assert_allclose(counts.var(axis=0), moments(matrix)[1], rtol=1e-11)
    clusters = np.random.default_rng(0).integers(0, 7, counts.shape[0])
    expected = np.stack([moments(matrix[clusters == cluster]) for cluster in range(7)], axis=1)
    stats = sk.segment_stats(counts, clusters, stats=["mean", "var"])
    assert_allclose([stat.to_dense() for stat in stats.values()], expected, rtol=1e-11)


def cotangent_terms(points, triangles):
    """Return the coordinates and values that each corner adds to the mesh's Laplacian."""
    corner, i, j = (np.roll(triangles, shift, axis=1).ravel() for shift in range(3))
    u, v = points[i] - points[corner], points[j] - points[corner]
    weights = (u * v).sum(axis=1) / np.linalg.norm(np.cross(u, v), axis=1) / 2
    return (np.r_[i, j, i, j], np.r_[j, i, i, j]), np.r_[-weights, -weights, weights, weights]


def test_reassembly_of_a_mesh_laplacian(data_dir):
    with gzip.open(data_dir / "mesh" / "spot.obj.gz", "rt") as file:
        lines = [line.split() for line in file]
    points = np.array([line[1:] for line in lines if line[:1] == ["v"]], float)
    faces = [[int(c.split("/")[0]) - 1 for c in line[1:]] for line in lines if line[:1] == ["f"]]
    coords, values = cotangent_terms(points, faces)
    terms = sk.SparseTensor(np.transpose(coords), values, (2930, 2930))
    laplacian, slots = terms.coalesce(return_inverse=True)

    _, stretched = cotangent_terms(points * [1, 2, 3], faces)
    reassembled = laplacian.with_values(sk.segment_sum(stretched, slots))
    for st, data in ((laplacian, values), (reassembled, stretched)):
        ours, theirs = st.to_scipy("csr"), scipy.sparse.coo_array((data, coords)).tocsr()
        assert_array_equal(ours.indptr, theirs.indptr)
        assert_array_equal(ours.indices, theirs.indices)
        assert_allclose(ours.data, theirs.data, rtol=1e-12, atol=1e-12)
