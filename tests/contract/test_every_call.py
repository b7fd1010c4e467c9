"""The rules that hold everywhere: every public call, with every form of input, good and bad."""

import contextlib
import copy
import inspect
import re
import warnings

import numpy as np
import pytest
from argument_kinds import SIZES, ArrayKind, Elements, Ids, Length, Mask, Self, Target, Tensor
from public_calls import CALLS
from sampling import LAYOUTS, NUMBERS
from tensor_helpers import assert_valid, dense_of

import sparsekit as sk

# These take no input, and `assert_valid` reads the attributes of every tensor that comes out.
WITHOUT_INPUT = {"AccumulatorClosed", "show_config"}
WITHOUT_INPUT |= {f"SparseTensor.{n}" for n in ("indices", "coords", "values", "dtype")}
WITHOUT_INPUT |= {"SparseTensor.is_canonical", "SparseTensor.nbytes"}
# These are refused, or would fill the tensor unless the other operand is chosen to suit it.
REFUSING = {"contains", "bool", "array", "invert", "rtruediv", "rfloordiv", "rmod", "rdivmod"}
REFUSING |= {"rpow", "rlshift", "rrshift", "rand", "ror", "rxor"}
PROTOCOLS = {"array_function", "array_ufunc", "annotate_func"}


def calls_with(*kinds):
    chosen = [c for c in CALLS if any(isinstance(k, kinds) for k in c.arguments.values())]
    return pytest.mark.parametrize("call", chosen, ids=lambda call: call.name)


every_call = calls_with(object)
calls_with_arrays = calls_with(ArrayKind, Tensor)


def make(call, rng, sizes=SIZES):
    return {name: kind.make(rng, sizes) for name, kind in call.arguments.items()}


def wrapped(call, given):
    return {name: call.arguments[name].wrap(value) for name, value in given.items()}


def arrays_of(call):
    return {n: k for n, k in call.arguments.items() if isinstance(k, ArrayKind | Tensor)}


def parts_of(result):
    if isinstance(result, list | tuple):
        return [part for item in result for part in parts_of(item)]
    return [result]


def as_dense(part):
    if isinstance(part, sk.SparseTensor):
        assert_valid(part)
        return dense_of(part)
    if isinstance(part, sk.IndexedSlices):
        dense = np.zeros(part.shape, part.dtype)
        np.add.at(dense, part.indices, part.values)
        return dense
    return np.asarray(part)


def assert_close(result, expected, *, same_dtype=False):
    for actual, wanted in zip(parts_of(result), parts_of(expected), strict=True):
        actual, wanted = as_dense(actual), as_dense(wanted)
        assert actual.shape == wanted.shape
        assert actual.dtype == wanted.dtype or not same_dtype
        if actual.dtype in NUMBERS:
            slack = {"E": 1e-2, "e": 2e-3, "f": 1e-6, "F": 1e-6}.get(actual.dtype.char, 1e-12)
            actual, wanted = actual.astype(complex), wanted.astype(complex)
            assert np.allclose(actual, wanted, slack, slack, equal_nan=True), (actual, wanted)
        else:
            assert actual.tolist() == wanted.tolist()


def expected_of(call, given):
    with warnings.catch_warnings(action="ignore"):
        return call.reference(*wrapped(call, given).values())


def run(call, given):
    """Make the call on a copy of any target."""
    targets = {n: given[n].copy() for n, k in call.arguments.items() if isinstance(k, Target)}
    return call.run(**wrapped(call, given | targets))


@contextlib.contextmanager
def noting(*details):
    """Say in any failure which of a test's many calls it was."""
    try:
        yield
    except BaseException as error:
        error.add_note(f"with {details}")
        raise


def test_the_table_covers_every_public_name():
    members = {name for name in dir(sk.SparseTensor) if not name.startswith("_")}
    special = {name for name in dir(sk.SparseTensor) if name[:2] == "__"} - set(dir(object))
    members |= {name for name in special if callable(getattr(sk.SparseTensor, name))}
    members -= {f"__{name}__" for name in REFUSING | PROTOCOLS}
    public = {*sk.__all__, *[f"SparseTensor.{name}" for name in members]}
    public |= {f"Segments.{name}" for name, _ in inspect.getmembers(sk.Segments, callable)}
    public = {name for name in public if not name.startswith("Segments._")}
    covered = {word for call in CALLS for word in call.name.split()}
    assert public - covered == WITHOUT_INPUT


@every_call
def test_every_dtype(call, rng):
    clean = make(call, rng)
    assert_close(run(call, clean), expected_of(call, clean))
    for name, kind in call.arguments.items():
        for dtype in kind.dtypes:
            given = clean | {name: kind.make(rng, SIZES, dtype)}
            with noting(name, dtype):
                assert_close(run(call, given), expected_of(call, given))


def check_form(call, clean, name, value):
    """Check that `value`, which equals the clean argument, acts like it and stays apart."""
    kind, expected = call.arguments[name], run(call, clean)
    given = copy.deepcopy(clean) | {name: value}
    result = call.run(**wrapped(call, given))
    if isinstance(kind, Target):
        assert result is value
    is_typed = hasattr(value, "dtype") and not isinstance(kind, Target)
    assert_close(result, expected, same_dtype=is_typed)
    for other, kind in arrays_of(call).items():
        if not isinstance(kind, Target):
            array = np.asarray(given[other])
            assert array.tolist() == clean[other].tolist()
            held = [getattr(part, "values", part) for part in parts_of(result)]
            assert isinstance(kind, Tensor) or not any(np.shares_memory(h, array) for h in held)


def read_only(array):
    array.flags.writeable = False
    return array


@calls_with_arrays
def test_every_layout(call, rng, tmp_path):
    for name, kind in arrays_of(call).items():
        rare = [t for t in map(np.dtype, ("u2", "f4", "c8")) if t in kind.dtypes]
        for number, dtype in enumerate([None, *rare]):
            clean = make(call, rng)
            if dtype is not None:
                clean[name] = kind.make(rng, SIZES, dtype)
            path = tmp_path / f"{name}{number}.npy"
            np.save(path, clean[name])
            forms = {form: change(clean[name]) for form, change in LAYOUTS.items()}
            forms["unmasked"] = np.ma.array(clean[name].copy(), mask=False)
            forms["mapped"] = np.load(path, mmap_mode="r+" if isinstance(kind, Target) else "r")
            if not isinstance(kind, Target):
                forms["read-only"] = read_only(clean[name].copy())
            for form, value in forms.items():
                with noting(name, dtype, form):
                    check_form(call, clean, name, value)


@calls_with_arrays
def test_broadcast_arrays(call, rng):
    clean = make(call, rng)
    for name, kind in arrays_of(call).items():
        for axis in range(0 if isinstance(kind, Target) else clean[name].ndim):
            value = np.broadcast_to(clean[name].min(axis, keepdims=True), clean[name].shape)
            with noting(name, axis):
                check_form(call, clean | {name: value.copy()}, name, value)


def as_pandas(array):
    pandas = pytest.importorskip("pandas")
    labels = np.arange(len(array))[::-1]
    return {1: pandas.Series, 2: pandas.DataFrame}[array.ndim](array, labels)


def as_torch(array):
    return pytest.importorskip("torch").from_numpy(array.copy())


@calls_with(ArrayKind)
@pytest.mark.parametrize("convert", [np.ndarray.tolist, as_pandas, as_torch])
def test_other_containers(call, convert, rng):
    clean = make(call, rng)
    for name, kind in arrays_of(call).items():
        if isinstance(kind, Elements):  # a fold hands the container's own items to the function
            with warnings.catch_warnings(action="ignore"):
                result = run(call, clean | {name: convert(clean[name])})
            assert_close(np.asarray(result), run(call, clean))
        elif not isinstance(kind, Target) and (clean[name].ndim < 3 or convert is not as_pandas):
            with noting(name):
                check_form(call, clean, name, convert(clean[name]))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        pytest.param(call, name, id=f"{call.name}-{name}")
        for call in CALLS
        for name, kind in call.arguments.items()
        if isinstance(kind, Tensor) and name != "self"
    ],
)
@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_scipy_serves_as_a_tensor(call, name, format, rng):
    given = wrapped(call, make(call, rng))
    matrices = {n: t.to_scipy(format) for n, t in given.items() if isinstance(t, sk.SparseTensor)}
    given |= {n: sk.SparseTensor.from_scipy(matrix) for n, matrix in matrices.items()}
    matrix, before = matrices[name], copy.deepcopy(matrices[name])
    result = call.run(**given | {name: matrix})
    assert matrix.data.flags.writeable and (matrix != before).nnz == 0
    for array in matrix.data, *(matrix.coords if format == "coo" else [matrix.indices]):
        array[...] = 0  # which a result that shared them would show
    assert_close(result, call.run(**given), same_dtype=True)


# Each is a ValueError, as in NumPy, or because the call needs a first cell or element.
NEEDS_ITEMS = {
    "SparseTensor.min": "r",
    "SparseTensor.max": "r",
    "SparseTensor.argmin": "r",
    "SparseTensor.argmax": "r",
    "Segments.expand": "k",
    "SparseTensor.fill_empty_rows": "c",
}
NEEDS_ITEMS |= dict.fromkeys(["foldl", "foldr", "scan", "map_fn"], "n")

VALUES_POINT_INTO = {"SparseTensor.to_indicator": "k", "embedding_lookup_sparse": "r"}


def sizes_without(call, letter):
    """Return sizes with that axis empty, and with no ids or entries that would point into it."""
    sizes = SIZES | {letter: 0}
    for kind in call.arguments.values():
        if isinstance(kind, Ids) and letter in kind.limits:
            sizes[kind.axes[0]] = 0
        if isinstance(kind, Tensor) and 0 in [sizes[axis] for axis in kind.axes]:
            sizes["n"] = 0
    if VALUES_POINT_INTO.get(call.name) == letter:
        sizes["n"] = 0
    return sizes


@calls_with(ArrayKind, Tensor, Length)
@pytest.mark.parametrize("letter", "nkrcd")
def test_zero_size_axes(call, letter, rng):
    given = make(call, rng, sizes_without(call, letter))
    if NEEDS_ITEMS.get(call.name) == letter:
        with pytest.raises(ValueError, match=r"length 0|first cell|empty|shape"):
            run(call, given)
        return
    expected = expected_of(call, given)
    assert_close(run(call, given), expected)
    for name, kind in call.arguments.items():
        if isinstance(kind, Ids | Mask) and not given[name].size:
            result = run(call, given | {name: []})
            # An empty list has no depth, so a gather takes it for full coordinates.
            assert_close(result, np.zeros(0) if call.name == "gather_nd" else expected)


def message_of(call, clean, name, value, error):
    """Return the message with which `value` is refused, having checked that nothing changed."""
    given = copy.deepcopy(clean)
    with pytest.raises(error) as caught:
        call.run(**wrapped(call, given) | {name: value})
    for other in arrays_of(call):
        assert given[other].tolist() == clean[other].tolist()
    return str(caught.value)


ADVICE = ("expected", "out of bounds", "out of range", "; use", "cannot be used as a dense array")


def is_named(call, name, message):
    """Tell whether the message names the argument, as the caller would know it."""
    if isinstance(call.arguments[name], Self):
        return any(word in message for word in (name, "values", "operand", "dtype"))
    if call.name == "SparseConditionalAccumulator" and name == "values" and "grad" in message:
        return True
    return re.search(rf"\b{'operands?' if name == 'other' else name}\b", message)


@every_call
def test_bad_arguments_are_refused_by_name(call, rng):
    clean = make(call, rng)
    for name, kind in call.arguments.items():
        for value, error, text in kind.refused(clean[name]):
            with noting(name, value):
                message = message_of(call, clean, name, value, error)
                assert text in message
                assert is_named(call, name, message), message
                assert any(word in message for word in ADVICE), message
                if error is IndexError:
                    assert ('mode="drop"' in message) == ("mode" in call.arguments)


def tied_axes(call):
    """Yield each array's name and axis whose length another argument dictates."""
    for name, kind in call.arguments.items():
        others = "".join(k.axes for n, k in call.arguments.items() if n != name)
        if call.name in ("SparseTensor.retain", "SparseTensor.with_values"):
            others += "n"  # the number of entries
        if isinstance(kind, ArrayKind) and not isinstance(kind, Target):
            yield from ((name, axis) for axis, a in enumerate(kind.axes) if a in others)


@pytest.mark.parametrize(
    ("call", "name", "axis"),
    [
        pytest.param(call, name, axis, id=f"{call.name}-{name}-{axis}")
        for call in CALLS
        for name, axis in tied_axes(call)
    ],
)
def test_wrong_lengths_and_ranks(call, name, axis, rng):
    clean = make(call, rng)
    good = clean[name]
    stacked = [] if "matmul__" in call.name else [np.stack([good, good])]  # @ takes batches
    for value in (np.delete(good, 0, axis), np.repeat(good, 2, axis), *stacked):
        with noting(value.shape):
            message = message_of(call, clean, name, value, ValueError)
            assert ("shape" in message or "rank" in message) and "expected" in message


@pytest.mark.parametrize(
    "call", [call for call in CALLS if "mode" in call.arguments], ids=lambda call: call.name
)
def test_dropped_ids(call, rng):
    clean = make(call, rng) | {"mode": "drop"}
    for name, kind in call.arguments.items():
        for ids in kind.strays(clean[name]) if isinstance(kind, Ids) else ():
            with noting(name, ids):
                given = clean | {name: ids}
                assert_close(run(call, given), expected_of(call, given))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        pytest.param(call, name, id=call.name)
        for call in CALLS
        for name, kind in call.arguments.items()
        if isinstance(kind, Length) and kind.sizes_result
    ],
)
@pytest.mark.parametrize("length", [2**45, 2**61, 2**63 - 1])
def test_huge_results_are_refused_with_their_size(call, name, length, rng):
    value = call.arguments[name].with_first(length)
    message = message_of(call, make(call, rng), name, value, MemoryError)
    assert str(length) in message and "bytes" in message
