"""The PyTorch operators, and the stand-in for torch_scatter."""

import importlib
import os
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io

from ..case import K, M, Race, cases_of
from ..inputs import MissingDataError, make_ids, make_values, nbytes, rows_of, touched_bytes, widen
from . import recipes


def _tensor(array):
    """An argument that is a tensor for our entry too."""
    return lambda _: importlib.import_module("torch").from_numpy(array)


def _bridge(name="torch"):
    return importlib.import_module(f"sparsekit.{name}")


def _plain_reference(kind, x, ids, k):
    """torch_scatter's results, for ids without empty segments."""
    if kind == "std":
        counts = recipes.reference("sum", np.ones_like(x), ids, k)
        squares = (x - recipes.reference("mean", x, ids, k)[ids]) ** 2
        return np.sqrt(recipes.reference("sum", squares, ids, k) / (counts - 1 + 1e-6))
    if kind == "log_softmax":
        return x - recipes.reference("logsumexp", x, ids, k)[ids]
    return recipes.reference(kind, x, ids, k)


def drop_in(rng, op, n, k, width=1, index="1-D", backward=False):
    """One call, with the same arguments for both libraries.

    The index is "1-D", that "expanded" to the data's shape, or "2-D" with ids for each column.
    """
    kind = op.removeprefix("scatter_").removeprefix("segment_").removesuffix("_coo")
    kind = kind.removesuffix("_csr")
    x = make_values(rng, rows_of(n, width))
    ids = rng.permuted(np.tile(np.arange(n) % k, (width if index == "2-D" else 1, 1)), axis=1)
    ids = np.ascontiguousarray(ids.T if index == "2-D" else ids[0])
    options = {"dim": 0, "dim_size": k}
    if op.startswith("segment"):
        ids, options = np.sort(ids), {"dim_size": k} if op.endswith("coo") else {}
    given = np.searchsorted(ids, np.arange(k + 1)) if op.endswith("csr") else ids

    def reference():
        if index != "2-D":
            return _plain_reference(kind, x, ids, k)
        cells = (ids * width + np.arange(width)).ravel()
        return _plain_reference(kind, x.ravel(), cells, k * width).reshape(-1, width)

    def call(library, x, given):
        if index == "expanded":
            given = given[:, None].expand_as(x)
        x = x.detach().requires_grad_(backward)
        out = getattr(library, op)(x, given, **options)
        out = out[0] if isinstance(out, tuple) else out
        if backward:
            out.backward(out.detach())
        return out

    race = Race(reference, nbytes(x, given))
    race.add(
        "sparsekit",
        lambda _, *args: call(_bridge("torch_scatter"), *args),
        *map(_tensor, (x, given)),
    )
    race.add(f"torch_scatter {op}", call, x, given)
    return race


def trained_matrix(rng, op, n, k, width):
    """``st @ x``, forward and backward, for the dense factor and the stored values."""
    cells = np.unique(rng.integers(0, k * k, n))
    rows, columns = np.divmod(cells, k)
    values, (x, cotangent) = make_values(rng, cells.shape), make_values(rng, (2, k, width))

    def reference():
        out = recipes.reference("sum", x[columns] * values[:, None], rows, k)
        for_x = recipes.reference("sum", cotangent[rows] * values[:, None], columns, k)
        return out, for_x, (widen(cotangent)[rows] * x[columns]).sum(1)

    def both_ways(product, x, values, cotangent):
        x, values = x.detach().requires_grad_(), values.detach().requires_grad_()
        out = product(x, values)
        out.backward(cotangent)
        return out, x.grad, values.grad

    def ours(sk, st, *tensors):
        return both_ways(partial(_bridge().spmm, st), *tensors)

    def by_csr(torch, offsets, columns, *tensors):
        def product(x, values):
            return torch.sparse.mm(
                torch.sparse_csr_tensor(offsets, columns, values, (k, k)), x, "sum"
            )

        return both_ways(product, *tensors)

    def by_bags(torch, offsets, columns, *tensors):
        def product(x, values):
            options = {"mode": "sum", "per_sample_weights": values}
            return torch.nn.functional.embedding_bag(columns, x, offsets[:-1], **options)

        return both_ways(product, *tensors)

    arrays, offsets = (x, values, cotangent), np.searchsorted(rows, np.arange(k + 1))
    race = Race(reference, nbytes(*arrays, columns))
    race.add(
        "sparsekit",
        ours,
        lambda sk: sk.SparseTensor((rows, columns), values, (k, k)).coalesce(),
        *map(_tensor, arrays),
    )
    race.add("torch embedding_bag", by_bags, offsets, columns, *arrays)
    race.add("torch sparse.mm", by_csr, offsets, columns, *arrays)
    return race


def recommender(rng, op, n, rows, width, bag, ids="zipf", optimizer=False):
    """A step of SGD: pool each user's history, score an item, and update the table's rows.

    We update by a scatter, unless `optimizer` asks for ``torch.optim.SGD`` on both sides.
    """
    n_users, rate = max(n // bag, 1), 0.5
    table = make_values(rng, (rows, width))
    history, users = make_ids(rng, n, rows, ids), make_ids(rng, n, n_users, "sorted")
    offsets = np.searchsorted(users, np.arange(n_users + 1))
    items, clicks = make_values(rng, (n_users, width)) / width, rng.integers(0, 2, n_users)
    args, watched = (history, offsets, items, clicks.astype("f4")), np.unique(history[:: bag // 2])

    def reference():
        counts = np.maximum(np.diff(offsets), 1)[:, None]
        pooled = recipes.reference("sum", table[history], users, n_users) / counts
        errors = 1 / (1 + np.exp(-(pooled * items).sum(1))) - clicks
        used, slots = np.unique(history, return_inverse=True)
        terms = (errors[:, None] * items / counts)[users]
        return (
            table[watched]
            - rate
            * recipes.reference("sum", terms, slots, len(used))[np.searchsorted(used, watched)]
        )

    def backward(pool, torch, table, history, offsets, items, clicks):
        weight = torch.nn.Parameter(table)
        scores = (pool(weight, history, offsets) * items).sum(1)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(scores, clicks, reduction="sum")
        loss.backward()
        return weight

    def ours(sk, table, *tensors):
        torch, skt = importlib.import_module("torch"), _bridge()

        def pool(weight, history, offsets):
            bags = skt.Segments.from_offsets(offsets)
            return skt.sparse_segment_mean(weight, history, bags, sparse_grad=True)

        weight = backward(pool, torch, torch.from_numpy(table), *tensors)
        if optimizer:
            torch.optim.SGD([weight], lr=rate).step()
        else:
            sk.scatter_nd_sub(table, weight.grad.indices().T, weight.grad.values().mul_(rate))
        return table

    def theirs(torch, table, *tensors):
        def pool(weight, history, offsets):
            return torch.nn.functional.embedding_bag(history, weight, offsets[:-1], sparse=True)

        torch.optim.SGD([backward(pool, torch, table, *tensors)], lr=rate).step()
        return table

    def watch(table):
        return np.asarray(table)[watched]

    race = Race(reference, nbytes(*args) + touched_bytes(table, history), True, tolerance=1e-3)
    race.add("sparsekit", ours, table, *map(_tensor, args), compared=watch)
    race.add("torch embedding_bag(sparse=True)", theirs, table, *args, compared=watch)
    return race


def _plain_convolution(torch, x, weights, sources, targets):
    messages = x.index_select(0, sources) * weights[:, None]
    return torch.zeros_like(x).scatter_add_(0, targets[:, None].expand_as(messages), messages)


def _fused_convolution(torch, x, weights, sources, targets):
    return _bridge().sparse_segment_sum(x, sources, targets, len(x), weights=weights)


def _in_float64(plain, arrays):
    torch = importlib.import_module("torch")
    return plain(torch, *[torch.from_numpy(widen(array)) for array in arrays])


def _force_step(torch, expand, convolve, mixers, features, places, forces, sources, targets):
    """Return the loss of an interatomic potential's forces, and its gradients for the layers."""
    mixers, places = mixers.detach().requires_grad_(), places.detach().requires_grad_()
    distances = (expand(places, sources) - expand(places, targets)).square().sum(1)
    for number, mixer in enumerate(mixers, 1):
        filters = torch.exp(-number * distances)
        features = torch.tanh(convolve(torch, features @ mixer, filters, sources, targets))
    (slopes,) = torch.autograd.grad(features.sum(), places, create_graph=True)
    loss = (slopes + forces).square().mean()
    return loss, *torch.autograd.grad(loss, mixers)


def forces(rng, op, n, degree, width):
    """Message passing trained on forces, so with a backward pass through a backward pass."""
    k = max(n // degree, 2)
    targets = make_ids(rng, n, k, "sorted")
    sources = (targets + rng.integers(1, 200, n)) % k  # neighbours are stored near each other
    floats = (
        (make_values(rng, (2, width, width)) - 1) / width**0.5,
        make_values(rng, (k, width)) - 1,
        *make_values(rng, (2, k, 3)),
    )

    def plain(torch, *tensors):
        return _force_step(
            torch, lambda x, ids: x.index_select(0, ids), _plain_convolution, *tensors
        )

    def ours(sk, *tensors):
        torch, skt = importlib.import_module("torch"), _bridge()
        edges = [skt.Segments(ids, k) for ids in tensors[-2:]]
        return _force_step(torch, skt.segment_expand, _fused_convolution, *tensors[:-2], *edges)

    args = *floats, sources, targets
    race = Race(partial(_in_float64, plain, args), nbytes(*args), tolerance=1e-3)
    race.add("sparsekit", ours, *map(_tensor, args))
    race.add("torch index_select, scatter_add_", plain, *args)
    return race


def cora_step(rng, op):
    """The loss and gradients of a two-layer graph convolution on the Cora citations."""
    folder = Path(os.environ.get("SPARSEKIT_DATA", ""), "cora")
    if not folder.is_dir():
        raise MissingDataError("needs cora/ in the folder named by SPARSEKIT_DATA")
    words = scipy.io.mmread(folder / "features.mtx.gz", spmatrix=False).toarray().astype("f4")
    sources, targets = np.loadtxt(folder / "edges.txt", int).T.copy()
    labels = np.loadtxt(folder / "labels.txt", int, usecols=0)
    layers = [make_values(rng, shape) - 1 for shape in [(words.shape[1], 16), (16, 7)]]
    floats = *layers, words, np.float32(1 / np.bincount(targets)[targets])

    def step(convolve, torch, first, second, words, weights, sources, targets, labels):
        first, second = first.detach().requires_grad_(), second.detach().requires_grad_()
        hidden = convolve(torch, words @ first, weights, sources, targets).relu()
        logits = convolve(torch, hidden @ second, weights, sources, targets)
        loss = torch.nn.functional.cross_entropy(logits, labels)
        return loss, *torch.autograd.grad(loss, (first, second))

    def ours(sk, *tensors):
        return step(_fused_convolution, importlib.import_module("torch"), *tensors)

    args = *floats, sources, targets, labels
    plain = partial(step, _plain_convolution)
    race = Race(partial(_in_float64, plain, args), nbytes(*args), tolerance=1e-3)
    race.add("sparsekit", ours, *map(_tensor, args))
    race.add("torch index_select, scatter_add_", plain, *args)
    return race


job_step = cases_of("jobs", recommender, needs="torch")
job_forces = cases_of("jobs", forces, needs="torch")
case = cases_of("torch", drop_in, needs="torch")
matrix_case = cases_of("torch", trained_matrix, needs="torch")
step_case = cases_of("torch", recommender, needs="torch")

CASES = [
    job_step("recommender_step", n=400 * K, rows=2 * M, width=32, bag=50),
    job_forces("training_on_forces", n=150 * K, degree=30, width=64),
    case("scatter_sum", n=2 * M, k=100 * K),
    case("scatter_sum", n=200 * K, k=20 * K, width=32, backward=True),
    case("scatter_mean", n=200 * K, k=20 * K, width=32, index="expanded"),
    case("scatter_max", n=100 * K, k=10 * K, width=32, backward=True),
    case("scatter_softmax", n=200 * K, k=20 * K, width=8, backward=True),
    case("scatter_logsumexp", n=1 * M, k=50 * K),
    case("scatter_std", n=100 * K, k=10 * K, width=16),
    case("scatter_sum", n=100 * K, k=5 * K, width=16, index="2-D"),
    case("scatter_max", n=100 * K, k=5 * K, width=16, index="2-D"),
    case("segment_mean_coo", n=200 * K, k=20 * K, width=32),
    case("segment_max_csr", n=200 * K, k=20 * K, width=32),
    cases_of("torch", cora_step, needs="torch")("cora_step"),
    matrix_case("spmm", n=200 * K, k=20 * K, width=64),
    case("scatter_log_softmax", n=200 * K, k=20 * K, width=8, full=True),
    case("segment_sum_csr", n=4 * M, k=200 * K, full=True),
    step_case("recommender_step", n=400 * K, rows=2 * M, width=32, bag=50, optimizer=True),
    step_case(
        "recommender_step", n=100 * K, rows=2 * M, width=32, bag=25, ids="uniform", full=True
    ),
    step_case(
        "recommender_step",
        n=100 * K,
        rows=2 * M,
        width=32,
        bag=25,
        ids="uniform",
        optimizer=True,
        full=True,
    ),
]
