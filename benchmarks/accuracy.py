"""`make bench-accuracy DATA=FOLDER`: nDCG@10 on the public sets, beside implicit and similaripy."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import protocol
from benchmarks.measuring import answer_of, peer
from itemcf_tasks import ids
from itemcf_tasks.cli.report import print_table
from itemcf_tasks.engines import open_engine
from itemcf_tasks.evaluation.judging import Judge, baselines
from itemcf_tasks.evaluation.splits import Split, hold_out
from itemcf_tasks.evaluation.tuning import tune
from itemcf_tasks.ranking import metrics
from itemcf_tasks.settings import Settings

PEERS = ("implicit-cosine", "implicit-tfidf", "implicit-bm25", "similaripy-cosine", "similaripy-rp3beta")


def peer_scores(split: Split, judge: Judge, scratch: str) -> dict[str, float]:
    """Each pair once, as a 1. Ids go as numbers, so that the peers' CSV reader cannot drop a leading zero."""
    (user_ids, users), (item_ids, items) = (ids.distinct(split.train[n].combine_chunks()) for n in ("user", "item"))
    pairs = np.unique(np.stack([users, items]), axis=1)
    pa.csv.write_csv(
        pa.table({"user": pairs[0], "item": pairs[1], "rating": np.ones(pairs.shape[1])}), f"{scratch}/peer.csv"
    )
    scores = {}
    for name in PEERS:
        peer(name, Path(scratch, "peer.csv"))
        lists = pq.read_table(answer_of(name)).sort_by([("user", "ascending"), ("score", "descending")])
        owners = lists["user"].to_numpy()
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
        ranked = pa.table(
            {"user": user_ids.take(owners), "item": item_ids.take(lists["item"].to_numpy()), "rank": ranks}
        )
        pq.write_table(ranked, f"{scratch}/lists.parquet")
        found = metrics.hits([f"{scratch}/lists.parquet"], judge.truth, 10)
        scores[name] = metrics.per_user(found, judge.truth)["ndcg"].mean()
    return scores


def main(data: str) -> None:
    results = {}
    for name in [*protocol.SETS, *protocol.THINNED]:
        with tempfile.TemporaryDirectory() as scratch, open_engine("embedded") as engine:
            split = protocol.load(name, Path(data), scratch, engine)
            validation = Judge(hold_out(split.train, 0.1, 1), Settings(), 10, f"{scratch}/tune", engine)
            tuned = tune(validation, "time" in split.train.column_names, (), 40, 0, lambda trial, best: None)
            judge = Judge(split, Settings(), 10, scratch, engine)
            ndcg = {
                m: judge.score(c)[0]["ndcg"]
                for m, c in ({"itemcf": {}, "itemcf, tuned": tuned.changes} | baselines()).items()
            }
            scores = {model: values.mean() for model, values in ndcg.items()} | peer_scores(split, judge, scratch)
            results[name] = scores | {"95% margin of itemcf": metrics.margin(ndcg["itemcf"])}
            print(name, f"{len(judge.truth.users)} users; tuned to {tuned.changes or 'the defaults'}", flush=True)
    models = next(iter(results.values()))
    print_table(
        ["nDCG@10", *results], [[model, *(f"{scores[model]:.4f}" for scores in results.values())] for model in models]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
