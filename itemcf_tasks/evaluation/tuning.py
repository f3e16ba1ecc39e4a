"""Searches the settings on a validation split."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from itemcf_tasks.evaluation import metrics
from itemcf_tasks.evaluation.judging import Judge
from itemcf_tasks.kernels.compile import Array

SIMILARITY: dict[str, BaseDistribution] = {
    "user_damping": FloatDistribution(0, 1.5, step=0.05),
    "item_damping": FloatDistribution(0.3, 1.2, step=0.05),
    "neighbour_damping": FloatDistribution(0, 0.8, step=0.05),
    "shrinkage": FloatDistribution(0, 3, step=0.25),
    "trend_prior": FloatDistribution(0.3, 100, log=True),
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
    start: float  # nDCG on the validation split
    best: float
    margin: float  # of the difference


def tune(
    judge: Judge, is_timed: bool, fixed: Collection[str], trials: int, seed: int, report: Callable[[int, float], None]
) -> Tuned:
    space = SIMILARITY | (TIME if is_timed else {})
    if judge.settings.similarity_classname != "SIMILARITY_DAMPED":
        space = {name: span for name, span in space.items() if name in ("max_similarities_per_item", "recency")}
    space = {name: span for name, span in space.items() if name not in fixed}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed % 2**32))
    start = judge.score({})[0]["ndcg"]
    tried: list[tuple[dict[str, Any], Array]] = [({}, start)]
    for number in range(trials if space else 0):
        trial = study.ask(space)
        changes = {name: v if isinstance(v, int) else float(f"{v:.3g}") for name, v in trial.params.items()}
        tried.append((changes, judge.score(changes)[0]["ndcg"]))
        study.tell(trial, float(tried[-1][1].mean()))
        report(number + 1, max(float(ndcg.mean()) for _, ndcg in tried))
    changes, best = max(tried, key=lambda entry: entry[1].mean())
    margin = metrics.margin(best - start)
    return Tuned(changes if (best - start).mean() > margin else {}, float(start.mean()), float(best.mean()), margin)
