"""The FROSTT text format."""

import gzip
import os
import threading
import tracemalloc
from pathlib import Path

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
    "MLIR": ("2 3\n4 5\n", (4, 5)),
    "names": ("i j value\n", (2, 3)),
    "own, without a count": ("# sparsekit dtype float64 shape 4 5\n", (4, 5)),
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
    "commas": lambda text: with_rows(text, ",".join),
    "commas and spaces": lambda text: with_rows(text, ", ".join),
    "semicolons": lambda text: with_rows(text, ";".join),
    "quotes": lambda text: with_rows(text, lambda fields: ",".join(f'"{f}"' for f in fields)),
    "empty rows": lambda text: with_rows(text, lambda fields: ",".join(fields) + "\n,,\n "),
}


def with_rows(text, join):
    lines = [line if "#" in line else join(line.split()) for line in text.splitlines()]
    return "\n".join(lines) + "\n"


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
        (f"1 3.0\n2 {2**53 + 1}\n", {}, [[0], [1]], [3, 2**53 + 1], (2,)),
        (f"1 0.5\n2 {2**53 + 1}\n", {}, [[0], [1]], [0.5, 2.0**53], (2,)),
        (f"1 -1\n2 {2**63}\n", {}, [[0], [1]], [-1, 2.0**63], (2,)),
        (f"1.0 1.0 7\n{2**60} 1 8\n", {}, [[0, 0], [2**60 - 1, 0]], [7.0, 8], (2**60, 1)),
        ("sptensor indices-start-at-zero\n2\n4 5\n1\n0 4 7\n", {}, [[0, 4]], [7.0], (4, 5)),
        ("1 1\n5\n2 7\n", {}, [[1]], [7.0], (5,)),
        ("3 1\n4 5 6\n1 2 3 7\n", {}, [[0, 1, 2]], [7.0], (4, 5, 6)),
        ("2 3\n4 5\n1 7\n", {}, [[1], [3], [0]], [3.0, 5, 7], (4,)),
        ("3 3 1.0\n1 1 2.0\n", {}, [[2, 2], [0, 0]], [1.0, 2], (3, 3)),
        ("3 3 1\n4 1 2\n", {}, [[2, 2], [3, 0]], [1.0, 2], (4, 3)),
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
        ("1 1 1\n1.0 1e16 1\n", {}, r"line 2.*coordinate '1e16'.*below 2\*\*53"),
        ("1;1;1,5\n", {}, "line 1.*value '1,5'.*decimal point"),
        ('1,1,"1,5"\n', {}, "line 1.*value '1,5'.*decimal point"),
        ("1,1,1\n1,,1,1\n", {}, "line 2.*has 4 fields; expected 3.*commas"),
        ("1,1,1\n1,1,\n", {}, "line 2.*value ''"),
        ("1,1,1\n1 1 1\n", {}, "line 2.*has 1 fields; expected 3.*commas"),
        ("My tensor\n1 1 1\n", {}, "line 1.*names for the 3 fields of line 2.*start with #"),
        ("i j value\n1 1 1\n", {"header": False}, "line 1.*expected a number"),
        ("i,j,value,\n1,1,1,\n", {}, "line 1.*ends with a separator"),
        ("Value,i,j\n1,1,1\n", {}, "line 1.*in the last column"),
        ("1 1 1.5\n", {"header": True}, "line 1.*the shape and then the number of entries"),
        ("2 3\n4 5\n1 1 1\n", {}, "has 1 entries; expected 3"),
        ("sptensor indices-start-at-zero\n1\n4\n0\n", {"index_base": 1}, "1; expected 0"),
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


@pytest.mark.parametrize("delimiter", [" ", ",", ";"])
def test_whole_numbers_written_as_floats(tmp_path, delimiter):
    st = random_tensor(np.random.default_rng(0), (2**53 - 1, 9), nnz=3000)
    table = np.column_stack([st.indices + 1, st.values])
    np.savetxt(tmp_path / "a", table, delimiter=delimiter)
    assert_identical(sk.read_tns(tmp_path / "a", shape=st.shape), st)


def test_tables_from_pandas(tmp_path):
    pd = pytest.importorskip("pandas")
    path, st = tmp_path / "a.csv", sk.SparseTensor([[1, 0], [0, 2]], [0.5, 4], (2, 3))
    frame = pd.DataFrame({"row id": [2, 1], "column": [1, 3], "count": [0.5, 4]})
    frame.to_csv(path)
    with pytest.raises(ValueError, match=r"line 1.*index=False"):
        sk.read_tns(path)
    frame.to_csv(path, index=False)
    assert_identical(sk.read_tns(path), st)


@pytest.mark.parametrize(
    ("text", "index_base", "shape", "nnz", "nnz_without_header"),
    [
        ("6 6 6 2\n1 2 3 0.5\n6 5 4 1.5\n", 1, (6, 6, 6), 2, 3),
        ("6 6 6 2\n0 2 3 0.5\n5 5 4 1.5\n", 0, (6, 6, 6), 2, 3),
        ("6.0 6.0 1.0\n1.0 2.0 0.5\n", 1, (6, 6), 1, 2),
        ("5 2\n1 0.5\n2 0.5\n", 1, (5,), 2, 3),
        ("2 0\n4 5\n", 1, (4, 5), 0, 2),
        ("0,1,2\n3,4,0.5\n", 0, (4, 5), 1, 2),
    ],
)
def test_a_header_that_looks_like_an_entry(read, text, index_base, shape, nnz, nnz_without_header):
    with pytest.raises(ValueError, match=r"line 1 .* may be .*header=True.*header=False"):
        read(text, index_base=index_base)
    st = read(text, index_base=index_base, header=True)
    assert (st.shape, st.nnz) == (shape, nnz)
    assert read(text, index_base=index_base, header=False).nnz == nnz_without_header


def test_header_must_be_a_bool(read):
    with pytest.raises(TypeError, match="header is 0; expected True, False or None"):
        read(ROWS, header=0)


def test_a_file_cut_short_anywhere_is_refused(tmp_path, read):
    st = sk.SparseTensor([[0, 0], [10, 11], [11, 10]], [1, 1234.5, 7.25], (12, 12))
    sk.write_tns(tmp_path / "whole", st)
    whole = (tmp_path / "whole").read_bytes()
    for size in range(len(whole)):
        with pytest.raises(ValueError, match=r"cut short|no entries|fields|has the value"):
            read(whole[:size])
    with pytest.raises(ValueError, match="end it with a newline"):
        read(whole.rstrip())
    assert_identical(read(whole.replace(b"\n", b"\r\n") + b" "), st)


def test_a_file_of_release_0_1_stays_readable():
    indices = [[2, 2**40 - 1], [0, 5], [2, 2**40 - 1]]
    expected = sk.SparseTensor(indices, np.float32([1.5, 0, -0.25]), (3, 2**40))
    assert_identical(sk.read_tns(Path(__file__).with_name("version_1.tns")), expected)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="named pipes are POSIX")
def test_large_integers_from_a_pipe_are_exact(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    text = f"1 {2**53 + 1}\n" + "2 3\n" * 60_000 + f"3 {2**64 - 1}\n"
    writer = threading.Thread(target=pipe.write_text, args=[text])
    writer.start()
    values = sk.read_tns(pipe).values
    writer.join()
    assert values.tolist() == [2**53 + 1, *[3] * 60_000, 2**64 - 1]


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"", b"1 ", "line 1 .* limit of 100,000 characters"),
        (b"1 1 1\n" * 5, b"1 ", "line 6 .* limit of 100,000 characters"),
        (b"", b"\n", "limit of 100,000 lines"),
    ],
)
def test_endless_input_is_refused_without_being_held(read, start, filler, message):
    content = gzip.compress(start) + gzip.compress(filler * 10**6) * 50
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message) as caught:
            read(content, "a.gz")
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()
    assert len(str(caught.value)) < 400


def test_what_is_within_the_limits_is_read(read):
    longest = "#" * 100_000 + "\n"
    assert read(longest + ROWS + longest + ROWS).nnz == 6
    assert read(gzip.compress(b"1 7\n" + b"\n" * 10**6 + b"2 8\n"), "a.gz").nnz == 2
    with pytest.raises(ValueError, match=r"line 4 .* limit"):
        read(ROWS + "#" + longest)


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
