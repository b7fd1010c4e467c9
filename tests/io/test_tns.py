"""The FROSTT text format."""

import gzip

import numpy as np
import pytest
from tensor_helpers import (
    BFLOAT16,
    NUMBER_DTYPES,
    OTHER_DTYPES,
    assert_entries,
    assert_identical,
    random_tensor,
)

import sparsekit as sk

ROWS = "2 3 1.5\n1 1 -2\n2 3 4e0\n"
HEADERS = {
    "none": ("", (2, 3)),
    "ParTI": ("2\n4 5\n", (4, 5)),
    "Tensor Toolbox": ("sptensor\n2\n4 5\n3\n", (4, 5)),
    "own": ("# sparsekit dtype float64 shape 4 5\n", (4, 5)),
}
AS_SAVED = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n\n"),
    "comments": lambda text: "# données\n" + text.replace("\n", " # 1 2\n  # shape: 3\n"),
    "padding": lambda text: " " + text.replace(" ", "   ").replace("\n", " \n "),
    "no last newline": str.rstrip,
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="tensor.tns", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sk.read_tns(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("form", AS_SAVED)
@pytest.mark.parametrize("header", HEADERS)
def test_files_as_people_save_them(read, header, form):
    text, shape = HEADERS[header]
    expected = sk.SparseTensor([[1, 2], [0, 0], [1, 2]], [1.5, -2, 4], shape)
    assert_identical(read(AS_SAVED[form](text + ROWS)), expected)


@pytest.mark.parametrize(
    ("name", "n_header_lines", "index_base", "shape"),
    [
        ("parti_3D_12031.tns.gz", 2, 1, (100, 80, 60)),
        ("pyttb_sptensor.tns", 4, 1, (5, 4, 3)),
        ("splatt_med.tns.gz", 0, 1, None),
        ("splatt_med5.tns.gz", 0, 1, None),
        ("splatt_small4_zeroidx.tns", 1, 0, (3, 3, 4, 3)),
    ],
)
def test_real_files(data_dir, read, name, n_header_lines, index_base, shape):
    path = data_dir / "tns" / name
    text = (gzip.decompress if name.endswith(".gz") else bytes)(path.read_bytes()).decode()
    table = np.array(text.split("\n", n_header_lines)[-1].split(), float)
    st = sk.read_tns(path, index_base=index_base)
    table = table.reshape(-1, len(text.splitlines()[-1].split()))
    assert_entries(st, table[:, :-1] - index_base, table[:, -1])
    assert st.shape == (shape or tuple(table[:, :-1].max(axis=0)))
    for form in ("comments", "blank lines", "tabs", "CRLF", "BOM"):
        text = AS_SAVED[form](text)
    assert_identical(read(text, index_base=index_base), st)


@pytest.mark.parametrize(
    ("text", "options", "indices", "values", "shape"),
    [
        ("0 2 7\n", {"index_base": 0}, [[0, 2]], [7.0], (1, 3)),
        ("1 2 7\n", {"shape": (5, 6)}, [[0, 1]], [7.0], (5, 6)),
        ("2\n3 3\n1 4 7\n", {"shape": (5, 6)}, [[0, 3]], [7.0], (5, 6)),
        ("# nothing\n", {"shape": (5, 6)}, [], [], (5, 6)),
        ("sptensor\n2\n5 6\n0\n", {}, [], [], (5, 6)),
        ("1\n9\n4 7\n", {}, [[3]], [7.0], (9,)),
        (f"{2**53 + 2} {2**63 - 1} 7", {}, [[2**53 + 1, 2**63 - 2]], [7.0], (2**53 + 2, 2**63 - 1)),
        (f"1 3\n2 {-(2**53) - 1}\n", {}, [[0], [1]], [3, -(2**53) - 1], (2,)),
        (f"1 {2**64 - 1}\n", {}, [[0]], np.uint64([2**64 - 1]), (1,)),
        ("1 1e300\n2 NaN\n3 -Inf\n", {}, [[0], [1], [2]], [1e300, np.nan, -np.inf], (3,)),
    ],
)
def test_small_files(read, text, options, indices, values, shape):
    assert_identical(read(text, **options), sk.SparseTensor(indices, values, shape))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("# c\n\n1 1 1\n1 0 1\n", {}, r"line 4 \('1 0 1'\).* 0 on axis 1.*pass index_base=0"),
        ("2\n2 2\n2 2 1\n", {"index_base": 0}, "line 3.*at most 1.*pass index_base=1"),
        ("1 1 1\n1 -4 1\n-1 1 1\n", {}, "line 2.* -4 on axis 1; expected at least 1$"),
        (f"{-(2**63)} 1\n", {}, "line 1.*expected at least 1"),
        (f"{2**63 - 1} 1\n", {"index_base": 0}, "line 1.*expected at most"),
        (f"{2**63} 1\n", {}, r"line 1.*below 2\*\*63"),
        ("1 1 1\n1 3 1\n", {"shape": (2, 2)}, "line 2.* 3 on axis 1; expected at most 2"),
        ("1 1 1\n\n1 1\n", {}, "line 3.*has 2 fields; expected 3"),
        ("1 1 1\n1 1 1 1\n", {}, "line 2.*has 4 fields; expected 3"),
        ("1 1 1\n", {"shape": (2, 2, 2)}, "line 1.*has 3 fields; expected 4"),
        ("1 1.5 1\n", {}, "line 1.*coordinate '1.5'; expected an integer"),
        ("1 1 1,5\n", {}, "line 1.*value '1,5'; expected a number"),
        ("i j value\n1 1 1\n", {}, "line 1.*comments start with #"),
        ("1,1,1.5\n", {}, "line 1.*spaces or tabs"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 1\n", {}, "scipy.io.mmread"),
        ("", {}, "no entries and no shape; pass shape="),
        ("3\n4 5\n", {}, "line 2.*lengths of 3 axes"),
        (f"{10**18}\n4 5\n", {}, f"line 2.*lengths of {10**18} axes"),
        (f"1\n{2**63}\n", {}, r"line 2.*2\*\*63 - 1"),
        ("sptensor\n2\n", {}, "ends within its header"),
        (f"sptensor\n1\n4\n{10**18}\n1 1\n", {}, f"has 1 entries; expected {10**18}"),
        ("2\n4 5\n", {"shape": (4,)}, r"shape is \(4,\).*\(4, 5\)"),
        ("1 " * 999, {}, "998 axes; expected at most 64"),
        ("# sparsekit dtype int8 shape 2\n1 128\n", {}, "line 2.*'128'.*dtype int8"),
        ("# sparsekit dtype object shape 2\n", {}, "line 1.*expected numbers"),
        ("1 1\n", {"index_base": 2}, "index_base is 2; expected 0 or 1"),
        (ROWS.encode("utf-16"), {}, "not UTF-8 text"),
        (gzip.compress(ROWS.encode(), mtime=0), {}, r"name that ends in \.gz"),
        (gzip.compress(ROWS.encode(), mtime=0)[:-9], {"name": "a.gz"}, "not a whole gzip file"),
        (ROWS, {"name": "a.gz"}, "not a whole gzip file"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_bad_files_get_their_cause_named(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


@pytest.mark.parametrize("row", ["1 x 1", "1 0 1"])
def test_lines_are_counted_through_a_long_file(read, row):
    with pytest.raises(ValueError, match="line 70001 "):
        read("1 1 0.123456789\n" * 30_000 + "# only comments\n" * 40_000 + row)


def every_sort_of_value(rng, dtype, size):
    if dtype.kind == "b":
        return rng.random(size) < 0.5
    values = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).copy()
    if dtype.kind in "iu":
        values[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        values[:4] = [-0.0, np.inf, -np.inf, np.nan]
    return values


@pytest.mark.parametrize("dtype", NUMBER_DTYPES, ids=str)
def test_values_survive_exactly(tmp_path, dtype):
    rng = np.random.default_rng(0)
    values = every_sort_of_value(rng, dtype, 9000)
    st = random_tensor(rng, (2**63 - 1, 7), nnz=len(values)).with_values(values)
    sk.write_tns(tmp_path / "a.tns", st)
    back = sk.read_tns(tmp_path / "a.tns")
    assert (back.shape, back.dtype) == (st.shape, dtype)
    assert np.array_equal(back.indices, st.indices)
    # NaNs lose only their sign and payload.
    parts = f"f{dtype.itemsize // 2}" if dtype.kind == "c" else dtype
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(values.view(parts))
        assert np.array_equal(np.isnan(back.values.view(parts)), is_nan)
    assert back.values.view(parts)[~is_nan].tobytes() == values.view(parts)[~is_nan].tobytes()


@pytest.mark.parametrize("name", ["a.tns", "a.tns.gz"])
@pytest.mark.parametrize("shape", [(), (5,), (3, 0), (50, 60, 70)], ids=str)
def test_shapes_survive(tmp_path, name, shape):
    st = random_tensor(np.random.default_rng(0), shape, BFLOAT16, nnz=3)
    sk.write_tns(tmp_path / name, st)
    assert_identical(sk.read_tns(tmp_path / name), st)


def test_other_programs_can_read_what_is_written(tmp_path):
    sk.write_tns(tmp_path / "a.gz", sk.SparseTensor([[2**31 - 2, 0]], [0.1], (2**31 - 1, 2)))
    assert np.loadtxt(tmp_path / "a.gz").tolist() == [2**31 - 1, 1, 0.1]


@pytest.mark.parametrize("dtype", OTHER_DTYPES, ids=str)
def test_only_numbers_are_written(tmp_path, dtype):
    with pytest.raises(TypeError, match="st has dtype"):
        sk.write_tns(tmp_path / "a.tns", sk.eye(2, dtype=dtype))
    assert not list(tmp_path.iterdir())
