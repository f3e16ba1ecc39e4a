"""Searches the settings on validation parts, and says why it kept or rejected the best that it found."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.evaluation.judging import Judge
from itemcf_tasks.evaluation.search_space import Point, Space, leaps, point_of, search_space
from itemcf_tasks.ranking import metrics
from itemcf_tasks.settings import Settings

logger = logging.getLogger(__name__)

FEWEST_USERS = 50  # in each half
LEAST_GAIN = 0.003  # A step must raise nDCG by this share, or the search would follow noise.


@dataclass(frozen=True)
class Trial:
    point: Point
    ndcg: Array  # for each of the judge's users


@dataclass(frozen=True)
class Finding:
    changes: dict[str, Any]  # empty if the starting settings are kept
    explanation: list[str]


class Climb:
    """Changes one setting at a time for as long as that helps. It needs far fewer trials than sampling all at once."""

    def __init__(self, judge: Judge, settings: Settings, start: Trial, chooses: Array, most_trials: int) -> None:
        self.best = start
        self.trials = 0
        self._judge = judge
        self._chooses = chooses
        self._most_trials = most_trials
        self._tried = [start.point]
        # A trial sets all the scoring numbers, which leaves calibration nothing to choose but event types' weights.
        has_types = judge.folds[0].split.train.has_types
        self._settings = settings if has_types else settings.model_copy(update={"calibrate": False})

    def run(self, space: Space) -> None:
        for point in leaps(self.best.point):
            self._attempt(point)
        before_round = None
        while self.best is not before_round:
            before_round = self.best
            for name, values in space.items():
                current = self.best.point[name]
                if not self._walk(name, [value for value in reversed(values) if value < current]):
                    self._walk(name, [value for value in values if value > current])

    def _walk(self, name: str, values: list[float]) -> bool:
        """Give the setting each value in turn, until one is no better. Returns whether any was."""
        before = self.best
        for value in values:
            if not self._attempt(self.best.point | {name: value}):
                break
        return self.best is not before

    def _attempt(self, point: Point) -> bool:
        """Whether the point has become the best."""
        if point in self._tried or self.trials == self._most_trials:
            return False
        self._tried.append(point)
        self.trials += 1
        measurements = self._judge.measure(self._settings.model_copy(update=point))
        trial = Trial(point, self._judge.per_user(measurements, "ndcg"))
        score = trial.ndcg[self._chooses].mean()
        to_beat = self.best.ndcg[self._chooses].mean()
        changes = _differences(point, self.best.point)
        logger.info("Trial %d: nDCG %.4f against %.4f, with %s", self.trials, score, to_beat, changes)
        if score > to_beat * (1 + LEAST_GAIN):
            self.best = trial
        return self.best is trial


def search(judge: Judge, settings: Settings, fixed: Collection[str], trials: int) -> Finding:
    """The best of many trials is partly lucky, so half of the users choose it and the other half must confirm it."""
    chooses = ids.hashes(judge.users) % 2 == 0
    if min(chooses.sum(), (~chooses).sum()) < FEWEST_USERS:
        return _kept(
            f"only {len(chooses):,} users count in the validation part, and telling settings apart takes about "
            f"{2 * FEWEST_USERS}. Try --folds, a larger --test-share, or --split last."
        )
    space = search_space(settings, is_timed=judge.folds[0].split.train.is_timed)
    space = {name: values for name, values in space.items() if name not in fixed}
    if not space:
        return _kept("every setting that could be searched is fixed by a flag.")

    measurements = judge.measure(settings)
    start = Trial(point_of(settings, measurements[-1].values, space), judge.per_user(measurements, "ndcg"))
    climb = Climb(judge, settings, start, chooses, most_trials=trials)
    climb.run(space)
    return _confirm(start, climb.best, chooses, climb.trials)


def _confirm(start: Trial, best: Trial, chooses: Array, trials: int) -> Finding:
    if best is start:
        return _kept(
            f"none of the {trials} trials beat their nDCG of {start.ndcg[chooses].mean():.4f}, "
            f"over the {chooses.sum():,} validation users who choose."
        )
    gains = (best.ndcg - start.ndcg)[~chooses]
    gain = gains.mean()
    margin = metrics.margin(gains)
    evidence = [
        f"The best of {trials} trials had {_differences(best.point, start.point)}.",
        f"For the {chooses.sum():,} validation users who chose it, nDCG went {_change(start, best, chooses)}.",
        f"For the other {len(gains):,}, it went {_change(start, best, ~chooses)}: {gain:+.4f} ± {margin:.4f}.",
    ]
    if gain > margin:
        verdict = "Found better settings: the best trial's gain held for users who had no part in choosing it."
        # The scoring numbers that did not change are set too, or calibration might choose others to go with the rest.
        return Finding(best.point, [verdict, *evidence])
    if gain <= 0:
        return _kept("the best trial's gain did not hold for users who had no part in choosing it.", *evidence)
    return _kept("the best trial's gain is within its 95% margin, so it may be luck. More --folds may tell.", *evidence)


def _kept(reason: str, *evidence: str) -> Finding:
    return Finding({}, [f"Kept the settings: {reason}", *evidence])


def _change(start: Trial, best: Trial, users: Array) -> str:
    return f"from {start.ndcg[users].mean():.4f} to {best.ndcg[users].mean():.4f}"


def _differences(point: Point, before: Point) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in point.items() if value != before[name])
