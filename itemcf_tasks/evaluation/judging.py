"""Runs the real jobs on each fold's training part, and measures their lists against its test part."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.base import Output
from itemcf_tasks.artifacts.recommendations import Recommendations
from itemcf_tasks.artifacts.scoring import ScoringValues
from itemcf_tasks.artifacts.users import UserVectors
from itemcf_tasks.engines import Engine
from itemcf_tasks.evaluation.splits import Split
from itemcf_tasks.evaluation.truth import Relevance, find_held_out
from itemcf_tasks.pipeline.plan import Plan, Request, make_plan
from itemcf_tasks.pipeline.runner import run_jobs
from itemcf_tasks.ranking import metrics
from itemcf_tasks.settings import Settings
from itemcf_tasks.store import files, layout, tables

KEPT_OUTPUTS = 4  # of each job, for later runs to reuse


@dataclass(frozen=True)
class Measurement:
    """Of one model's lists in one fold."""

    per_user: dict[str, Array]  # each metric, for each user who counts
    times_recommended: Array  # for each item in training, the lists that have it, among those of all users
    lists: int
    personal_rows: int  # that come from the user's own items
    notes: list[str] = field(default_factory=list)  # what the jobs said
    values: ScoringValues = field(default_factory=ScoringValues)  # that it scored with, calibrated or not


class Fold:
    def __init__(self, split: Split, settings: Settings, k: int, store: str, engine: Engine) -> None:
        """`settings` say which events are relevant, for every model that is measured here."""
        self.split = split
        self._k = k
        self._store = store
        self._engine = engine
        self._kept_keys: dict[str, list[str]] = defaultdict(list)  # by job, the most recently used last
        self.held_out = find_held_out(split, self._relevance(settings), engine)

    def measure(self, settings: Settings) -> Measurement:
        outputs = self.run(settings, until="aggregateAndRecommend")
        lists: Recommendations = outputs["aggregateAndRecommend"].artifact
        del outputs["readRatings"]  # It would describe our own files.
        notes = [note for output in outputs.values() for note in output.manifest.notes]
        return replace(
            self.measure_lists(lists.parts),
            personal_rows=lists.size - lists.trending,
            notes=notes,
            values=lists.model.preferences.scoring.values,
        )

    def measure_lists(self, parts: list[str]) -> Measurement:
        """Of Parquet files with the columns user, item and rank, from any recommender. No list is longer than k."""
        held_out = self.held_out
        times_recommended = np.zeros(len(held_out.item_ids), np.int64)
        list_count = 0
        for rows in tables.read(parts, ["item", "rank"]):
            items = ids.find(rows["item"].combine_chunks(), held_out.item_ids)
            times_recommended += np.bincount(items[items >= 0], minlength=len(times_recommended))
            list_count += len(rows.filter(pc.field("rank") == 1))
        return Measurement(
            per_user=metrics.per_user(metrics.hits(parts, held_out.truth, self._k), held_out.truth),
            times_recommended=times_recommended,
            lists=list_count,
            personal_rows=int(times_recommended.sum()),
        )

    def run(self, settings: Settings, until: str) -> dict[str, Output[Any]]:
        """Run the jobs on the training part."""
        train = self.split.train
        settings = train.as_input(settings).model_copy(update={"num_recommendations": self._k})
        plan = make_plan(Request(input=train.paths, store=self._store, settings=settings), self._engine)
        outputs = {done.output.manifest.job: done.output for done in run_jobs(plan, self._engine, until)}
        for job in outputs:
            self._keep(job, plan)
        return outputs

    def _keep(self, job: str, plan: Plan) -> None:
        """Note that an output was used, and remove the job's oldest, so that a long search does not fill the disk."""
        keys = self._kept_keys[job]
        if plan.keys[job] in keys:
            keys.remove(plan.keys[job])
        keys.append(plan.keys[job])
        if len(keys) > KEPT_OUTPUTS:
            files.remove_scratch(f"{layout.job_folder(self._store, job)}/{keys.pop(0)}")

    def _relevance(self, settings: Settings) -> Relevance:
        # Whether the values are ratings, and so what `min_rating` is, follows from the training part.
        whole = settings.model_copy(update={"window": None, "min_prefs_per_user": 1})
        users: UserVectors = self.run(whole, until="toUserVectors")["toUserVectors"].artifact
        return Relevance(
            target_event=users.meaning.target,
            event_weights=settings.event_weights,
            rating_shift=settings.rating_shift,
            min_rating=users.min_rating,
            allow_seen=settings.ranks_seen,
        )


class Judge:
    """Measures over all the folds. A user who counts in several has the mean of them, and so counts once."""

    def __init__(self, splits: list[Split], settings: Settings, k: int, folder: str, engine: Engine) -> None:
        self.k = k
        self.folds = [
            Fold(split, settings, k, f"{folder}/store-{number}", engine) for number, split in enumerate(splits, 1)
        ]
        self.users: pa.Array
        self.users, self._positions = ids.distinct(ids.concat(fold.held_out.truth.users for fold in self.folds))

    def measure(self, settings: Settings) -> list[Measurement]:
        return [fold.measure(settings) for fold in self.folds]

    def per_user(self, measurements: list[Measurement], metric: str) -> Array:
        """The metric for each of `self.users`."""
        values = np.concatenate([measurement.per_user[metric] for measurement in measurements])
        return np.bincount(self._positions, values) / np.bincount(self._positions)
