"""The PyTorch bridge in eager mode: values, derivatives, arguments and memory."""

import doctest
import importlib
import inspect
import pickle
import sys
import weakref

import numpy as np
import pytest
import scipy.sparse

import sparsekit as sk
from sparsekit._kernels.runtime import pool

torch = pytest.importorskip("torch", reason="the PyTorch bridge needs torch")
skt = importlib.import_module("sparsekit.torch")

from torch_calls import BAGS, CALLS, DIFFERENTIABLE, IDS, MATRIX, ROWS, random  # noqa: E402

nan = float("nan")
every_differentiable = pytest.mark.parametrize("name", DIFFERENTIABLE)


def function_of_data(name):
    return lambda x: CALLS[name](skt, x, IDS, ROWS)


def out_and_gradient(name, x):
    x = x.detach().requires_grad_()
    out = function_of_data(name)(x)
    return out, torch.autograd.grad(out.sum(), x)[0]


def saved_by(call):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        call()
    return saved


def test_every_function_is_bridged_and_called():
    segment_functions = {name for name in sk.__all__ if name.startswith("segment_")}
    assert segment_functions <= set(skt.__all__) == {name.split()[0] for name in CALLS}
    with pytest.raises(TypeError) as refusal:
        sk.vjp(print)
    with_vjp = str(refusal.value).partition("one of ")[2].split(", ")
    assert set(with_vjp) <= {name.split()[0] for name in DIFFERENTIABLE}


@pytest.mark.parametrize("name", CALLS)
def test_results_equal_numpy(name):
    x = random(6, 2)
    expected = CALLS[name](sk, x.detach().numpy(), IDS.numpy(), ROWS.numpy())
    out = function_of_data(name)(x)
    torch.testing.assert_close(out, torch.tensor(expected), rtol=1e-14, atol=0, equal_nan=True)
    assert out.requires_grad == (name in DIFFERENTIABLE or name.startswith("Segments"))


@every_differentiable
def test_first_and_second_derivatives(name):
    assert torch.autograd.gradcheck(function_of_data(name), random(6, 2))
    assert torch.autograd.gradgradcheck(function_of_data(name), random(6, 2), fast_mode=True)


@every_differentiable
def test_a_zero_cotangent_has_its_derivative(name):
    """Forward mode by two backward passes relies on this, and so does a Hessian at a minimum."""
    function, x, move = function_of_data(name), random(6, 2), random(6, 2, seed=1).detach()
    expected = (function(x + 1e-6 * move) - function(x - 1e-6 * move)) / 2e-6
    _, slope = torch.autograd.functional.jvp(function, x, move)
    torch.testing.assert_close(slope, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "name", ["segment_prod", "segment_softmax", "segment_std", "sparse_segment_sqrt_n weights"]
)
def test_third_derivatives(name):
    def gradient(x):
        return torch.autograd.grad(function_of_data(name)(x).square().sum(), x, create_graph=True)

    assert torch.autograd.gradgradcheck(gradient, random(6, 2), fast_mode=True)


def test_second_derivatives_of_a_product_at_zeros():
    x = torch.tensor([0.0, 0, 3, 2, 5], dtype=torch.float64)
    hessian = torch.autograd.functional.hessian
    ours = hessian(lambda x: skt.segment_prod(x, [0] * 5).sum(), x)
    torch.testing.assert_close(ours, hessian(lambda x: x[0] * x[1] * x[2] * x[3] * x[4], x))


def test_a_second_derivative_by_hand():
    x = torch.tensor([1.0, 2, 3], requires_grad=True)
    (first,) = torch.autograd.grad(skt.segment_sum(x**3, [1, 0, 1]).sum(), x, create_graph=True)
    assert torch.autograd.grad(first.sum(), x)[0].tolist() == [6, 12, 18]


@pytest.mark.parametrize("op", [skt.segment_var, skt.segment_std])
def test_an_unused_nan_spoils_no_derivative(op):
    x = torch.tensor([1.0, 2, 3], requires_grad=True)
    (first,) = torch.autograd.grad(op(x, [0, 0, 2], 3, ddof=1)[0], x, create_graph=True)
    (second,) = torch.autograd.grad(first.square().sum(), x)
    assert first[2] == second[2] == 0 and second.isfinite().all()


@pytest.mark.parametrize("name", skt.__all__)
def test_signature_and_docstring(name):
    op = getattr(skt, name)
    if hasattr(sk, name):
        ours, theirs = (
            [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
            for f in (op, getattr(sk, name))
        )
        assert [parameter for parameter in ours if parameter[0] != "sparse_grad"] == theirs
    example = doctest.DocTestParser().get_doctest(op.__doc__, {"sk": sk, "np": np}, name, name, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("reduction", ["sum", "mean", "sqrt_n", "min", "max"])
@pytest.mark.parametrize("shape", [(6, 1), (6, 2, 1)])
def test_weights_may_end_in_an_axis_of_length_one(reduction, shape):
    def op(x, weights):
        return getattr(skt, f"sparse_segment_{reduction}")(x, ROWS, IDS, weights=weights)[2:]

    x, weights = random(6, 2, 2), random(*shape)
    torch.testing.assert_close(op(x, weights), op(x, weights[..., 0]))
    assert torch.autograd.gradcheck(op, (x, weights), fast_mode=True)
    assert torch.autograd.gradcheck(op, (x.detach(), weights), fast_mode=True)


def test_bags_as_sparse_tensors():
    def coo(indices, values):
        return torch.sparse_coo_tensor(indices, values, (2, 2), check_invariants=True)

    table, weights = torch.tensor([1.0, 10.0, 100.0]), torch.ones(2, requires_grad=True)
    repeats = coo([[0, 0], [1, 1]], [1, 1])
    assert skt.embedding_lookup_sparse(table, repeats, combiner="sum").tolist() == [20, 0]
    where = [[0, 1], [1, 0]]
    out = skt.embedding_lookup_sparse(
        table, coo(where, [2, 1]), coo(where, weights).coalesce(), "sum"
    )
    out.sum().backward()
    assert weights.grad.tolist() == [100, 10]
    with pytest.raises(ValueError, match="other indices"):
        skt.embedding_lookup_sparse(table, repeats, coo(where, [1.0, 1.0]))
    with pytest.raises(TypeError, match="sp_ids has layout"):
        skt.embedding_lookup_sparse(table, IDS)
    with pytest.raises(IndexError, match=r"sp_ids.values\[0\] = 4"):
        skt.embedding_lookup_sparse(table, BAGS)


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_products_take_every_kind_of_matrix():
    dense, x = torch.from_numpy(MATRIX.to_dense()), random(6, 2)
    for matrix in (
        MATRIX.coalesce(),
        scipy.sparse.csr_array(dense.numpy()),
        dense.to_sparse(),
        dense.to_sparse_csr(),
    ):
        torch.testing.assert_close(skt.spmm(matrix, x), dense @ x)
        torch.testing.assert_close(
            skt.spmm(matrix, x[:, 0].float()), dense @ x[:, 0].float().double()
        )
        torch.testing.assert_close(
            skt.sampled_matmul(matrix, x[:3], x.T), (x[:3] @ x.T)[dense != 0]
        )


def test_products_with_repeats_and_integers():
    repeats, x = sk.SparseTensor([[1, 0], [0, 1], [1, 0]], [1, 2, 3], (2, 2)), IDS[:4].reshape(2, 2)
    for st in repeats, repeats.astype(bool):
        assert skt.spmm(st, x).tolist() == (st @ x.numpy()).tolist()
    assert skt.sampled_matmul(repeats, x, x).tolist() == [0, 4]


@pytest.mark.parametrize("kind", [sk.Segments, skt.Segments])
def test_segments_keep_their_own_mode(kind):
    x, segments = random(6, 2), kind(IDS, 3, mode="drop")
    expected = skt.sparse_segment_mean(x, ROWS, IDS, 3, mode="drop")
    for rows in ROWS, ROWS.reshape(2, 3), kind(ROWS, 6):
        torch.testing.assert_close(skt.sparse_segment_mean(x, rows, segments), expected)
    with pytest.raises(IndexError, match=r"indices\[0\] = 6"):
        skt.sparse_segment_mean(x, ROWS + 1, segments)
    with pytest.raises(ValueError, match="num_segments is 3; expected 4"):
        skt.segment_sum(x, segments, 4)
    assert skt.segment_expand(expected, segments)[4].isnan().all()

    def layer(values, scores):
        weights = skt.segment_softmax(scores, segments)
        return skt.sparse_segment_sum(values, ROWS, segments, weights=weights)

    assert torch.autograd.gradcheck(layer, (random(6, 2, 2), random(6, 2)), fast_mode=True)


def test_the_segments_class():
    ids = IDS.clone()
    segments = skt.Segments(ids)
    ids.zero_(), segments.ids.zero_()
    for same in segments, pickle.loads(pickle.dumps(segments)), skt.Segments(sk.Segments(IDS)):
        assert (same.ids.tolist(), same.num_segments) == (IDS.tolist(), 4)
        assert same.counts.tolist() == [2, 0, 3, 1] and same.keys is None
    assert repr(segments) == "Segments(shape=(6,), num_segments=4)"
    assert skt.Segments.from_offsets(torch.tensor([0, 2, 2, 3])).ids.tolist() == [0, 0, 2]
    keyed = skt.Segments.from_keys(torch.tensor([7, -1, 7]), np.array(["a", "b", "a"]))
    assert [keys.tolist() for keys in keyed.keys] == [[-1, 7], ["b", "a"]]
    binned = skt.Segments.from_bins(torch.tensor([0.5, 9, 1.5]), edges=[torch.arange(3.0)])
    assert binned.ids.tolist() == [0, -1, 1]


@pytest.mark.parametrize("reduction", ["sum", "mean", "sqrt_n"])
@pytest.mark.parametrize("mode", ["raise", "drop"])
def test_sparse_gradients_are_coalesced_and_equal_dense_ones(reduction, mode):
    op, rows = getattr(skt, f"sparse_segment_{reduction}"), ROWS - int(mode == "drop")
    gradients = []
    for is_sparse in False, True:
        table, weights = random(9, 2), random(6)
        out = op(table, rows, IDS, weights=weights, mode=mode, sparse_grad=is_sparse)
        out.square().sum().backward()
        gradients.append((table.grad.to_dense(), weights.grad))
    assert table.grad.is_sparse and table.grad.is_coalesced()
    assert table.grad.indices()[0].tolist() == sorted(set(rows.tolist()) - {-1})
    torch.testing.assert_close(*gradients)


def test_a_sparse_gradient_has_derivatives_and_no_dense_table():
    def gradient(table, weights):
        out = skt.sparse_segment_mean(table, ROWS, IDS, weights=weights, sparse_grad=True)
        return torch.autograd.grad(out.square().sum(), table, create_graph=True)[0].values()

    table = torch.ones(1, 2, dtype=torch.float64).expand(10**15, 2).requires_grad_()
    assert torch.autograd.gradcheck(lambda weights: gradient(table, weights), random(6))
    with pytest.raises(ValueError, match="sparse_grad is True for the max"):
        skt.embedding_lookup_sparse(table, BAGS, combiner="max", sparse_grad=True)


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
@pytest.mark.parametrize("optimizer", ["SparseAdam", "Adagrad", "SGD"])
@pytest.mark.parametrize("max_norm", [None, 5.0])
def test_optimizers_train_a_table(optimizer, max_norm):
    table = torch.nn.Parameter(torch.zeros(6, 2))
    optimizer = getattr(torch.optim, optimizer)([table], lr=0.2)
    for _ in range(40):
        optimizer.zero_grad()
        out = skt.embedding_lookup_sparse(table, BAGS, max_norm=max_norm, sparse_grad=True)
        loss = (out[::2] - 1).square().sum()
        loss.backward()
        optimizer.step()
    assert loss < 0.05 and table.grad.is_sparse and not table[[2, 3, 5]].any()


def test_nothing_is_copied_on_the_way_in_or_out(monkeypatch):
    pytest.importorskip("ml_dtypes")
    operator, seen = sys.modules["sparsekit.torch._registration"].OPERATORS["segment_sum"], {}

    def spy(arguments):
        seen.update(arguments, out=sk.segment_sum(**arguments))
        return seen["out"]

    monkeypatch.setattr(operator, "compute", spy)
    for x in random(2, 6).T, random(6, 2).bfloat16():
        out = skt.segment_sum(x, IDS)
        for name, tensor in {"data": x, "segment_ids": IDS, "out": out}.items():
            assert seen[name].ctypes.data == tensor.data_ptr()


@pytest.mark.parametrize(("torch_limit", "own_limit"), [(1, 2), (2, 1), (2, 2)])
def test_the_lower_thread_limit_holds(torch_limit, own_limit):
    x, ids = torch.ones(100_000, 16, requires_grad=True), torch.arange(100_000) % 999
    before = torch.get_num_threads()
    torch.set_num_threads(torch_limit)
    try:
        with sk.num_threads(own_limit):
            passes = pool.record_passes(
                lambda: skt.segment_softmax(x, skt.Segments(ids)).sum().backward()
            )
            assert sk.get_num_threads() == own_limit
    finally:
        torch.set_num_threads(before)
    assert max(n_workers for n_workers, _ in passes) == min(torch_limit, own_limit)


@every_differentiable
def test_strided_expanded_and_negated_tensors(name):
    x = random(6, 2).detach()
    negated = torch.complex(x, x).conj().imag
    assert negated.is_neg()
    for view in x.T.contiguous().T, x[:, :1].expand(6, 2), negated.neg_():
        clean = torch.tensor(view.tolist(), dtype=view.dtype)
        torch.testing.assert_close(out_and_gradient(name, view), out_and_gradient(name, clean))


@every_differentiable
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(name, dtype):
    pytest.importorskip("ml_dtypes")
    x = random(6, 2).to(dtype)
    expected = [tensor.to(dtype) for tensor in out_and_gradient(name, x.double())]
    torch.testing.assert_close(list(out_and_gradient(name, x)), expected, rtol=0.02, atol=0.02)


def test_bfloat16_without_ml_dtypes(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    sys.modules["sparsekit.torch._memory"].numpy_dtype.cache_clear()
    with pytest.raises(ImportError, match="pip install ml_dtypes"):
        skt.segment_sum(IDS.bfloat16(), IDS)


def test_other_dtypes_and_other_forms_of_arguments():
    assert skt.segment_sum(torch.tensor([1j, 2j]).conj(), [0, 0]).tolist() == [-3j]
    out = skt.segment_sum(IDS, IDS, IDS.max() + 1, dtype=torch.int8, fill_value=torch.tensor(-1))
    assert (out.tolist(), out.dtype) == ([0, -1, 6, 3], torch.int8)
    out = skt.segment_mean([1, 2], np.uint8([0, 0]), np.int64(1), dtype="f4", axis=np.int8(0))
    assert (out.tolist(), out.dtype) == ([1.5], torch.float32)
    assert skt.gather_nd(random(3), [1]).shape == ()
    assert skt.scatter_nd([], torch.ones(0), 2).tolist() == [0, 0]
    assert skt.scatter_nd((IDS[:2], torch.tensor(1)), 1.0, (3, 2))[:, 1].tolist() == [1, 0, 1]
    assert skt.gather_nd(MATRIX, torch.tensor([[0, 3], [1, 1]])).tolist() == [3, 0]
    assert skt.segment_quantile(random(6), IDS, q=torch.ones(3, 2)).shape == (3, 2, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: skt.segment_sum(x, IDS.to("meta")), ValueError, "segment_ids is on device meta"),
        (lambda x: skt.segment_sum(x.to_sparse(), IDS), TypeError, "data has layout"),
        (lambda x: skt.segment_sum(x * 1j, IDS), TypeError, "real floats"),
        (lambda x: skt.segment_sum(x, IDS, fill_value=x[0, 0]), ValueError, "fill_value"),
        (lambda x: skt.segment_sum(x, IDS, 3), IndexError, r"segment_ids\[4\] = 3"),
        (lambda x: skt.segment_sum(x, IDS, -1), ValueError, "num_segments is -1"),
        (lambda x: skt.segment_sum(x, IDS, 2.0), TypeError, "num_segments is 2.0"),
        (lambda x: skt.segment_sum(x, IDS.float()), TypeError, "segment_ids has dtype float32"),
        (lambda x: skt.segment_sum(x, IDS[1:]), ValueError, "segment_ids has shape"),
        (lambda x: skt.segment_sum(x, IDS, mode="clip"), ValueError, "mode is 'clip'"),
        (lambda x: skt.segment_sum(x, IDS, dim=0), TypeError, "unexpected keyword argument 'dim'"),
        (lambda x: skt.segment_var(x, IDS, ddof="1"), TypeError, "ddof is '1'"),
        (
            lambda x: skt.sparse_segment_max(x, ROWS, IDS, sparse_grad=True),
            TypeError,
            "sparse_grad",
        ),
        (lambda x: skt.segment_expand(x, ROWS + 1), IndexError, "= 6 is out of range"),
        (lambda x: skt.spmm(MATRIX, x[1:]), ValueError, "inner lengths"),
        (lambda x: skt.spmm(MATRIX, x, x[0]), ValueError, "values has shape"),
        (lambda x: skt.sampled_matmul(MATRIX, x, x.T), ValueError, "pattern has shape"),
        (lambda x: skt.accumulate_n(x), ValueError, "single array"),
        (lambda x: skt.accumulate_n([]), ValueError, "empty"),
        (lambda x: skt.accumulate_n([x, x[0]]), ValueError, r"inputs\[1\] has shape"),
        (lambda x: skt.accumulate_n(iter([x, x[0]])), ValueError, r"inputs\[1\] has shape"),
        (lambda x: skt.accumulate_n(iter([IDS.char() * 40] * 2)), OverflowError, "int8"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call(random(6, 2))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: skt.segment_sum(x, IDS),
        lambda x: skt.segment_mean(x, IDS),
        lambda x: skt.segment_cumsum(x, IDS),
        lambda x: skt.segment_topk(x, IDS, k=1),
        lambda x: skt.segment_expand(x, ROWS),
        lambda x: skt.sparse_segment_mean(x, ROWS, IDS),
        lambda x: skt.scatter_nd(IDS[:, None], x, (4, 2)),
        lambda x: skt.gather_nd(x, IDS[:, None]),
        lambda x: skt.accumulate_n([x, x]),
        lambda x: skt.accumulate_n(iter([x, x])),
    ],
)
def test_backward_keeps_no_values_that_it_does_not_read(call):
    assert not any(tensor.is_floating_point() for tensor in saved_by(lambda: call(random(6, 2))))


def test_each_factor_is_kept_only_for_the_other():
    x, weights = random(6, 2), random(6)
    for table, factors, kept in (x, weights.detach(), weights), (x.detach(), weights, x):
        saved = saved_by(lambda: skt.sparse_segment_sum(table, ROWS, IDS, weights=factors))  # noqa: B023
        assert [t.data_ptr() for t in saved if t.is_floating_point()] == [kept.data_ptr()]


def test_what_is_not_read_may_be_changed_in_place():
    def op(x):
        h = x * 1
        h += skt.segment_sum(h, IDS)[IDS]
        return skt.segment_softmax(h, IDS).mul_(2)

    assert torch.autograd.gradcheck(op, random(6))


@pytest.mark.parametrize("changed", [0, 1])
def test_a_change_to_what_is_read_is_caught(changed):
    arguments = random(6) * 1, IDS.clone()
    out = skt.segment_prod(*arguments)
    arguments[changed].zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_backward_follows_memory_that_has_moved():
    x = torch.tensor([1.0, 3, 4, 2], requires_grad=True)
    out = skt.segment_prod(x, [0, 0, 1, 1])
    x.share_memory_()
    litter = [torch.full((4,), nan) for _ in range(100)]
    out.sum().backward()
    assert x.grad.tolist() == [3, 1, 2, 4] and litter


def test_one_row():
    x = torch.ones(1, requires_grad=True)
    skt.segment_cumsum(x, [0]).sum().backward()
    assert x.grad.tolist() == [1]


def test_calls_leave_no_mark_on_tensors():
    x, ids = torch.ones(6), IDS.clone()
    skt.segment_sum(x, ids), skt.Segments(ids)
    assert x.resize_(600).shape == ids.resize_(600).shape


def test_a_cotangent_may_be_a_zero_tensor_without_memory():
    pytest.importorskip("ml_dtypes")
    x = random(6).detach().bfloat16().requires_grad_()
    skt.segment_sum(x, IDS).sgn().sum().backward()
    assert x.grad.tolist() == [0] * 6


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_forward_mode_is_refused():
    with torch.autograd.forward_ad.dual_level():
        x = torch.autograd.forward_ad.make_dual(torch.ones(6), torch.ones(6))
        with pytest.raises(NotImplementedError, match="forward-mode"):
            skt.segment_sum(x, IDS)


def test_backward_frees_the_inputs_while_the_loss_lives():
    memory = np.ones(6)
    alive = weakref.ref(memory)
    loss = skt.segment_prod(torch.from_numpy(memory).add_(random(6)), IDS).sum()
    del memory
    assert alive() is not None
    loss.backward()
    assert alive() is None


def test_saved_tensors_may_be_replaced_as_checkpointing_does():
    def op(x):
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
            return skt.segment_prod(x, skt.Segments(IDS, 3, mode="drop"))

    assert torch.autograd.gradcheck(op, random(6))


def test_a_generator_may_reuse_its_buffer():
    def op(x, y):
        def terms():
            buffer = torch.ones(2, dtype=x.dtype)
            yield buffer
            yield buffer.copy_(x)
            yield buffer.copy_(2 * y)

        return skt.accumulate_n(terms())

    assert torch.autograd.gradcheck(op, (random(2), random(2)))
    assert skt.accumulate_n(IDS[:2] for _ in range(3)).tolist() == [6, 0]
    assert skt.accumulate_n(IDS[:2] > 0 for _ in range(3)).tolist() == [True, False]
