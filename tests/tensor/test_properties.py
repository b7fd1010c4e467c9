"""Every operation, alone and in random chains, in every storage form, against dense NumPy."""

import math
import pickle

import numpy as np
import pytest
from tensor_checks.registry import (
    ALL_DTYPES,
    OPERATIONS,
    pick,
)
from tensor_forms import FORMS, random_form
from tensor_helpers import (
    assert_entries,
    assert_matches,
    dense_of,
    random_values,
)

import sparsekit as sk
from sparsekit._tensor import lookup, masking, order, ufuncs


def apply(name, rng, st):
    """Check one operation, and return its result if that is a tensor."""
    function, dtypes, ranks = OPERATIONS[name]
    if st.dtype not in dtypes or st.ndim not in ranks:
        return None
    indices, values = st.indices.copy(), st.values.copy()
    try:
        outcome = function(rng, st, dense_of(st))
        if outcome:
            assert_matches(*outcome)
        assert_entries(st, indices, values)  # unchanged, and all that it has learnt is true
    except Exception as error:
        error.add_note(f"in {name} of {st!r}")
        raise
    return outcome[0] if outcome and isinstance(outcome[0], sk.SparseTensor) else None


def random_shape(rng, rank):
    return tuple(rng.choice(6, rank, p=[0.03, 0.17, 0.25, 0.25, 0.15, 0.15]).tolist())


def generator(*words):
    return np.random.default_rng(list(repr(words).encode()))


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation(name, monkeypatch):
    # Take the paths of large inputs. The chains take those of small ones.
    monkeypatch.setattr(ufuncs, "_MIN_THREADED", 0)
    monkeypatch.setattr(lookup, "_MIN_MERGED", 0)
    monkeypatch.setattr(masking, "_MIN_BY_LINES", 0)
    monkeypatch.setattr(order, "_FEW_ENTRIES", 0)
    rng = generator(name)
    _, dtypes, ranks = OPERATIONS[name]
    for dtype in dtypes:
        for form in FORMS:
            shape = random_shape(
                rng, pick(rng, [rank for rank in (0, 1, 2, 2, 2, 3, 4, 5) if rank in ranks])
            )
            apply(name, rng, random_form(rng, shape, dtype, form))


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_chains(dtype):
    rng = generator(str(dtype))
    for form in FORMS:
        st = random_form(rng, random_shape(rng, pick(rng, [1, 2, 2, 2, 3, 4, 5])), dtype, form)
        for name in rng.choice(list(OPERATIONS), 25):
            result = apply(name, rng, st)
            if result is not None and result.nnz and math.prod(result.shape) < 5000:
                # New values keep the sums exact; what the tensor knows of its order lives on.
                st = result.with_values(random_values(rng, result.nnz, dtype))


@pytest.mark.parametrize(
    ("shape", "dtype", "form"),
    [
        ((700, 600), "f4", "compressed"),
        ((60_000, 7), "f8", "shared_csc"),
        ((40, 50, 45), "i4", "repeated"),
        ((3, 150_000), "f8", "repeated"),
    ],
)
def test_tensors_that_span_many_pieces_of_work(shape, dtype, form):
    rng = generator(shape)
    st = random_form(rng, shape, dtype, form, 140_000)
    for name in OPERATIONS:
        apply(name, rng, pickle.loads(pickle.dumps(st)))  # which forgets all that it has learnt
