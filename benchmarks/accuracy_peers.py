"""The peers of the accuracy benchmark. Their lists are kept in .bench/, because they take far longer than itemcf's.

This makes the lists that are missing. It runs in the peers' own environment:

usage: python -m benchmarks.accuracy_peers DATA SET...
"""

import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import peer, protocol
from benchmarks.shapes import FOLDER

COUNT = 10
MOST_ITEMS_FOR_EASE = 12_500  # It inverts a dense matrix of items by items.
USERS_AT_ONCE = 500
# For each of irspack's models, its class and the settings that are tried. The best on the test part is reported.
IRSPACK = {
    "RP3beta": ("RP3betaRecommender", [*({"beta": beta, "top_k": 100} for beta in (0.1, 0.3, 0.6)), {"beta": 0.3}]),
    "iALS": (
        "IALSRecommender",
        [
            {"n_components": 64, "alpha0": 0.3, "reg": 0.003},
            {"n_components": 64, "alpha0": 0.1, "reg": 0.01},
            {"n_components": 256, "alpha0": 0.01, "reg": 0.01},
        ],
    ),
    "EASE": ("DenseSLIMRecommender", [{"reg": reg} for reg in (100, 500, 2000)]),
}
ITEM_KNN = {
    "implicit": (peer.with_implicit, ["cosine", "tfidf", "bm25"]),
    "similaripy": (peer.with_similaripy, ["cosine", "rp3beta"]),
}
PEERS = [*ITEM_KNN, *IRSPACK]


def folder_of(set_name: str, peer_name: str) -> Path:
    """It has one file of lists for each setting that was tried."""
    return FOLDER / "accuracy" / set_name / peer_name


class Training:
    """A training part as the peers take it: each pair of any event type once, as a 1."""

    def __init__(self, train: pa.Table, settings: dict) -> None:
        self.users = train["user"].combine_chunks().dictionary_encode()
        self.items = train["item"].combine_chunks().dictionary_encode()
        self.ratings = self._matrix(np.ones(len(train), bool))
        self.seen = self.ratings
        if "target_event" in settings:
            self.seen = self._matrix(pc.equal(train["event"], settings["target_event"]).to_numpy())
        if settings.get("allow_seen"):
            self.seen = self._matrix(np.zeros(len(train), bool))

    def _matrix(self, is_used: np.ndarray):
        from scipy.sparse import csr_matrix

        rows = self.users.indices.to_numpy()[is_used]
        columns = self.items.indices.to_numpy()[is_used]
        shape = (len(self.users.dictionary), len(self.items.dictionary))
        return csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape).sign()

    def write_lists(self, rows: np.ndarray, columns: np.ndarray, scores: np.ndarray, path: Path) -> None:
        order = np.lexsort((-scores, rows))
        rows = rows[order]
        lists = {
            "user": self.users.dictionary.take(rows),
            "item": self.items.dictionary.take(columns[order]),
            "rank": np.arange(len(rows)) - np.searchsorted(rows, rows) + 1,
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(lists), path.with_suffix(".draft"))
        path.with_suffix(".draft").rename(path)


def with_irspack(training: Training, class_name: str, settings: dict):
    import irspack

    model = getattr(irspack, class_name)(training.ratings, **settings).learn()
    user_count = training.ratings.shape[0]
    best_items = []
    best_scores = []
    for start in range(0, user_count, USERS_AT_ONCE):
        users = np.arange(start, min(start + USERS_AT_ONCE, user_count))
        scores = np.asarray(model.get_score(users))
        scores[training.seen[users].nonzero()] = -np.inf
        items = np.argpartition(scores, -COUNT, axis=1)[:, -COUNT:].copy()
        best_items.append(items)
        best_scores.append(np.take_along_axis(scores, items, axis=1))
    rows = np.repeat(np.arange(user_count), COUNT)
    return rows, np.concatenate(best_items).ravel(), np.concatenate(best_scores).ravel()


def trials(peer_name: str, training: Training):
    """Each setting's name, and a function that gives the rows, columns and scores of its lists."""
    if peer_name in ITEM_KNN:
        recommend, models = ITEM_KNN[peer_name]
        if training.seen is training.ratings:  # They are called so as to leave out all that the user has.
            for model in models:
                yield model, lambda model=model: recommend(training.ratings, model)
    elif peer_name != "EASE" or training.ratings.shape[1] <= MOST_ITEMS_FOR_EASE:
        class_name, choices = IRSPACK[peer_name]
        for settings in choices:
            label = ",".join(f"{name}={value}" for name, value in settings.items())
            yield label, lambda settings=settings: with_irspack(training, class_name, settings)


def main(data: str, *set_names: str) -> None:
    trainings = {}
    for set_name in set_names:
        data_set = protocol.SETS[set_name]
        train, _ = data_set.load(Path(data))
        trainings[set_name] = Training(train, data_set.settings)
    for peer_name, set_name in product(PEERS, set_names):  # The slowest peer comes last.
        for label, recommend in trials(peer_name, trainings[set_name]):
            path = folder_of(set_name, peer_name) / f"{label}.parquet"
            if not path.exists():
                started = time.process_time()
                trainings[set_name].write_lists(*recommend(), path)
                print(f"{set_name}, {peer_name}, {label}: {time.process_time() - started:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
