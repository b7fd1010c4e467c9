"""The stand-in for torch_scatter: by hand, and against the real library where that is built."""

import importlib
import inspect
import warnings

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="the PyTorch bridge needs torch")
ours = importlib.import_module("sparsekit.torch_scatter")

inf, nan = float("inf"), float("nan")
SRC, INDEX = torch.tensor([[3.0, 1, 3, 2], [4, 6, 5, 8]]), torch.tensor([2, 0, 2, 0])
OWN_INDEX = torch.tensor([[2, 0, 2, 0], [1, 1, 1, 0]])


@pytest.fixture(scope="module")
def real():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("torch_scatter", reason="compares with torch_scatter 2.1.2")


def random_ids(rng, shape, dim, size, is_sorted):
    """Return ids that broadcast against `shape`, in any of the forms that are allowed."""
    rank = dim + 1 if is_sorted else rng.integers(dim + 1, len(shape) + 1)
    lengths = [n if axis == dim or rng.random() < 0.7 else 1 for axis, n in enumerate(shape[:rank])]
    if not is_sorted and rng.random() < 0.3:
        lengths = [shape[dim]]
    ids = rng.integers(0, size, lengths)
    index = torch.from_numpy(np.sort(ids) if is_sorted else ids)
    return index.expand(shape[:rank]) if len(lengths) == rank and rng.random() < 0.5 else index


def random_call(rng, name):
    """Return the arguments of a call on which the real library is well defined."""
    parameters = inspect.signature(getattr(ours, name)).parameters
    shape = tuple(rng.integers(1, 6, rng.integers(1, 4)).tolist())
    dim, size = int(rng.integers(len(shape))), int(rng.integers(1, 5))
    reduced = (*shape[:dim], size, *shape[dim + 1 :])
    given = {}
    if "reduce" in parameters:
        given["reduce"] = str(
            rng.choice(["sum", "add", "mean", "min", "max", "mul"][: 5 + (name == "scatter")])
        )
    kind, is_gather = given.get("reduce", name), name.startswith("gather")
    is_extreme = "min" in kind or ("max" in kind and "softmax" not in kind)
    is_composite = any(word in name for word in ("std", "softmax", "logsumexp"))
    dtype = (
        torch.float64
        if is_composite
        else [torch.float64, torch.float32, torch.int32][rng.integers(3)]
    )

    def values(shape):
        return torch.from_numpy(rng.choice([-3, -2, -1, 1, 2, 4], shape) * 1.5).to(dtype)

    given["src"] = values(reduced if is_gather else shape)
    if "indptr" in parameters:
        offsets = np.sort(rng.integers(0, shape[dim] + 1, (*shape[:dim], size + 1)))
        offsets[..., 0], offsets[..., -1] = 0, shape[dim]
        given["indptr"] = torch.from_numpy(offsets[:1] if dim and rng.random() < 0.3 else offsets)
    else:
        given["index"] = random_ids(rng, shape, dim, size, "coo" in name)
        if is_gather:
            given["index"] = given["index"].expand(shape[: dim + 1])
    if "dim" in parameters:
        given["dim"] = dim - len(shape) * int(rng.integers(2))
    if "dim_size" in parameters and rng.random() < 0.6:
        given["dim_size"] = size
    if "out" in parameters and rng.random() < 0.3:
        given["out"] = values(shape if is_gather else reduced)
        if name == "scatter_std":  # a sum of squares
            given["out"].abs_()
        if "coo" in name and not is_gather:  # there it starts the first segment from out[0]
            given["out"] = torch.full_like(given["out"], -99 if "max" in kind else 99)
    if "eps" in parameters and rng.random() < 0.3:
        given["eps"] = 0.25
    if "unbiased" in parameters:
        given["unbiased"] = bool(rng.integers(2))
    # The sorted functions leave a stale position for a segment of nothing but NaN.
    if (
        dtype.is_floating_point
        and rng.random() < 0.3
        and (name.startswith("scatter") or not is_extreme)
    ):
        given["src"][torch.from_numpy(rng.random(given["src"].shape) < 0.2)] = nan
    return given


def outcome(library, name, given):
    """Return the results, what became of `out`, and the gradient."""
    given = {key: value.clone() if key in ("src", "out") else value for key, value in given.items()}
    src = given["src"].requires_grad_(given["src"].is_floating_point())
    result = getattr(library, name)(**given)
    values = result[0] if isinstance(result, tuple) else result
    found = {"result": result, "out": given.get("out"), "is_out": values is given.get("out")}
    if src.requires_grad and not src.isnan().any():
        cotangent = torch.arange(1, values.numel() + 1, dtype=src.dtype).reshape(values.shape)
        try:
            (found["gradient"],) = torch.autograd.grad(values, src, cotangent)
        except RuntimeError:
            if library is ours:
                raise
    return found


def test_the_names_and_signatures_are_those_of_the_real_library(real):
    assert set(ours.__all__) == set(real.__all__) - {"torch_scatter", "__version__"}
    for name in ours.__all__:
        own, theirs = (
            inspect.signature(getattr(module, name)).parameters for module in (ours, real)
        )
        assert [(p.name, p.default) for p in own.values()] == [
            (p.name, p.default) for p in theirs.values()
        ]


@pytest.mark.parametrize("name", ours.__all__)
def test_random_calls_agree_with_the_real_library(name, real, rng):
    n_gradients = 0
    for _ in range(60):
        given = random_call(rng, name)
        found, expected = outcome(ours, name, given), outcome(real, name, given)
        if "gradient" in expected:
            n_gradients += 1
            if name == "scatter_std":  # it gives NaN where the spread is 0
                for outcomes in found, expected:
                    outcomes["gradient"] = outcomes["gradient"].nan_to_num()
        else:
            found.pop("gradient", None)
        try:
            torch.testing.assert_close(found, expected, equal_nan=True)
        except AssertionError as error:
            error.add_note(f"{given}")
            raise
    assert n_gradients > 10 or name == "scatter_logsumexp"


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in ours.__all__
        if "dim_size" in inspect.signature(getattr(ours, name)).parameters and "softmax" not in name
    ],
)
def test_no_rows_agree_with_the_real_library(name, real):
    given = {"src": torch.ones(0), "index": INDEX[:0], "dim_size": 2}
    torch.testing.assert_close(getattr(ours, name)(**given), getattr(real, name)(**given))


def test_infinities_agree_with_the_real_library(real):
    src, index = torch.tensor([-inf, inf, 1, -inf, 2, nan]), torch.tensor([0, 1, 1, 2, 2, 3])
    for name in "scatter_min", "scatter_max", "scatter_logsumexp", "scatter_log_softmax":
        found, expected = (getattr(library, name)(src, index) for library in (ours, real))
        torch.testing.assert_close(found, expected, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "index", "expected"),
    [
        ("scatter_sum", INDEX, [[3, 0, 6], [14, 0, 9]]),
        ("scatter_mul", INDEX, [[2, 1, 9], [48, 1, 20]]),
        ("scatter_mean", OWN_INDEX, [[1.5, 0, 3], [8, 5, 0]]),
        ("scatter_max", INDEX, [[[2, 0, 3], [8, 0, 5]], [[3, 4, 0], [3, 4, 2]]]),
        ("scatter_min", OWN_INDEX, [[[1, 0, 3], [8, 4, 0]], [[1, 4, 0], [3, 0, 4]]]),
        ("segment_sum_coo", torch.tensor([1, 1]), [[0, 0, 0, 0], [7, 7, 8, 10]]),
        ("segment_sum_csr", torch.tensor([[0, 1, 4], [1, 3, 3]]), [[3, 6], [11, 0]]),
        ("segment_mean_csr", torch.tensor([1, 2]), [[4, 6, 5, 8]]),
        ("gather_coo", torch.tensor([[0, 0], [1, 3]]), [[3, 3], [6, 8]]),
        ("gather_csr", torch.tensor([0, 0, 2]), [[4, 6, 5, 8]] * 2),
    ],
)
def test_by_hand(name, index, expected):
    result = getattr(ours, name)(SRC, index)
    assert np.array(result if isinstance(result, tuple) else result.tolist()).tolist() == expected


@pytest.mark.parametrize("name", [name for name in ours.__all__ if name.startswith("scatter_")])
@pytest.mark.parametrize("index", [INDEX, OWN_INDEX])
def test_first_and_second_derivatives(name, index):
    def op(src):
        return getattr(ours, name)(src, index)[0]

    src = (SRC.double() + torch.arange(4) / 8).requires_grad_()
    assert torch.autograd.gradcheck(op, src)
    assert torch.autograd.gradgradcheck(op, src, fast_mode=True)
    expected = torch.autograd.functional.jacobian(op, src)
    torch.testing.assert_close(torch.func.jacrev(op)(src), expected)
    torch.testing.assert_close(torch.vmap(op)(torch.stack([src, -src]))[1], op(-src))


def test_the_documented_differences():
    src, index = torch.tensor([0.0, 3, 3], requires_grad=True), torch.tensor([0, 0, 1])
    assert torch.autograd.grad(ours.scatter_mul(src, index).sum(), src)[0].tolist() == [3, 0, 1]
    assert torch.autograd.grad(ours.scatter_std(src, index)[1], src)[0].tolist() == [0, 0, 0]
    assert ours.scatter_softmax(torch.full((3,), -inf), index).tolist() == [0, 0, 0]
    values, positions = ours.segment_max_csr(torch.tensor([1, nan]), torch.tensor([0, 1, 2]))
    assert (values.tolist(), positions.tolist()) == ([1, 0], [0, 2])
    assert ours.scatter_sum(torch.ones(3, 0), index, 0).shape == (2, 0)
    assert ours.gather_csr(torch.ones(2, 0), torch.tensor([0, 1, 3])).shape == (3, 0)
    assert ours.segment_sum_coo(src, 2 - index, torch.arange(3.0)).tolist() == [0, 4, 5]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ours.scatter(SRC, INDEX, dim_size=2), IndexError, r"^index\[0\] = 2 .* 2\)$"),
        (lambda: ours.scatter_max(SRC, OWN_INDEX - 1), IndexError, r"^index\[0, 1\] = -1 .* 2\)$"),
        (lambda: ours.gather_coo(SRC, INDEX), IndexError, r"^index\[0\] = 2"),
        (lambda: ours.segment_csr(SRC, torch.tensor([0, 3])), IndexError, r"indptr\[1\] is 3"),
        (lambda: ours.segment_csr(SRC, torch.tensor([0, 3, 2])), IndexError, r"indptr\[2\] is 2"),
        (lambda: ours.gather_csr(SRC, torch.tensor([0, 3])), ValueError, "expected 3 offsets"),
        (lambda: ours.scatter(SRC, INDEX, 0), ValueError, "index has shape"),
        (lambda: ours.scatter(SRC, INDEX, 2), IndexError, "dim"),
        (lambda: ours.scatter(SRC, INDEX, out=torch.ones(3, 3)), ValueError, "out has shape"),
        (lambda: ours.segment_coo(SRC, INDEX[:2], reduce="mul"), ValueError, "reduce is 'mul'"),
        (lambda: ours.scatter_softmax(INDEX, INDEX), ValueError, "expected floats"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_bad_index_leaves_out_as_it_was():
    out = torch.ones(2, 2)
    with pytest.raises(IndexError):
        ours.scatter_mean(SRC, INDEX, out=out)
    assert (out == 1).all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_compiles():
    def layer(src, index):
        total = ours.scatter_max(src, index, dim_size=3)[0] + ours.scatter_mean(
            src, index[0], dim_size=3
        )
        return ours.segment_csr(total.T, index[0].sort().values), ours.scatter_sum(
            src, index, dim_size=3
        )

    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for index in OWN_INDEX, OWN_INDEX.flip(0):
        torch.testing.assert_close(compiled(SRC, index), layer(SRC, index))
