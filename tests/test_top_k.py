"""The kernels that keep the best few, against sorting."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from itemcf_tasks.kernels.keys import floor_key
from itemcf_tasks.kernels.sparse import Csr, offsets
from itemcf_tasks.kernels.top_k import mask_of_largest, new_top_lists, offer_rows, ranked, sorted_rows

# Each gives scores that stress another path: ties, negatives, zeros of both signs, a huge range, and sorted runs.
DISTRIBUTIONS = [
    lambda draw, size: draw.normal(size=size),
    lambda draw, size: draw.integers(-2, 3, size) * draw.choice([-1.0, 1.0], size),
    lambda draw, size: np.ones(size),
    lambda draw, size: 10.0 ** draw.uniform(-40, 38, size),
    lambda draw, size: np.sort(draw.random(size)),
    lambda draw, size: -np.sort(draw.random(size)),
    lambda draw, size: np.where(draw.random(size) < 0.5, -np.inf, draw.random(size)),
]
LENGTHS = st.lists(st.sampled_from([0, 1, 5, 31, 32, 33, 100, 700]), min_size=1, max_size=4)


def random_rows(draw, lengths, distribution, first_item=0):
    items = np.concatenate([draw.permutation(1000)[:length] for length in lengths]) + first_item
    scores = np.concatenate([distribution(draw, length) for length in lengths])
    return Csr(offsets(np.array(lengths)), items.astype(np.uint32), scores.astype(np.float32))


def entries(matrix, row):
    own = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return list(zip(matrix.columns[own].tolist(), matrix.values[own].tolist(), strict=True))


def best_first(pairs):
    return sorted(pairs, key=lambda pair: (-pair[1], pair[0]))


@settings(max_examples=300)
@given(
    seed=st.integers(0, 10**6),
    lengths=LENGTHS,
    distribution=st.sampled_from(DISTRIBUTIONS),
    count=st.sampled_from([1, 2, 10, 100]),
    threshold=st.sampled_from([None, -np.inf, -1.0, 0.0, 1.0]),
    offers=st.integers(1, 3),
)
def test_lists_hold_the_best_of_all_that_was_offered(seed, lengths, distribution, count, threshold, offers):
    draw = np.random.default_rng(seed)
    offered = [random_rows(draw, lengths, distribution, first_item=1000 * offer) for offer in range(offers)]
    lists = new_top_lists(len(lengths), count, floor_key(threshold))
    for candidates in offered:
        offer_rows(lists, candidates)
    found = ranked(lists)
    for row in range(len(lengths)):
        candidates = [pair for matrix in offered for pair in entries(matrix, row) if pair[1] > -np.inf]
        passing = [pair for pair in candidates if (pair[1] > 0 if threshold is None else pair[1] >= threshold)]
        assert entries(found, row) == best_first(passing)[:count]


@given(seed=st.integers(0, 10**6), lengths=LENGTHS, distribution=st.sampled_from(DISTRIBUTIONS[:-1]))
def test_sorting_rows_loses_nothing(seed, lengths, distribution):
    matrix = random_rows(np.random.default_rng(seed), lengths, distribution)
    found = sorted_rows(matrix)
    for row in range(len(lengths)):
        assert entries(found, row) == best_first(entries(matrix, row))


@given(seed=st.integers(0, 10**6), lengths=LENGTHS, spread=st.sampled_from([1, 3, 2**63]), count=st.integers(1, 40))
def test_the_mask_keeps_the_largest_keys_and_their_ties(seed, lengths, spread, count):
    indptr = offsets(np.array(lengths))
    keys = np.random.default_rng(seed).integers(0, spread, indptr[-1], dtype=np.uint64)
    is_kept = mask_of_largest(indptr, keys, count)
    for row_keys, row_mask in zip(np.split(keys, indptr[1:-1]), np.split(is_kept, indptr[1:-1]), strict=True):
        larger_keys = (row_keys[None, :] > row_keys[:, None]).sum(axis=1)
        assert row_mask.tolist() == (larger_keys < count).tolist()
