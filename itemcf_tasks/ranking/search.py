"""Searches for the scoring values that rank best on the held-out events, one number at a time."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from itemcf_tasks.artifacts.scoring import Calibration, Evidence, Scoring, ScoringValues
from itemcf_tasks.ranking import metrics
from itemcf_tasks.ranking.lookahead import Lookahead
from itemcf_tasks.ranking.validation import Trial, Trials

# The values that each number may take, in order. Each default is among them.
STEPS = {
    "popularity_damping": (-0.3, -0.1, 0.05, 0.23, 0.4, 0.6),
    "trend_prior": (0, 0.08, 0.28, 1, 3, 10, 100),
    "source_boost": (-0.4, -0.2, 0, 0.17, 0.35, 0.5),
    "fitted_share": (0, 0.7, 0.9, 0.97, 1),
}
TIME_STEPS = {
    "half_life": (1, 2, 4, 10, 30, 120, 1000),
    "trend_boost": (0, 0.33, 0.66, 1, 1.4),
    "recency": (0.5, 1.5, 4, 15, 60, 1000),
}
REPEAT_STEPS = (1, 3, 10, 30, 100, 300)
TYPE_STEPS = (0.03, 0.1, 0.3, 1, 3, 10)
OWN_STEPS = (0, 0.3, 1, 3, 10, 30, 100)

LIKE_TRENDING = {"trend_prior": 100}
LIKE_POPULAR = {"trend_prior": 100, "half_life": 1000}

ROUNDS = 2
COVERAGE_POWER = 0.04  # Twice the coverage is worth as much as 3% more nDCG.
LEAST_GAIN = 0.01
LUCK_ALLOWANCE = 1.5  # The best of a few dozen trials needs three standard errors, where a single one would need two.


@dataclass(frozen=True)
class Knob:
    """One number that the search may change: a field of ScoringValues, or one event type's entry in such a field."""

    field: str
    steps: tuple[float, ...]
    event_type: str | None = None

    def get(self, values: ScoringValues) -> float:
        value = getattr(values, self.field)
        return float(value[self.event_type] if self.event_type else value)

    def set(self, values: ScoringValues, number: float) -> ScoringValues:
        value = getattr(values, self.field) | {self.event_type: float(number)} if self.event_type else float(number)
        return values.model_copy(update={self.field: value})

    def walks_from(self, values: ScoringValues) -> list[list[ScoringValues]]:
        """The values with this number at each step upwards, and then those with it at each step downwards."""
        number = self.get(values)
        upwards = [self.set(values, step) for step in self.steps if step > number]
        downwards = [self.set(values, step) for step in reversed(self.steps) if step < number]
        return [walk for walk in (upwards, downwards) if walk]


def choose_values(trials: Trials, fixed: Collection[str], threads: int) -> Calibration:
    """`fixed` names the numbers that the user has set."""
    defaults = trials.scoring.values
    knobs = [knob for knob in _knobs(trials.scoring) if knob.field not in fixed]
    trending = trials.run(defaults, rule_name="trending")
    popular = trials.run(defaults, rule_name="popular")
    with Lookahead(trials, threads) as runner:
        start = runner.run(defaults)
        best = _search_from(start, runner, knobs)
        # One number at a time may never lead to a baseline, so where one is better the search starts again from it.
        for baseline, like_it in ((trending, LIKE_TRENDING), (popular, LIKE_POPULAR)):
            if baseline.ndcg.mean() > best.ndcg.mean():
                allowed = {knob.field: float(like_it[knob.field]) for knob in knobs if knob.field in like_it}
                other = _search_from(runner.run(defaults.model_copy(update=allowed)), runner, knobs)
                best = max(best, other, key=lambda trial: trial.ndcg.mean())

    # The best of many trials is partly lucky, so it must beat the defaults by more than chance would.
    gains = best.ndcg - start.ndcg
    is_clear = best is not start and gains.mean() > LUCK_ALLOWANCE * metrics.margin(gains)
    chosen = best if is_clear else start
    changes = {
        name: number for name, number in chosen.values.as_numbers().items() if number != defaults.as_numbers()[name]
    }
    outcome = "Calibration kept the defaults: no other values were clearly better."
    if changes:
        outcome = f"Calibration chose {', '.join(f'{name} = {number:g}' for name, number in changes.items())}."
    evidence = Evidence(
        held_out=trials.split.description,
        users=trials.split.users,
        ndcg=round(chosen.ndcg.mean(), 5),
        default_ndcg=round(start.ndcg.mean(), 5),
        trending_ndcg=round(trending.ndcg.mean(), 5),
        popular_ndcg=round(popular.ndcg.mean(), 5),
    )
    return Calibration(values=chosen.values, changes=changes, outcome=outcome, evidence=evidence)


def _search_from(start: Trial, runner: Lookahead, knobs: list[Knob]) -> Trial:
    best = start
    for _ in range(ROUNDS):
        before_round = best
        for number, knob in enumerate(knobs):
            best = _climb(runner, knob, best, later_knobs=knobs[number + 1 :])
        if best is before_round:
            break
    return best


def _knobs(scoring: Scoring) -> list[Knob]:
    """The numbers that can make a difference on this data, the most telling first."""
    events = scoring.events
    is_timed = events.clock is not None
    knobs = []
    if scoring.ranks_seen and is_timed:  # Without times, a pair's repeats are held out together.
        knobs.append(Knob("repeat_weight", REPEAT_STEPS))
    knobs += [Knob("own_weights", OWN_STEPS, name) for name in scoring.values.own_weights]
    if len(events.types) > 1 and not events.given_weights:
        reference_type = events.target or events.types[0]
        knobs += [Knob("type_weights", TYPE_STEPS, name) for name in events.types if name != reference_type]
    steps = TIME_STEPS | STEPS if is_timed else STEPS
    knobs += [Knob(name, steps[name]) for name in steps if name != "trend_prior" or scoring.has_prior]
    return knobs


def _climb(runner: Lookahead, knob: Knob, current: Trial, later_knobs: list[Knob]) -> Trial:
    """Walk along the knob's steps in each direction while the lists get better, and keep a large enough gain."""
    # Most knobs stay where they are, and then the first step of each walk is needed.
    first_steps = [walk[0] for each in (knob, *later_knobs) for walk in each.walks_from(current.values)]
    best = current
    for walk in knob.walks_from(current.values):
        previous = current
        for step, values in enumerate(walk):
            trial = runner.run(values, likely_next=first_steps if best is current else walk[step + 1 :])
            if _merit(trial) < _merit(previous) - LEAST_GAIN / 2:
                break
            if _merit(trial) > _merit(best) + (LEAST_GAIN if best is current else LEAST_GAIN / 2):
                best = trial
            previous = trial
        if best is not current:
            break
    return best


def _merit(trial: Trial) -> float:
    return math.log(trial.ndcg.mean() + 1e-9) + COVERAGE_POWER * math.log(trial.items_recommended + 1)
