"""The course of a recommender's figures over the dates.

Overlap and accuracy are measured between a date's run and that of the previous date in the charts. A run has stored
that measurement if the other was already published when it ended. After a parallel backfill, a filled gap or a re-run
it has not, and the two runs are measured here.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import pyarrow as pa

from itemcf_tasks.artifacts.opening import open_run
from itemcf_tasks.artifacts.run import Backtest
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.explorer import numbers, summaries
from itemcf_tasks.explorer.chart import Chart, draw
from itemcf_tasks.explorer.recommender import Recommender
from itemcf_tasks.explorer.summaries import Summary
from itemcf_tasks.ranking.backtest import backtest
from itemcf_tasks.store.ledger import Entry

log = logging.getLogger(__name__)

MEASURING_SECONDS = 0.5  # How long one request measures. The page then reloads itself for the rest.
# What this process has measured, by the folders of the earlier and the later run. A run never changes.
_measured: dict[tuple[str, str], Backtest] = {}


@dataclass(frozen=True)
class DatedRun:
    entry: Entry
    folder: str
    summary: Summary


@dataclass(frozen=True)
class Course:
    runs: list[DatedRun]  # one for each date, the oldest first
    backtests: dict[date, Backtest]  # of the previous date's lists, by the later date
    waiting: int  # the dates that there was no time to measure
    unreadable: list[date]  # the dates that cannot be measured, because this run or the previous one is damaged


def _dated_runs(recommender: Recommender) -> list[DatedRun]:
    entries = recommender.one_for_each_date()
    folders = [recommender.folder(entry) for entry in entries]
    found = zip(entries, folders, summaries.read_all(folders), strict=True)
    return [DatedRun(entry, folder, summary) for entry, folder, summary in found if summary]


def course(recommender: Recommender, seconds: float = MEASURING_SECONDS) -> Course:
    """Measures the newest dates first, and begins no other once it has spent these seconds."""
    runs = _dated_runs(recommender)
    backtests = {}
    waiting = 0
    unreadable = []
    spent = 0.0
    for earlier, later in reversed(list(pairwise(runs))):
        known = _known(earlier, later)
        if known:
            backtests[later.entry.day] = known
        elif spent > seconds:
            waiting += 1
        else:
            started = time.monotonic()
            measured = between(earlier, later)
            if measured:
                backtests[later.entry.day] = measured
                spent += time.monotonic() - started
            else:
                unreadable.append(later.entry.day)
    return Course(runs, backtests, waiting, sorted(unreadable))


def looking_back(recommender: Recommender, run: DatedRun) -> Backtest | None:
    """The previous date's lists, measured against this run. The run itself need not be in the charts."""
    earlier = [entry for entry in recommender.one_for_each_date() if entry.day < run.entry.day]
    for entry in reversed(earlier):
        folder = recommender.folder(entry)
        summary = summaries.read(folder)
        if summary:
            return between(DatedRun(entry, folder, summary), run)
    return None


def between(earlier: DatedRun, later: DatedRun) -> Backtest | None:
    """The earlier run's lists, measured against the later run, or None if either is damaged."""
    if not _known(earlier, later):
        try:
            earlier_run = open_run(earlier.folder).artifact
            later_lists = open_run(later.folder).artifact.lists
            _measured[earlier.folder, later.folder] = backtest(earlier.entry, earlier_run, later_lists)
        except (ItemcfError, OSError, pa.ArrowException) as error:
            log.warning("Could not measure run %s against run %s: %s", earlier.entry.run, later.entry.run, error)
    return _known(earlier, later)


def _known(earlier: DatedRun, later: DatedRun) -> Backtest | None:
    stored = later.summary.backtest
    is_stored = stored is not None and stored.against == earlier.entry.run
    known = stored if is_stored else _measured.get((earlier.folder, later.folder))
    # A run that was reused stands for several dates.
    return known and known.model_copy(update={"against_day": earlier.entry.day})


def charts(course: Course) -> list[Chart]:
    if not course.runs:
        return []
    by_day = {run.entry.day: run.summary for run in course.runs}

    def chart(title: str, about: str, values: dict[date, float], written: Callable[[float], str]) -> Chart:
        return draw(title, about, values, written, first=min(by_day), last=max(by_day))

    def each(figure: Callable[[Summary], float | None]) -> dict[date, float]:
        values = {day: figure(summary) for day, summary in by_day.items()}
        return {day: value for day, value in values.items() if value is not None}

    # The whole axis of run times has one unit.
    is_long = max(summary.seconds for summary in by_day.values()) >= 120
    unit = "min" if is_long else "s"
    run_times = each(lambda run: run.seconds / 60 if is_long else run.seconds)
    overlap = {day: test.overlap for day, test in course.backtests.items() if test.overlap is not None}
    # Accuracy belongs to the date of the lists, and not to the later date whose events measured them.
    accuracy = {test.against_day: test.ndcg for test in course.backtests.values() if test.ndcg is not None}
    return [
        chart("Users", "With ratings before the cut-off", each(lambda run: run.users), numbers.count),
        chart("Ratings", "One for each pair of user and item", each(lambda run: run.ratings), numbers.count),
        chart("Coverage", "Items that are on someone's list", each(lambda run: run.coverage), numbers.percent),
        chart(
            "Personal", "Entries that come from the user's own items", each(lambda run: run.personal), numbers.percent
        ),
        chart(
            "Concentration",
            "The Gini index of the items in the lists",
            each(lambda run: run.concentration),
            numbers.score,
        ),
        chart("Run time", "The jobs' own time, added up", run_times, lambda value: f"{numbers.score(value)} {unit}"),
        chart("Overlap", "Top tens shared with the previous date's", overlap, numbers.percent),
        chart("Next-day accuracy", "nDCG@10 on the events up to the next date", accuracy, numbers.score),
    ]
