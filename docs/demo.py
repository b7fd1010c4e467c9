"""Take a SciPy sparse matrix through sparsekit, and check each step against SciPy and NumPy.

Run `python docs/demo.py` for a generated matrix, or name a Matrix Market file of your own.
"""

import argparse
import sys
import time
import zlib

import numpy as np
import scipy.io
import scipy.sparse

import sparsekit as sk

N_GROUPS = 8
GRID = 16


def generate_matrix():
    rng = np.random.default_rng(0)
    return scipy.sparse.random_array(
        (100_000, 20_000), density=5e-4, rng=rng, data_sampler=rng.standard_normal
    )


def read_matrix(path):
    try:
        matrix = scipy.sparse.coo_array(scipy.io.mmread(path, spmatrix=False))
    except (OSError, ValueError, EOFError, OverflowError, MemoryError, zlib.error) as error:
        sys.exit(f"Cannot read {path} as a Matrix Market file (.mtx or .mtx.gz): {error}")
    if not matrix.nnz:
        sys.exit(f"{path} has no entries, so there is nothing to show.")
    return matrix


def agree(ours, theirs):
    """Compare dense or sparse results, allowing for sums made in another order."""
    if isinstance(ours, sk.SparseTensor):
        ours = ours.to_scipy()
    if ours.shape != theirs.shape:
        return False
    if scipy.sparse.issparse(theirs):
        ours, theirs = ours.tocoo(), theirs.tocoo()
        return np.array_equal(ours.coords, theirs.coords) and agree(ours.data, theirs.data)
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return np.allclose(ours, theirs, rtol=1e-9, atol=1e-12 * scale, equal_nan=True)


def step(title, compute, expected):
    """Time a step, check it, print a line about it and return its result."""
    start = time.perf_counter()
    result = compute()
    milliseconds = 1000 * (time.perf_counter() - start)
    if not agree(result, expected):
        sys.exit(f"This step disagrees with SciPy and NumPy: {title}")
    summary = " x ".join(f"{length:,}" for length in result.shape)
    summary += f", {result.nnz:,} entries" if hasattr(result, "nnz") else ", dense"
    print(f"{title:<54}{summary:<36}{milliseconds:>7.2f} ms")
    return result


def select(matrix, keep):
    coords = (matrix.row[keep], matrix.col[keep])
    return scipy.sparse.coo_array((matrix.data[keep], coords), matrix.shape)


def add_at(shape, where, values):
    out = np.zeros(shape, values.dtype)
    with np.errstate(all="ignore"):
        np.add.at(out, where, values)
    return out


def run(matrix):
    n_rows, n_columns = matrix.shape
    st = step("from_scipy: convert", lambda: sk.SparseTensor.from_scipy(matrix), matrix)

    row_mask = np.arange(n_rows) % 3 != 2
    matrix = select(matrix, row_mask[matrix.row])
    st = step("boolean_mask: empty every third row", lambda: st.boolean_mask(row_mask), matrix)

    sizes = np.abs(matrix.data)
    keep = sizes >= np.sort(sizes)[len(sizes) // 2] if len(sizes) else np.zeros(0, bool)
    matrix = select(matrix, keep)
    st = step("retain: keep entries of at least the median size", lambda: st.retain(keep), matrix)

    rows, columns = st.coords
    row_sums = step(
        "segment_sum: add up each row",
        lambda: sk.segment_sum(st.values, rows, n_rows),
        add_at(n_rows, matrix.row, matrix.data),
    )

    groups = np.arange(n_rows) % N_GROUPS
    step(
        f"segment_mean: average those sums in {N_GROUPS} groups of rows",
        lambda: sk.segment_mean(row_sums, groups, N_GROUPS),
        add_at(N_GROUPS, groups, row_sums) / np.bincount(groups, minlength=N_GROUPS).clip(1),
    )

    blocks = np.stack([rows // -(-n_rows // GRID), columns // -(-n_columns // GRID)], axis=1)
    step(
        f"scatter_nd: add the entries into a {GRID} x {GRID} overview",
        lambda: sk.scatter_nd(blocks, st.values, (GRID, GRID)),
        add_at((GRID, GRID), tuple(blocks.T), matrix.data),
    )

    step("to_scipy: convert back, to CSR", lambda: st.to_scipy("csr"), matrix.tocsr())


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a Matrix Market file (.mtx or .mtx.gz)")
    path = parser.parse_args(arguments).file
    matrix = generate_matrix() if path is None else read_matrix(path)
    print(
        f"{path or 'A random matrix'}: {matrix.shape[0]:,} x {matrix.shape[1]:,}, "
        f"{matrix.nnz:,} entries of {matrix.dtype}\n"
    )
    try:
        run(matrix)
    except MemoryError as error:
        sys.exit(f"The matrix is too large for this demo, which keeps a number per row: {error}")
    print("\nEvery result agrees with SciPy and NumPy.")


if __name__ == "__main__":
    main()
