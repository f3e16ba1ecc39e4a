"""Searches the settings on a validation split."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.evaluation.judging import Judge
from itemcf_tasks.ranking import metrics
from itemcf_tasks.settings import Settings

FEWEST_USERS = 50
SIMILARITY: dict[str, BaseDistribution] = {
    "user_damping": FloatDistribution(0, 1.5, step=0.05),
    "item_damping": FloatDistribution(0.3, 1.2, step=0.05),
    "neighbour_damping": FloatDistribution(0, 0.8, step=0.05),
    "shrinkage": FloatDistribution(0, 3, step=0.25),
    "trend_prior": FloatDistribution(3, 1000, log=True),
    "max_similarities_per_item": optuna.distributions.IntDistribution(20, 500, log=True),
}
TIME: dict[str, BaseDistribution] = {
    "trend_boost": FloatDistribution(0, 1.5, step=0.05),
    "half_life": FloatDistribution(1, 365, log=True),
    "recency": FloatDistribution(1, 200, log=True),
}


@dataclass(frozen=True)
class Tuned:
    changes: dict[str, Any]  # empty where the starting settings are kept
    evidence: str


def tune(
    judge: Judge, is_timed: bool, fixed: Collection[str], trials: int, seed: int, report: Callable[[int, float], None]
) -> Tuned:
    space = SIMILARITY | (TIME if is_timed else {})
    if judge.settings.similarity_classname != "SIMILARITY_DAMPED":
        space = {name: span for name, span in space.items() if name in ("max_similarities_per_item", "recency")}
    space = {name: span for name, span in space.items() if name not in fixed}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed % 2**32))
    # The best of many trials is partly lucky, so half of the users choose it and the other half confirm it.
    chooses = ids.hashes(judge.truth.users) % 2 == 0
    start = judge.score({})[0]["ndcg"]
    tried: list[tuple[dict[str, Any], Array]] = [({}, start)]
    if min(chooses.sum(), (~chooses).sum()) < FEWEST_USERS:
        return Tuned({}, f"only {len(start)} users count in the validation split, too few to tell settings apart")
    for number in range(trials if space else 0):
        trial = study.ask(space)
        changes = {name: v if isinstance(v, int) else float(f"{v:.3g}") for name, v in trial.params.items()}
        tried.append((changes, judge.score(changes)[0]["ndcg"]))
        study.tell(trial, float(tried[-1][1][chooses].mean()))
        report(number + 1, study.best_value)
    changes, best = max(tried, key=lambda entry: entry[1][chooses].mean())
    if changes and not is_timed:
        changes = {name: _halfway(name, value, space[name]) for name, value in changes.items()}
        best = judge.score(changes)[0]["ndcg"]
    gains = (best - start)[~chooses]
    gain, margin = gains.mean(), metrics.margin(gains)
    return Tuned(changes if gain > margin else {}, f"the best trial's nDCG gains {gain:.4f} ± {margin:.4f}")


def _halfway(name: str, value: float, span: Any) -> float:
    """To the default. Pairs drawn by lot need not go missing as real ones do, so their optimum is only half trusted."""
    default = Settings.model_fields[name].default
    middle = (default * value) ** 0.5 if span.log else (default + value) / 2
    return round(middle) if isinstance(value, int) else float(f"{middle:.3g}")
