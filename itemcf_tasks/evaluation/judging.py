"""Runs the real pipeline on a split's first part, and scores its lists against the second."""

from typing import Any

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.recommendations import Recommendations
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.evaluation.splits import Split, for_clean_events
from itemcf_tasks.pipeline.graph import JOBS
from itemcf_tasks.pipeline.plan import Request, make_plan
from itemcf_tasks.pipeline.runner import run_jobs
from itemcf_tasks.ranking import metrics
from itemcf_tasks.settings import MAHOUT_PROFILE, Settings
from itemcf_tasks.store import files, layout

# Users sampled down to one item make no pairs, so these lists are all filling.
TRENDING = {"max_prefs_per_user_in_item_similarity": 1, "fill": "trending", "min_prefs_per_user": 1}
POPULAR = TRENDING | {"half_life": 1e12}
KEPT_OUTPUTS = 4  # of each job, for later trials to reuse


class Judge:
    def __init__(self, split: Split, settings: Settings, k: int, scratch: str, engine: Engine) -> None:
        self._train, self._scratch, self._engine = (
            split.write_train(f"{scratch}/train.parquet"),
            f"{scratch}/store",
            engine,
        )
        self._keys: dict[str, dict[str, None]] = {job: {} for job in JOBS}
        self.settings = settings.model_copy(update=for_clean_events(settings) | {"num_recommendations": k})
        # Who counts must not depend on the settings under test, so it comes from a run that serves everyone.
        everyone = self._run(TRENDING | {"window": None}).model
        values, floor = split.test["value"].to_numpy() + settings.rating_shift, settings.min_rating
        liked = split.test if floor is None else split.test.filter((values > 0) & (values >= np.float32(floor)))
        if not len(liked):
            raise ItemcfError(f"no held-out value is positive and at least --min-rating {floor}; a missing one is 1")
        users, items = (liked[name].combine_chunks() for name in ("user", "item"))
        self.truth = metrics.relevant(everyone, users, items, settings.allow_seen)
        if not len(self.truth.users):
            raise ItemcfError(
                "no user has both a history and a new item in the held-out part, so nothing can be measured"
            )

    def score(self, changes: dict[str, Any]) -> tuple[dict[str, Array], float]:
        """Each user's metrics under changed settings, and the share of the items that anyone is recommended."""
        lists = self._run(changes)
        found = metrics.hits(lists.parts, self.truth, self.settings.num_recommendations)
        return metrics.per_user(found, self.truth), lists.items_recommended / lists.model.index.size

    def compare(self, models: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        results = {}
        for name, changes in models.items():
            scores, coverage = self.score(changes)
            spans = {metric: _with_interval(values) for metric, values in scores.items()}
            results[name] = spans | {"coverage": coverage}
        return results

    def _run(self, changes: dict[str, Any]) -> Recommendations:
        request = Request(input=[self._train], store=self._scratch, settings=self.settings.model_copy(update=changes))
        plan = make_plan(request, self._engine)
        done = {
            each.output.manifest.job: each.output.artifact
            for each in run_jobs(plan, self._engine, "aggregateAndRecommend")
        }
        for job in done:  # a long search must not fill the disk
            keys = self._keys[job]
            keys[plan.keys[job]] = keys.pop(plan.keys[job], None)
            if len(keys) > KEPT_OUTPUTS:
                del keys[oldest := next(iter(keys))]
                files.remove_scratch(f"{layout.job_folder(self._scratch, job)}/{oldest}")
        lists: Recommendations = done["aggregateAndRecommend"]
        return lists


def baselines() -> dict[str, dict[str, Any]]:
    """Each as changes to the settings. They keep the user's filters, so that all compete for the same items."""
    shaping = ("max_similarities_per_item", "threshold", "boolean_data", "max_prefs_per_user_in_item_similarity")
    mahout = {name: Settings.model_fields[name].default for name in shaping} | MAHOUT_PROFILE
    return {"mahout profile": mahout, "trending": TRENDING, "popular": POPULAR}


def _with_interval(values: Array) -> dict[str, float]:
    mean, margin = float(values.mean()), metrics.margin(values)
    return {"mean": mean, "low": max(mean - margin, 0.0), "high": min(mean + margin, 1.0)}
