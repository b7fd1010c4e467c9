"""The binary format."""

import io
import subprocess
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from numpy.dtypes import StringDType
from tensor_helpers import (
    BFLOAT16,
    NUMBER_DTYPES,
    OTHER_DTYPES,
    assert_identical,
    random_tensor,
)

import sparsekit as sk

VERSION_1 = Path(__file__).with_name("version_1.npz")
IN_VERSION_1 = sk.SparseTensor(
    [[2, 2**40 - 1], [0, 5], [2, 2**40 - 1]], np.float32([1.5, 0, -0.25]), (3, 2**40)
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tensor"


def round_trip(path, st):
    sk.save(path, st)
    return sk.load(path)


def vector(values):
    return sk.SparseTensor(np.arange(len(values))[:, None], values, (len(values),))


@pytest.mark.parametrize(
    "dtype", [d for d in NUMBER_DTYPES + OTHER_DTYPES if d.kind != "O"], ids=str
)
@pytest.mark.parametrize("shape", [(), (0, 3), (4, 3), (2**62, 2, 2**31)], ids=str)
def test_round_trip(path, dtype, shape):
    st = random_tensor(np.random.default_rng(0), shape, dtype, nnz=20)
    assert_identical(round_trip(path, st), st)


@pytest.mark.parametrize(
    "values",
    [
        np.array([np.nan, -0.0, np.inf, 1e-40], BFLOAT16),
        np.array([1, -2], ml_dtypes.float8_e4m3fn),
        np.array([np.nan, -0.0, 5e-324]),
        np.array(["NaT", "2020-02-29"], "M8[D]"),
        np.ones(2, [("名", "f4", (2,)), ("when", "M8[s]")]),
        np.ones(2, [(f"field_{n}", "u1") for n in range(900)]),
    ],
    ids=["bfloat16", "float8", "float64", "dates", "records", "wide records"],
)
@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_bits_survive(path, values):
    loaded = round_trip(path, vector(values)).values
    assert (loaded.dtype, loaded.tobytes()) == (values.dtype, values.tobytes())


@pytest.mark.parametrize(
    ("dtype", "last"),
    [
        (StringDType(coerce=False), "x" * 300),
        (StringDType(na_object=None), None),
        (StringDType(na_object=np.nan), np.nan),
        (StringDType(na_object="?"), "?"),
    ],
    ids=["strict", "None", "NaN", "text"],
)
def test_strings_of_any_length_survive(path, dtype, last):
    items = ["", "ends in nul\0", 'é"\n😀', last]
    loaded = round_trip(path, vector(np.array(items, dtype)))
    assert (loaded.dtype, repr(loaded.values.tolist())) == (dtype, repr(items))


def test_version_1_stays_readable():
    assert_identical(sk.load(VERSION_1), IN_VERSION_1)


def test_save_writes_the_members_of_version_1_at_exactly_the_path(path):
    sk.save(path, IN_VERSION_1)
    assert list(path.parent.iterdir()) == [path]
    with np.load(path) as written, np.load(VERSION_1) as fixture:
        np.testing.assert_equal(dict(written), dict(fixture))


@pytest.mark.parametrize("dtype", ["O", "i4,O", [("a", BFLOAT16)], StringDType(na_object=...)])
def test_what_needs_pickle_is_refused(path, dtype):
    with pytest.raises(TypeError, match="without pickle"):
        sk.save(path, vector(np.zeros(1, dtype)))
    assert not path.exists()


def test_optional_and_slow_modules_are_not_imported_first(path):
    sk.save(path, sk.eye(2, dtype=BFLOAT16))
    script = f"""
import sys, numpy, sparsekit as sk
print([name for name in ("gzip", "scipy") if name in sys.modules])
try:
    sk.load({str(path)!r})
except ValueError as error:
    print(error)
import ml_dtypes
print(sk.load({str(path)!r}).dtype)
"""
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    imported, error, dtype = done.stdout.splitlines()
    assert (imported, dtype) == ("[]", "bfloat16")
    assert "import ml_dtypes first" in error


def rewrite(path, save=np.savez, **changes):
    with np.load(VERSION_1) as fixture, open(path, "wb") as file:
        save(file, **{k: v for k, v in (dict(fixture) | changes).items() if v is not None})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sparsekit_version": None}, r"expected a file from sparsekit.save\(\)"),
        ({"sparsekit_version": 2}, "version 2.*newer"),
        ({"coords_1": None}, "no member 'coords_1'"),
        ({"coords_0": [2, 3, 0]}, r"coords_0\[1\] = 3 is out of range \[0, 3\)"),
        ({"coords_0": [2, 0, -1]}, r"coords_0\[2\] = -1 is out of range"),
        ({"coords_0": [2.0, 0.0, 2.0]}, "coords_0 has dtype float64"),
        ({"coords_0": [2, 0]}, r"coords_0 has shape \(2,\); expected \(3,\)"),
        ({"shape": [3]}, "coords_1.*beyond"),
        ({"shape": [3, -1]}, r"shape\[1\] is -1"),
        ({"shape": [3.0, 4.0]}, "expected an integer"),
        ({"shape": [1] * 65}, "65 axes"),
        ({"values": np.ones((3, 1))}, "expected a 1-D array"),
        ({"values": np.array([1, None, 3])}, "needs no pickle"),
        ({"encoding": "rot13"}, "'rot13', which NumPy does not know"),
        ({"encoding": "object"}, "cannot load"),
        ({"encoding": "strings"}, "cannot load"),
        ({"save": np.savez_compressed}, "compressed"),
    ],
)
def test_invalid_members_are_refused(path, changes, message):
    rewrite(path, **changes)
    with pytest.raises(ValueError, match=message):
        sk.load(path)


def test_members_of_the_other_byte_order_are_read(path):
    rewrite(path, values=IN_VERSION_1.values.astype(">f4"), coords_0=np.array([2, 0, 2], ">i4"))
    assert_identical(sk.load(path), IN_VERSION_1)


def test_a_claim_of_a_huge_size_is_refused_before_allocating(path):
    rewrite(path, values=None)
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (2**50,)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("values.npy", header.getvalue())
    with pytest.raises(ValueError, match="'values' claims 9,007,199,254,741,120 bytes"):
        sk.load(path)


def test_a_long_array_header_is_refused_before_it_is_parsed(path):
    rewrite(path, values=None)
    text = b"{'descr': [" + b"0," * 3_000_000 + b"]}"
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("values.npy", b"\x93NUMPY\2\0" + len(text).to_bytes(4, "little") + text)
    with pytest.raises(ValueError, match=r"header of 6,000,013 bytes, over the limit of 100,000$"):
        sk.load(path)


def test_what_could_not_be_loaded_is_not_saved(path):
    with pytest.raises(ValueError, match="limit of 100,000 bytes"):
        sk.save(path, vector(np.ones(1, [(f"field_{n}", "u1") for n in range(5000)])))
    assert not path.exists()


@pytest.mark.parametrize("compressed", [True, False])
@pytest.mark.parametrize(
    ("format", "shape"),
    [
        *[(f, (4, 6)) for f in ("csr", "csc", "coo", "bsr", "dia")],
        ("coo", (2, 3, 4)),
        ("csr", (24,)),
    ],
)
def test_files_of_scipy(tmp_path, format, shape, compressed):
    if len(shape) > 2:
        pytest.importorskip("scipy", "1.16", "older versions lose an axis when they save")
    dense = (np.arange(24, dtype="f4") % 5 * (np.arange(24) % 3)).reshape(shape)
    matrix = scipy.sparse.coo_array(dense).asformat(format)
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix, compressed)
    np.testing.assert_array_equal(sk.load(tmp_path / "a.npz").to_dense(), dense, strict=True)


def test_diagonals_take_no_memory_for_each_row(tmp_path):
    matrix = scipy.sparse.dia_array(([[1, 2], [3, 4]], [-(2**50), 1]), (2**60, 2))
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    expected = sk.SparseTensor([[2**50, 0], [2**50 + 1, 1], [0, 1]], [1, 2, 4], matrix.shape)
    assert_identical(sk.load(tmp_path / "a.npz"), expected)


@pytest.mark.parametrize(
    "changes",
    [
        {"indices": [0, 9]},
        {"indices": [0, 0.5]},
        {"indptr": [0, 7, 2]},
        {"data": np.array([1, None])},
        {"format": "x" * 1000},
        {"format": "lil"},
    ],
    ids=lambda changes: str(changes)[:24],
)
def test_damaged_files_of_scipy_are_refused(tmp_path, changes):
    members = {"format": "csr", "shape": [2, 2], "data": [1, 2], "indices": [0, 1]}
    np.savez_compressed(tmp_path / "a.npz", **members | {"indptr": [0, 1, 2]} | changes)
    with pytest.raises(ValueError, match="cannot load"):
        sk.load(tmp_path / "a.npz")


def test_a_file_of_pydata_sparse_gets_advice_that_works(tmp_path):
    sparse = pytest.importorskip("sparse")
    path, dense = tmp_path / "a.npz", np.array([[0, 2, 0], [3, 0, 4]])
    sparse.save_npz(path, sparse.COO.from_numpy(dense))
    with pytest.raises(ValueError, match="pydata/sparse") as caught:
        sk.load(path)
    first, then = str(caught.value).partition(", use ")[2].split(", and then ")
    scope = {"sparse": sparse, "path": path, "SparseTensor": sk.SparseTensor}
    exec(first, scope)
    np.testing.assert_array_equal(eval(then, scope).to_dense(), dense)


def test_truncated_damaged_and_foreign_files_are_refused(path):
    whole, value = VERSION_1.read_bytes(), np.float32(1.5).tobytes()
    cut = [whole[:size] for size in range(0, len(whole), 37)]
    for content in [*cut, whole.replace(value, value[::-1]), b"1 1 2.0\n"]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"cannot load .*tensor.*truncated, damaged or not"):
            sk.load(path)
