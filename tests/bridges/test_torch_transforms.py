"""The PyTorch bridge under opcheck, torch.func, compile, export and tracing."""

import importlib
import io
import os
import shutil

import numpy as np
import pytest

import sparsekit as sk

torch = pytest.importorskip("torch", reason="the PyTorch bridge needs torch")
skt = importlib.import_module("sparsekit.torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_map_only  # noqa: E402
from torch_calls import CALLS, DIFFERENTIABLE, IDS, MATRIX, ROWS, random  # noqa: E402

# PyTorch warns of its own use of deprecated parts of itself.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

# After PyTorch 2.9, fullgraph=True implies this.
captures_dynamic_shapes = torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)

OTHER_IDS, OTHER_ROWS = torch.tensor([0, 1, 1, 3, 0, 0]), ROWS.flip(0)
OPERATORS = importlib.import_module("sparsekit.torch._registration").OPERATORS


def assert_close(ours, expected):
    torch.testing.assert_close(ours, expected, equal_nan=True)


def bound(name):
    return lambda x, ids, rows: CALLS[name](skt, x, ids, rows)


class Recorder(TorchDispatchMode):
    """Notes the first arguments with which each of our operators is called."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "sparsekit":
            self.calls.setdefault(op.name().partition("::")[2], args)
        return op(*args, **kwargs or {})


@pytest.fixture(scope="module")
def sample_arguments():
    x = random(6, 2)
    with Recorder() as recorder:
        for name in CALLS:
            out = bound(name)(x, IDS, ROWS)
            if name in DIFFERENTIABLE:
                (first,) = torch.autograd.grad(out.square().sum(), x, create_graph=True)
                first.sum().backward()
        skt.sparse_segment_sum(x, ROWS, IDS, sparse_grad=True).sum().backward()
        torch.ops.sparsekit.offset_ids(torch.tensor([0, 2, 3]))
        importlib.import_module("sparsekit.torch_scatter").segment_max_csr(x, torch.tensor([1, 3]))
    return recorder.calls


@pytest.mark.parametrize("name", [*OPERATORS, "accumulate_n"])
def test_opcheck(name, sample_arguments):
    def leaf(tensor):
        return tensor.detach().clone().requires_grad_(tensor.is_floating_point())

    arguments = tree_map_only(torch.Tensor, leaf, sample_arguments[name])
    results = torch.library.opcheck(getattr(torch.ops.sparsekit, name).default, arguments)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", [name for name in OPERATORS if OPERATORS[name].differentiable])
def test_each_operator_has_its_derivatives(name, sample_arguments):
    operator = OPERATORS[name]
    given = dict(zip(operator.defaults, sample_arguments[name], strict=True))
    wrt = [key for key in operator.differentiable if given[key] is not None]

    def op(*tensors):
        return operator.op(*(given | dict(zip(wrt, tensors, strict=True))).values())

    tensors = [random(*given[key].shape, seed=seed) for seed, key in enumerate(wrt)]
    assert torch.autograd.gradcheck(op, tensors, fast_mode=True)
    assert torch.autograd.gradgradcheck(op, tensors, fast_mode=True)


def test_a_batch_by_hand():
    batch = torch.arange(6.0).reshape(2, 3)
    out = torch.vmap(lambda row: skt.segment_sum(row, torch.tensor([1, 0, 1]), 2))(batch)
    assert out.tolist() == [[1, 2], [4, 8]]


@pytest.mark.parametrize("name", [name for name in CALLS if name != "Segments lengths"])
def test_vmap_over_data_and_over_ids(name):
    call, xs, ids = bound(name), random(6, 2, 2).detach(), torch.stack([IDS, OTHER_IDS])
    expected = torch.stack([call(xs[:, number], IDS, ROWS) for number in range(2)])
    assert_close(torch.vmap(call, (1, None, None))(xs, IDS, ROWS), expected)
    expected = torch.stack([call(xs[:, 0], own, ROWS) for own in ids])
    assert_close(torch.vmap(call, (None, 0, None))(xs[:, 0], ids, ROWS), expected)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_per_sample_gradients_and_jacobians(name):
    def loss(x, ids):
        return bound(name)(x, ids, ROWS).square().sum()

    xs, ids = [random(6, 2, seed=seed) for seed in range(2)], [IDS, OTHER_IDS]
    expected = [torch.autograd.grad(loss(x, own), x)[0] for x, own in zip(xs, ids, strict=True)]
    ours = torch.vmap(torch.func.grad(loss))(torch.stack(xs), torch.stack(ids))
    assert_close(ours, torch.stack(expected))
    expected = torch.autograd.functional.jacobian(lambda x: bound(name)(x, IDS, ROWS), xs[0])
    assert_close(torch.func.jacrev(bound(name))(xs[0], IDS, ROWS), expected)


def test_transforms_nest():
    def loss(x):
        shares = torch.vmap(lambda column: skt.segment_softmax(column, IDS), 1, 1)(x)
        return skt.sparse_segment_sum(x, ROWS, IDS, weights=shares).square().sum()

    expected = torch.autograd.functional.hessian(loss, random(6, 2))
    assert_close(torch.func.jacrev(torch.func.grad(loss))(random(6, 2)), expected)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", CALLS)
def test_a_trace_follows_new_arguments(name):
    call, x = bound(name), random(6, 2).detach()
    others = 10 * x, OTHER_IDS, OTHER_ROWS
    assert_close(torch.jit.trace(call, (x, IDS, ROWS), check_trace=False)(*others), call(*others))
    assert_close(make_fx(call)(x, IDS, ROWS)(*others), call(*others))


def assert_compiles(function, *calls, backend="aot_eager", **options):
    """Check results, and the gradient of the first argument, for each tuple of arguments."""
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend=backend, **options)
    for arguments in calls:
        ours, expected = compiled(*arguments), function(*arguments)
        assert_close(ours, expected)
        totals = [sum(part.square().sum() for part in parts) for parts in (ours, expected)]
        assert_close(*[torch.autograd.grad(total, arguments[0]) for total in totals])


@captures_dynamic_shapes
def test_every_function_compiles():
    options = ("softmax", "Segments", "embedding", "mean", "quantile", "_nd", "ddof", "streamed")
    names = [name for name in CALLS if " " not in name or any(word in name for word in options)]

    def everything(x, ids, rows):
        return [CALLS[name](skt, x, ids, rows) for name in names]

    x = random(6, 2)
    everything(x, IDS, ROWS)  # so that the matrix is known to have no repeats
    assert_compiles(everything, (x, IDS, ROWS), (x, OTHER_IDS, OTHER_ROWS))


def test_compiled_code_follows_new_segments_and_matrices():
    def layer(x, segments, matrix):
        return skt.segment_mean(x, segments), skt.spmm(matrix, x)

    x, other = random(6, 2), sk.SparseTensor.from_dense(np.arange(18.0).reshape(3, 6) % 3)
    assert_compiles(
        layer,
        (x, skt.Segments(IDS, 4), MATRIX),
        (x, skt.Segments(OTHER_IDS, 4), other),
        (x, sk.Segments(IDS, 4), MATRIX),
        (x, sk.Segments.from_lengths([1, 0, 3, 2]), MATRIX),
    )


@captures_dynamic_shapes
def test_a_sparse_gradient_compiles():
    def layer(x, rows):
        return [skt.sparse_segment_mean(x, rows, IDS, 4, sparse_grad=True)]

    assert_compiles(layer, (random(6, 2), ROWS), (random(6, 2), ROWS // 2))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_pattern_with_repeats_leaves_the_graph():
    def layer(x, pattern):
        return skt.sampled_matmul(pattern, x, x.T)

    compiled, x = torch.compile(layer, backend="eager"), random(4, 2)
    for last in [0, 2], [3, 2]:
        pattern = sk.SparseTensor([[3, 2], [0, 0], last], 1, (4, 4))
        assert_close(compiled(x, pattern), layer(x, pattern))


def test_per_sample_gradients_compile():
    per_sample = torch.vmap(torch.func.grad(lambda x: skt.segment_std(x, IDS, 4)[2]))
    xs = random(3, 6).detach()
    assert_close(torch.compile(per_sample, fullgraph=True, backend="aot_eager")(xs), per_sample(xs))


class Convolution(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Parameter(random(3, 4).detach())

    def forward(self, x, edges):
        sources, targets = edges[0], skt.Segments(edges[1], x.shape[0])
        scales = targets.counts.clamp(1).to(x.dtype).rsqrt()
        weights = scales[sources] * targets.expand(scales)
        return skt.sparse_segment_sum(x @ self.mix, sources, targets, weights=weights)


class Attention(Convolution):
    def forward(self, x, edges):
        sources, targets, values = edges[0], edges[1], (x @ self.mix).reshape(-1, 2, 2)
        scores = skt.segment_expand(values[..., 0], sources) - values[targets, :, 1].square()
        weights = skt.segment_softmax(torch.nn.functional.leaky_relu(scores), targets)
        return skt.sparse_segment_sum(values, sources, targets, x.shape[0], weights=weights)


def graph(n_nodes, n_edges):
    edges = np.random.default_rng(n_edges).integers(0, n_nodes, (2, n_edges))
    return random(n_nodes, 3).detach(), torch.from_numpy(edges)


@pytest.mark.parametrize(
    ("network", "backend"),
    [(Convolution, "aot_eager"), (Attention, "aot_eager"), (Attention, "inductor")],
)
@torch._functorch.config.patch(enable_autograd_cache=False)  # it would not see a changed rule
def test_a_compiled_network_trains_on_another_graph(network, backend):
    if backend == "inductor" and not shutil.which("cl" if os.name == "nt" else "c++"):
        pytest.skip("Inductor needs a C++ compiler")
    model = network()
    calls = [(model.mix, *graph(*sizes)) for sizes in [(7, 20), (11, 31)]]
    assert_compiles(lambda _, *given: [model(*given)], *calls, backend=backend, dynamic=True)


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")
@pytest.mark.parametrize("network", [Convolution, Attention])
def test_an_exported_network_runs_on_another_graph(network):
    model, any_length, file = network(), torch.export.Dim.DYNAMIC, io.BytesIO()
    shapes = {0: any_length}, {1: any_length}
    torch.export.save(torch.export.export(model, graph(7, 20), dynamic_shapes=shapes), file)
    file.seek(0)
    assert_close(torch.export.load(file).module()(*graph(11, 31)), model(*graph(11, 31)))


def test_an_export_keeps_a_matrix_as_a_constant():
    class Layer(torch.nn.Module):
        def forward(self, x):
            return skt.spmm(MATRIX, x)

    x = random(6, 2).detach()
    with pytest.raises(Exception, match="pass strict=False"):
        torch.export.export(Layer(), (x,), strict=True)
    assert_close(torch.export.export(Layer(), (x,), strict=False).module()(2 * x), Layer()(2 * x))
