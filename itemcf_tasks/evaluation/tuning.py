"""Searches the settings on validation parts, and says why it kept or rejected the best that it found."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import optuna

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.evaluation.judging import Judge
from itemcf_tasks.evaluation.search_space import search_space
from itemcf_tasks.ranking import metrics
from itemcf_tasks.settings import Settings

logger = logging.getLogger(__name__)

FEWEST_USERS = 50  # in each half


@dataclass(frozen=True)
class Trial:
    changes: dict[str, Any]
    ndcg: Array  # for each of the judge's users


@dataclass(frozen=True)
class Finding:
    changes: dict[str, Any]  # empty if the starting settings are kept
    explanation: list[str]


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

    def attempt(changes: dict[str, Any]) -> Trial:
        return Trial(changes, judge.per_user(judge.measure(settings.model_copy(update=changes)), "ndcg"))

    start = attempt({})
    best = start
    study = _new_study(settings.random_seed)
    for number in range(1, trials + 1):
        asked = study.ask(space)
        trial = attempt({name: _rounded(value) for name, value in asked.params.items()})
        score = float(trial.ndcg[chooses].mean())
        study.tell(asked, score)
        if score > best.ndcg[chooses].mean():
            best = trial
        logger.info("Trial %d of %d: nDCG %.4f; the best is %.4f", number, trials, score, best.ndcg[chooses].mean())
    return _confirm(start, best, chooses, trials)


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
        f"The best of {trials} trials was {', '.join(f'{name} = {value}' for name, value in best.changes.items())}.",
        f"For the {chooses.sum():,} validation users who chose it, nDCG went {_change(start, best, chooses)}.",
        f"For the other {len(gains):,}, it went {_change(start, best, ~chooses)}: {gain:+.4f} ± {margin:.4f}.",
    ]
    if gain > margin:
        verdict = "Found better settings: the best trial's gain held for users who had no part in choosing it."
        return Finding(best.changes, [verdict, *evidence])
    if gain <= 0:
        return _kept("the best trial's gain did not hold for users who had no part in choosing it.", *evidence)
    return _kept("the best trial's gain is within its 95% margin, so it may be luck. More --folds may tell.", *evidence)


def _kept(reason: str, *evidence: str) -> Finding:
    return Finding({}, [f"Kept the settings: {reason}", *evidence])


def _change(start: Trial, best: Trial, users: Array) -> str:
    return f"from {start.ndcg[users].mean():.4f} to {best.ndcg[users].mean():.4f}"


def _new_study(seed: int) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)  # It would announce the study.
    try:
        return optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed % 2**32))
    finally:
        optuna.logging.set_verbosity(verbosity)


def _rounded(value: float) -> float:
    return value if isinstance(value, int) else float(f"{value:.3g}")
