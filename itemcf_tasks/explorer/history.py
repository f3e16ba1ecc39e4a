"""The figures of each run, and their course over the dates."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Any

from itemcf_tasks.artifacts.opening import RunOutput, read_run
from itemcf_tasks.explorer import numbers
from itemcf_tasks.explorer.chart import Chart, draw
from itemcf_tasks.store.ledger import Entry


@dataclass(frozen=True)
class Figures:
    users: int
    ratings: int
    coverage: float
    seconds: float
    backtest: dict[str, Any]


def figures(run: RunOutput) -> Figures:
    counters = run.manifest.counters
    backtest = run.artifact.backtest
    return Figures(
        users=counters["numUsers"],
        ratings=counters["RATINGS"],
        coverage=counters["ITEMS_RECOMMENDED"] / max(counters["numItems"], 1),
        seconds=run.manifest.seconds + sum(job.seconds for job in run.artifact.jobs.values()),
        backtest=backtest.model_dump(mode="json") if backtest else {},
    )


def read(store: str, entries: list[Entry]) -> list[tuple[Entry, Figures]]:
    with ThreadPoolExecutor(8) as pool:  # on an object store, each manifest is a round trip
        found = pool.map(_figures_in, [f"{store}/{entry.folder}" for entry in entries])
    return [(entry, own) for entry, own in zip(entries, found, strict=True) if own]


@lru_cache(maxsize=20_000)  # a run never changes
def _figures_in(folder: str) -> Figures | None:
    try:
        return figures(read_run(folder))
    except FileNotFoundError:  # retention has just removed it
        return None


def charts(runs: list[tuple[Entry, Figures]]) -> list[Chart]:
    """Of the last run of each date."""
    days = {entry.day: own for entry, own in runs}
    if not days:
        return []
    tests = {day: own.backtest for day, own in days.items()}
    # A run measures the lists of the date before it, and that is the date whose accuracy it is.
    accuracy = {date.fromisoformat(test["against_day"]): test["ndcg"] for test in tests.values() if "ndcg" in test}
    overlap = {day: test["overlap"] for day, test in tests.items() if "overlap" in test}

    def course(name: str) -> dict[date, float]:
        return {day: getattr(own, name) for day, own in days.items()}

    unit, size = ("min", 60) if max(course("seconds").values()) >= 120 else ("s", 1)  # one for the whole axis
    times = {day: seconds / size for day, seconds in course("seconds").items()}
    return [
        draw(*chart, first=min([*days, *accuracy]), last=max(days))
        for chart in (
            ("Users", "With ratings before the cut-off", course("users"), numbers.count),
            ("Ratings", "One for each pair of user and item", course("ratings"), numbers.count),
            ("Coverage", "Items that are on someone's list", course("coverage"), numbers.percent),
            ("Run time", "The jobs' own time, added up", times, lambda time: f"{numbers.score(time)} {unit}"),
            ("Overlap", "Top tens shared with the previous date's", overlap, numbers.percent),
            ("Next-day accuracy", "nDCG@10 on the events up to the next run", accuracy, numbers.score),
        )
    ]
