"""`Segments`: ids that are checked and grouped once."""

import pickle

import numpy as np
import pytest
from forcing import Strategy, force
from oracles import BAG_OPS, SEGMENT_OPS, assert_matches, bag_loop, segment_loop
from sampling import values

import sparsekit as sk
from sparsekit._engine import indexes

MAKERS = {
    "ids": lambda: sk.Segments(np.uint8([0, 0, 2]), 4),
    "offsets": lambda: sk.Segments.from_offsets(np.uint8([0, 2, 2, 3, 3])),
    "lengths": lambda: sk.Segments.from_lengths([2, 0, 1, 0]),
    "segments": lambda: sk.Segments(sk.Segments.from_lengths([2, 0, 1, 0]), 4),
    "pickled": lambda: pickle.loads(pickle.dumps(sk.Segments.from_lengths([2, 0, 1, 0]))),
}


@pytest.mark.parametrize("maker", MAKERS)
def test_every_constructor_serves_every_operation(maker, rng):
    make, ids, data = MAKERS[maker], np.array([0, 0, 2]), values(rng, (3, 2), "f8")
    assert make().num_segments == 4
    assert_matches(make().ids, ids)
    assert_matches(make().counts, np.array([2, 0, 1, 0]))
    assert_matches(sk.segment_count(make()), np.array([2, 0, 1, 0]))
    for op in SEGMENT_OPS:
        actual = getattr(sk, f"segment_{op}")(data, make())
        assert_matches(actual, segment_loop(op, data, ids, 4), op)
    for op in BAG_OPS:
        for rows in np.array([[2, 1, 1], [2, -1, 1]]):
            actual = getattr(sk, f"sparse_segment_{op}")(data, rows, make(), mode="drop")
            assert_matches(actual, bag_loop(op, data, rows, ids, 4), op)


def test_an_empty_segment_does_not_take_its_neighbour():
    assert sk.segment_sum([4, 6, 9], sk.Segments.from_offsets([0, 2, 2, 3])).tolist() == [10, 0, 9]


def test_no_segments():
    for segments in (sk.Segments([]), sk.Segments.from_offsets([0]), sk.Segments.from_lengths([])):
        assert segments.num_segments == segments.ids.size == segments.counts.size == 0
        assert sk.segment_max(np.ones((0, 2)), segments).shape == (0, 2)


def test_dropped_ids_stay_dropped_through_a_pickle():
    segments = pickle.loads(pickle.dumps(sk.Segments([[1, 7], [-4, 1]], 2, mode="drop")))
    assert segments.ids.tolist() == [[1, -1], [-1, 1]]
    assert sk.segment_sum([[1, 2], [4, 8]], segments).tolist() == [0, 9]


def test_nothing_a_caller_holds_can_change_it():
    ids, offsets = np.int32([0, 0, 1]), np.array([0, 2, 3])
    both = sk.Segments(ids), sk.Segments.from_offsets(offsets)
    ids[:], offsets[:] = 99, 99
    for segments in both:
        sk.segment_count(segments)[:] = 99
        assert not segments.ids.flags.writeable and not segments.counts.flags.writeable
        with pytest.raises(AttributeError):
            segments.num_segments = 5
        assert sk.segment_mean([1, 3, 4], segments).tolist() == [2, 4]


@pytest.mark.parametrize(
    ("make", "given", "error", "message"),
    [
        (sk.Segments, [0, -1], IndexError, r"segment_ids\[1\] = -1"),
        (sk.Segments.from_offsets, [], ValueError, "offsets has shape"),
        (sk.Segments.from_offsets, [[0, 1]], ValueError, "offsets has shape"),
        (sk.Segments.from_offsets, [1, 2], ValueError, r"offsets\[0\] is 1"),
        (sk.Segments.from_offsets, [0, 3, 2], ValueError, r"offsets\[2\] is 2"),
        (sk.Segments.from_offsets, np.uint64([0, 2**63]), ValueError, r"offsets\[1\]"),
        (sk.Segments.from_offsets, [0.0, 1.0], TypeError, "offsets has dtype"),
        (sk.Segments.from_lengths, [2, -1], ValueError, r"lengths\[1\] is -1"),
        (sk.Segments.from_lengths, [2**62] * 4, ValueError, r"lengths\[1\]"),
        (sk.Segments.from_lengths, 3, ValueError, "lengths has shape"),
    ],
)
def test_bad_constructions(make, given, error, message):
    with pytest.raises(error, match=message):
        make(given)


@force(Strategy.GROUPED)
def test_grouping_happens_once_forward_and_backward(monkeypatch, rng):
    data = rng.random((500, 8))
    sources, targets = (sk.Segments(rng.integers(0, 500, 500), 500) for _ in range(2))

    def step():
        sk.vjp(sk.segment_softmax, data, targets)[1](data)
        sk.vjp(sk.sparse_segment_mean, data, sources, targets)[1](data)
        return sk.sparse_segment_sum_grad(data, sources, targets, 500)

    first = step()
    for name in ("group", "sort", "check", "flatten"):
        monkeypatch.setattr(indexes, name, lambda *_, name=name: pytest.fail(f"{name} ran again"))
    assert_matches(step(), first)


def test_earlier_uses_do_not_change_the_bits(rng):
    segments, data = sk.Segments.from_lengths([50] * 8), rng.standard_normal(400, "f4")
    rows = np.where(rng.random(400) < 0.1, -1, np.arange(400))

    def bits():
        bags = sk.sparse_segment_sum(data, rows, segments, mode="drop")
        return sk.segment_sum(data, segments).tobytes(), bags.tobytes()

    first = bits()
    sk.segment_softmax(data, segments)
    assert bits() == first
