"""Turns measurements into a report."""

import logging

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.evaluation.judging import Judge, Measurement
from itemcf_tasks.evaluation.report import LIST_FIGURES, METRICS, Accuracy, Estimate, Group, Report, Scores
from itemcf_tasks.ranking import metrics
from itemcf_tasks.settings import Settings

logger = logging.getLogger(__name__)

HISTORY_GROUPS = {"1 item": 1, "2 to 4": 2, "5 to 19": 5, "20 to 99": 20, "100 or more": 100}  # by shortest length
CURVE_POINTS = 40

Measured = dict[str, list[Measurement]]  # by model, and then by fold


def compare(judge: Judge, models: dict[str, Settings], subject: str) -> Report:
    measured: Measured = {}
    for name, settings in models.items():
        logger.info("Measuring %s", name)
        measured[name] = judge.measure(settings)
    return summarise(judge, measured, subject)


def summarise(judge: Judge, measured: Measured, subject: str) -> Report:
    splits = [fold.split for fold in judge.folds]
    differences = {name: _difference(judge, measured[subject], measured[name]) for name in measured if name != subject}
    return Report(
        k=judge.k,
        held_out=splits[0].description if len(splits) == 1 else f"{len(splits)} folds",
        how_read=splits[0].train.how_read,
        train_rows=splits[-1].train.rows,
        test_rows=sum(split.test.rows for split in splits),
        users=len(judge.users),
        new_users=sum(fold.held_out.new_users for fold in judge.folds),
        users_with_nothing_new=sum(fold.held_out.users_with_nothing_new for fold in judge.folds),
        models={name: _scores(judge, measurements) for name, measurements in measured.items()},
        subject=subject,
        differences=differences,
        folds=_by_fold(judge, measured),
        by_history=_by_history(judge, measured),
    )


def estimate(values: Array, least: float = 0.0) -> Estimate:
    """Of a figure that lies between `least` and 1."""
    mean = float(values.mean())
    margin = metrics.margin(values)
    return Estimate(mean=mean, low=max(mean - margin, least), high=min(mean + margin, 1.0))


def _difference(judge: Judge, first: list[Measurement], second: list[Measurement]) -> Accuracy:
    gains = {metric: judge.per_user(first, metric) - judge.per_user(second, metric) for metric in METRICS}
    return Accuracy(**{metric: estimate(values, least=-1.0) for metric, values in gains.items()})


def _scores(judge: Judge, measurements: list[Measurement]) -> Scores:
    by_fold = [
        _list_figures(measurement, fold.held_out.popularity)
        for measurement, fold in zip(measurements, judge.folds, strict=True)
    ]
    return Scores.model_validate(
        {
            **{metric: estimate(judge.per_user(measurements, metric)) for metric in METRICS},
            **{name: np.mean([figures[name] for figures in by_fold]) for name in LIST_FIGURES},
            "concentration": _concentration(measurements[-1].times_recommended),
            "notes": measurements[-1].notes,
        }
    )


def _list_figures(measurement: Measurement, popularity: Array) -> dict[str, float]:
    times = measurement.times_recommended
    total = times.sum()
    if not total:
        return dict.fromkeys(LIST_FIGURES, 0.0)
    return {
        "coverage": np.count_nonzero(times) / len(times),
        "novelty": times @ np.log2(1 / popularity) / total,
        "gini": metrics.gini_index(times),
        "top_item_share": times.max() / measurement.lists,
        "personal_share": measurement.personal_rows / total,
    }


def _concentration(times_recommended: Array) -> list[tuple[int, float]]:
    shares = np.cumsum(np.sort(times_recommended)[::-1]) / max(times_recommended.sum(), 1)
    item_counts = np.unique(np.geomspace(1, len(shares), CURVE_POINTS).round().astype(int))
    return [(int(count), round(float(shares[count - 1]), 4)) for count in item_counts]


def _by_fold(judge: Judge, measured: Measured) -> list[Group]:
    return [
        Group(
            name=f"{number + 1}: {fold.split.description}",
            users=len(fold.held_out.truth.users),
            ndcg={name: measurements[number].per_user["ndcg"].mean() for name, measurements in measured.items()},
        )
        for number, fold in enumerate(judge.folds)
    ]


def _by_history(judge: Judge, measured: Measured) -> list[Group]:
    lengths = np.concatenate([fold.held_out.history_lengths for fold in judge.folds])
    group_of_user = np.digitize(lengths, list(HISTORY_GROUPS.values())) - 1
    ndcg = {name: np.concatenate([fold.per_user["ndcg"] for fold in folds]) for name, folds in measured.items()}
    groups = []
    for number, label in enumerate(HISTORY_GROUPS):
        is_member = group_of_user == number
        if is_member.any():
            means = {name: values[is_member].mean() for name, values in ndcg.items()}
            groups.append(Group(name=label, users=int(is_member.sum()), ndcg=means))
    return groups
