import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from itemcf_tasks.artifacts.item_ratings import UserWeights
from itemcf_tasks.kernels import batch
from itemcf_tasks.settings import MEASURES
from tests import reference
from tests.ranking import reference as default_reference
from tests.support import MAHOUT_SUM, assert_same, itemcf, random_events, run, runs, scores, table

MAHOUTS = [name for name in MEASURES if name != "SIMILARITY_DAMPED"]


@pytest.mark.parametrize("scoring", ["mean", "sum"])
@pytest.mark.parametrize("measure", MAHOUTS)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 10**6),
    memory=st.sampled_from(["8KB", "32KB", "512MB"]),
    threads=st.integers(1, 4),
    count=st.sampled_from([1, 4, 100]),
    threshold=st.sampled_from([None, None, -1.0, 0.25]),
    max_prefs=st.sampled_from([2, 100]),
    values=st.sampled_from([(1, 2, 3.5, 5), (-2, -1, 0, 1, 2, 3)]),
)
def test_agrees_with_the_dense_reference(
    tmp_path_factory, measure, scoring, seed, memory, threads, count, threshold, max_prefs, values
):
    draw = random.Random(seed)
    pairs = {event[:2] for event in random_events(seed, users=draw.randint(5, 25), items=25, count=200)}
    rows = [(user, item, draw.choice(values)) for user, item in sorted(pairs)]
    draw.shuffle(rows)
    flags = ["--profile", "mahout", "-s", measure, "--scoring", scoring, "-m", count, "-mxp", max_prefs, "-n", 100]
    flags += ["--memory", memory, "--threads", threads, "--force", f"--threshold={threshold}".lower()]
    store = run(tmp_path_factory.mktemp("case"), rows, *flags)

    lists = reference.neighbours(rows, measure, count, threshold)
    expected = {(item, other): score for item in lists for other, score in lists[item]}
    assert scores(store, "similarities") == pytest.approx(expected, rel=1e-6, abs=1e-9)
    assert scores(store) == pytest.approx(reference.candidates(rows, lists, scoring, max_prefs), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-mppuiis", 6, "-m", 5],
        ["--profile", "mahout", "-mpiis", 7, "-s", "SIMILARITY_COSINE"],
        ["--profile", "mahout", "-m", 3, "-b"],
    ],
    ids=["default", "users sampled", "items sampled", "ties"],
)
def test_row_order_threads_blocks_and_engine_change_nothing(tmp_path, engine, flags):
    rows = random_events()
    plain = run(tmp_path, rows, *flags, "--threads", 1, name="plain")
    random.Random(1).shuffle(rows)
    other = run(tmp_path, rows, *flags, *engine, "--threads", 3, "--memory", "64KB")
    assert runs(other)[0]["counters"]["SLICES"] > 3
    assert_same(table(other), table(plain))
    assert_same(table(other, "similarities"), table(plain, "similarities"))


def test_long_rows_keep_their_best(tmp_path):
    """Enough candidates for the selection to run many times, and for the head to be compared both ways."""
    rows = sorted({(*event[:2], 1 + event[0] * event[1] % 5) for event in random_events(3, 30, 260, 5000)})
    store = run(tmp_path, rows, "--profile", "mahout", "-s", "SIMILARITY_COSINE", "-m", 7, "--memory", "512KB")
    lists = reference.neighbours(rows, "SIMILARITY_COSINE", 7, None)
    expected = [(item, *pair, rank) for item in sorted(lists) for rank, pair in enumerate(lists[item], 1)]
    assert_same(table(store, "similarities"), expected)
    partial = itemcf("export", store, "--table", "pairwiseSimilarity").out
    assert len(partial.splitlines()) > len(expected) + 100


def skewed_ratings(users, items):
    """Some users have most of the popular items, and the rarest items have a few users."""
    draw = np.random.default_rng(5)
    chances = draw.lognormal(2.5, 1, (users, 1)) / (np.arange(items) + 20) * np.geomspace(1, 0.003, items)
    return draw.integers(1, 11, (users, items)) / 2 * (draw.random((users, items)) < chances)


def similarity_matrix(store, items):
    found = np.zeros((items, items))
    for pair, score in scores(store, "similarities").items():
        found[pair] = score
    return found


@pytest.mark.parametrize("kind", ["half stars", "any numbers", "rare items with any numbers", "weighted users"])
def test_users_in_several_tiles_add_up(tmp_path, monkeypatch, kind):
    """The four kinds take the ways through the kernels that small cells, no cells, and real factors lead to."""
    monkeypatch.setattr(batch, "BYTES_IN_TILE", 1 << 16)
    matrix = skewed_ratings(users=3000, items=700)
    if kind == "any numbers":
        matrix *= 1.125
    if kind == "rare items with any numbers":
        matrix[:, 500:] *= -1.125
    matrix = matrix[matrix.any(axis=1)][:, matrix.any(axis=0)]
    flags = ["--min-rating", 0, "--scoring", "sum"] if kind == "weighted users" else [*MAHOUT_SUM, "--threshold=-1"]
    store = run(tmp_path, zip(*matrix.nonzero(), matrix[matrix != 0], strict=True), *flags, "-m", 700)

    units = matrix / np.linalg.norm(matrix, axis=0)
    expected = units.T @ units * (1 - np.eye(matrix.shape[1]))
    if kind == "weighted users":
        expected = default_reference.similarities(default_reference.Data([], [], np.sign(matrix), None, None))
    found = similarity_matrix(store, matrix.shape[1])
    np.testing.assert_allclose(found, expected, rtol=1e-5 if kind == "weighted users" else 1e-6, atol=1e-12)
    head = UserWeights.read(str(min(store.glob("work/normsAndTranspose/*/*/columns-*"))))
    assert len(head.cells) + 16 * len(head.columns) > 2 * batch.BYTES_IN_TILE
    assert (len(head.cells) > 0) == (kind != "any numbers") and len(head.columns) > 0
