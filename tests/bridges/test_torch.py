"""The PyTorch bridge."""

import doctest
import importlib
import inspect
import sys
import weakref

import numpy as np
import pytest

import sparsekit as sk

torch = pytest.importorskip("torch", reason="the PyTorch bridge needs torch")
skt = importlib.import_module("sparsekit.torch")

IDS = torch.tensor([2, 0, 2, 0, 3, 3])
ROWS = torch.tensor([5, 0, 0, 1, 3, 2])
BAGS = sk.SparseTensor([[0, 1], [0, 0], [2, 0], [0, 1]], [4, 1, 1, 0], (4, 2))


def random(*shape):
    return torch.from_numpy(np.random.default_rng(shape).uniform(0.5, 2, shape)).requires_grad_()


def call(library, name, x, ids=IDS, rows=ROWS):
    """Call any bridged op on six rows."""
    op = getattr(library, name)
    if name in ("segment_softmax", "segment_cumsum"):
        return op(x, ids)
    if name.startswith("segment"):
        return op(x, ids, 5, fill_value=0)
    if name.startswith("sparse"):
        return op(x, rows, ids, 5, fill_value=0)
    arguments = {
        "embedding_lookup_sparse": (x, BAGS),
        "scatter_nd": (ids[:, None], x, (5, *x.shape[1:])),
        "gather_nd": (x, rows[:, None]),
        "accumulate_n": ([x, x],),
    }
    return op(*arguments[name])


def out_and_gradient(name, x):
    x = x.detach().requires_grad_()
    out = call(skt, name, x)
    return out, torch.autograd.grad(out.sum(), x)[0]


every_op = pytest.mark.parametrize("name", skt.__all__)


def test_the_bridge_has_the_ops_of_vjp():
    with pytest.raises(TypeError) as refusal:
        sk.vjp(print)
    assert str(refusal.value).partition("one of ")[2].split(", ") == skt.__all__


@every_op
def test_gradcheck(name):
    assert torch.autograd.gradcheck(lambda x: call(skt, name, x), random(6, 2))


@every_op
def test_results_equal_numpy_with_or_without_a_gradient(name, monkeypatch):
    x = random(6, 2)
    expected = call(sk, name, x.detach().numpy(), IDS.numpy(), ROWS.numpy()).tolist()
    assert call(skt, name, x).tolist() == expected
    monkeypatch.delattr(sk, "vjp")
    assert call(skt, name, x.detach()).tolist() == expected
    with torch.no_grad():
        assert not call(skt, name, x).requires_grad


@every_op
def test_signature_and_docstring(name):
    op = getattr(skt, name)
    ours, theirs = (inspect.signature(f).parameters.values() for f in (op, getattr(sk, name)))
    assert [(p.name, p.kind, p.default) for p in ours] == [
        (p.name, p.kind, p.default) for p in theirs
    ]
    assert "ndarray" not in op.__doc__
    assert "SparseTensor" not in op.__doc__ or name in ("embedding_lookup_sparse", "gather_nd")
    (example,) = doctest.DocTestFinder().find(op, globs={"sk": sk})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("reduction", ["sum", "mean", "sqrt_n", "min", "max"])
@pytest.mark.parametrize("weights_shape", [(6,), (6, 2)])
def test_gradcheck_of_weights(reduction, weights_shape):
    def op(x, weights):
        return getattr(skt, f"sparse_segment_{reduction}")(
            x, ROWS, IDS, 3, weights=weights, fill_value=0, mode="drop"
        )

    assert torch.autograd.gradcheck(op, (random(6, 2, 2), random(*weights_shape)))
    assert torch.autograd.gradcheck(op, (random(6, 2, 2).detach(), random(*weights_shape)))


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n", "max"])
def test_gradcheck_of_bag_weights(combiner):
    assert torch.autograd.gradcheck(
        lambda x, weights: skt.embedding_lookup_sparse(x, BAGS, weights, combiner),
        (random(6, 2), random(4)),
    )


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


def test_an_attention_layer_with_segments():
    targets = sk.Segments(IDS, 4)

    def layer(values, scores):
        weights = skt.segment_softmax(scores, targets)
        return skt.sparse_segment_sum(values, ROWS, targets, weights=weights)

    assert torch.autograd.gradcheck(layer, (random(6, 2, 2), random(6, 2)))


def test_nothing_is_copied_on_the_way_in_or_out(monkeypatch):
    vjp, seen = sk.vjp, {}

    def spy(op, **arguments):
        seen["out"], pullback = vjp(op, **arguments)
        seen.update(arguments)
        return seen["out"], pullback

    pytest.importorskip("ml_dtypes")
    monkeypatch.setattr(sk, "vjp", spy)
    for x in random(2, 6).T, random(6, 2).bfloat16():
        out = skt.segment_sum(x, IDS)
        for name, tensor in {"data": x, "segment_ids": IDS, "out": out}.items():
            assert seen[name].ctypes.data == tensor.data_ptr()


@every_op
def test_strided_expanded_and_negated_tensors(name):
    x = random(6, 2).detach()
    negated = torch.complex(x, x).conj().imag
    assert negated.is_neg()
    for view in x.T.contiguous().T, x[:, :1].expand(6, 3), negated:
        clean = torch.tensor(view.tolist(), dtype=view.dtype)
        torch.testing.assert_close(out_and_gradient(name, view), out_and_gradient(name, clean))


@every_op
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(name, dtype):
    pytest.importorskip("ml_dtypes")
    x = random(6, 2).to(dtype)
    expected = [tensor.to(dtype) for tensor in out_and_gradient(name, x.double())]
    torch.testing.assert_close(list(out_and_gradient(name, x)), expected, rtol=0.02, atol=0.01)


def test_bfloat16_without_ml_dtypes(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match="pip install ml_dtypes"):
        skt.segment_sum(IDS.bfloat16(), IDS)


def test_other_dtypes_and_tensors_as_options():
    assert skt.segment_sum(torch.tensor([1j, 2j]).conj(), [0, 0]).tolist() == [-3j]
    out = skt.segment_sum(IDS, IDS, IDS.max() + 1, dtype=torch.int8, fill_value=torch.tensor(-1))
    assert (out.tolist(), out.dtype) == ([0, -1, 4, 6], torch.int8)
    assert skt.gather_nd(random(3), [1]).shape == ()


def test_refused_tensors():
    with pytest.raises(ValueError, match="segment_ids is on device meta"):
        skt.segment_sum(random(6), IDS.to("meta"))
    with pytest.raises(TypeError, match="data has layout"):
        skt.segment_sum(torch.ones(6).to_sparse(), IDS)
    with pytest.raises(TypeError, match="real floats"):
        skt.segment_sum(random(6) * 1j, IDS)
    with pytest.raises(ValueError, match="fill_value"):
        skt.segment_sum(random(6), IDS, fill_value=random(1)[0])
    with pytest.raises(ValueError, match="single array"):
        skt.accumulate_n(random(2, 2))


@every_op
def test_a_change_in_place_is_caught(name):
    x = random(6, 2) * 1
    out = call(skt, name, x)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_the_result_may_be_changed_in_place():
    assert torch.autograd.gradcheck(lambda x: skt.segment_softmax(x, IDS).mul_(2), random(6))


def test_double_backward_is_refused():
    x = random(6)
    with pytest.raises(RuntimeError, match="double backward"):
        torch.autograd.grad(skt.segment_prod(x, IDS).sum(), x, create_graph=True)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_forward_mode_is_refused():
    with torch.autograd.forward_ad.dual_level():
        x = torch.autograd.forward_ad.make_dual(torch.ones(6), torch.ones(6))
        with pytest.raises(NotImplementedError, match="forward-mode"):
            skt.segment_sum(x, IDS)


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.vmap])
def test_function_transforms_are_refused(transform):
    with pytest.raises(TypeError, match=r"data has no memory of its own, as inside torch\.func"):
        transform(lambda x: skt.segment_sum(x, IDS).sum())(torch.ones(6, 6))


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
            return skt.accumulate_n([skt.segment_prod(x, IDS)])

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
    assert not skt.accumulate_n(torch.ones(2) for _ in range(3)).requires_grad
