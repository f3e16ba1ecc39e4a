"""aggregateAndRecommend: add up each user's similarity rows, and keep the best items under their original ids."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import Csr
from itemcf_tasks.ranking.scorer import Scorer
from itemcf_tasks.store import tables
from itemcf_tasks.store.outputs import Result


def run(step: Step) -> Result:
    paired, settings = step.inputs["partialMultiply"], step.settings
    found = {role: paths for output in step.inputs.values() for role, paths in output.files.items()}
    is_mean = settings.scoring == "mean" and not settings.boolean_data
    # Only there are a similarity and a share of the trend on one scale.
    is_default_ranking = (settings.similarity_classname, settings.scoring) == ("SIMILARITY_DAMPED", "recent")
    prior = settings.trend_prior if is_default_ranking else 0.0
    scorer = Scorer(found, settings.num_recommendations, is_mean, prior, settings.allow_seen)
    slices, num_items = paired.facts["slices"], step.inputs["itemIDIndex"].counters["numItems"]
    parts = [tables.part(step.folder, number, step.plan.keys["aggregateAndRecommend"]) for number in range(len(slices))]
    batch = max(tables.GROUP_ROWS // min(settings.num_recommendations, num_items), 1)
    results = step.engine.map(
        partial(_recommend, scorer, paired.facts["text_users"], batch), zip(slices, parts, strict=True)
    )
    counters = {
        name: sum(counts[name] for counts, _ in results) for name in ("USERS_SERVED", "RECOMMENDATIONS", "FILLED")
    }
    used = np.bitwise_or.reduce([np.frombuffer(bits, np.uint8) for _, bits in results])
    return Result(
        counters | {"ITEMS_RECOMMENDED": int(np.bitwise_count(used).sum())},
        {role: paths for role, paths in found.items() if role != "needs"} | {"recommendations": parts},
        {"slices": slices, "batch": batch, "is_mean": is_mean, "prior": prior},
    )


def _recommend(scorer: Scorer, text: bool, batch: int, task: tuple[list[int], str]) -> tuple[Counter[str], bytes]:
    (number, part, start, stop), target = task
    block, weights = blocks.read(scorer.files["users"][number]), blocks.read(scorer.files["weights"][number])["weights"]
    neighbours = scorer.neighbours_for_many(blocks.read(scorer.files["needs"][number], part)["items"])
    history = Csr(block["indptr"][start : stop + 1], block["items"], weights)
    recommend = scorer.recommender(history, ids.as_kind(block["ids"][start:stop], text), neighbours)
    counts, used = Counter[str](), np.zeros(len(scorer.item_ids), bool)

    def batches() -> Iterator[pa.Table]:
        for at in range(0, max(stop - start, 1), batch):
            table, items = recommend(at, min(at + batch, stop - start))
            used[items] = True
            served = int((table["rank"].to_numpy() == 1).sum())
            counts.update(USERS_SERVED=served, RECOMMENDATIONS=len(table), FILLED=table["because"].null_count)
            yield table

    tables.write(target, batches())
    return counts, np.packbits(used).tobytes()
