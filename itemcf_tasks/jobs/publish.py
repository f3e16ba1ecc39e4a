"""publish: check the results, and gather them into a run's folder that needs nothing outside itself.

The folder holds the Parquet tables, and copies of the blocks that look-ups read. They are copies and not links, so that
nothing that happens to an intermediate file can reach a published run. The ledger then makes the run visible.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise
from operator import call
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from itemcf_tasks import ids
from itemcf_tasks.artifacts.events import Events
from itemcf_tasks.artifacts.items import ItemIndex, Titles
from itemcf_tasks.artifacts.opening import newest_whole
from itemcf_tasks.artifacts.recommendations import Recommendations
from itemcf_tasks.artifacts.run import PublishedRun
from itemcf_tasks.artifacts.stripes import Stripes, neighbour_rows
from itemcf_tasks.artifacts.users import UserVectors
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import split
from itemcf_tasks.moments import from_micros
from itemcf_tasks.ranking.backtest import backtest
from itemcf_tasks.ratings.catalog import read_catalog
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings.ranking import CatalogSettings
from itemcf_tasks.store import files, ledger, tables

TASKS_IN_BUDGET = 8  # A task copies or converts this share of the memory budget.


@dataclass(frozen=True)
class SimilarityTask:
    index: ItemIndex
    stripes: Stripes
    target: str


def run(step: Step[CatalogSettings], events: Events, users: UserVectors, lists: Recommendations) -> PublishedRun:
    _check_row_count(lists)
    cutoff = None
    if events.newest is not None:
        cutoff = step.run.cutoff or from_micros(events.newest + 1)
    similarities = lists.model.weights

    copies = _name_copies(step, lists)
    if events.rejected:
        copies[events.rejected] = f"{step.folder}/rejected.csv"
    similarity_tasks = _similarity_tasks(step, users.index, similarities.matrix.stripes)
    titles = f"{step.folder}/lookup/titles-00000.arrow" if step.side_files else None

    # The tasks differ in kind, but one call runs them all, because each call to Spark has a cost of its own.
    tasks: list[Callable[[], Any]] = [partial(_copy, group) for group in _in_groups(step, copies)]
    tasks += [partial(_write_similarities, task) for task in similarity_tasks]
    if titles:
        tasks.append(partial(_write_titles, step.side_files["catalog"], users.index, step.settings, titles))
    backtest_task = _backtest_task(step, cutoff, lists)
    if backtest_task:
        tasks.append(backtest_task)
    results = step.engine.map(call, tasks)

    settings = {name: value for job in step.upstream.values() for name, value in job.settings.items()}
    return PublishedRun(
        run=step.key,
        cutoff=cutoff,
        input=step.run.input,
        read=events.how_read + step.run.lists_read,
        settings=settings | step.settings.model_dump(),
        jobs=dict(step.upstream),
        backtest=results[-1] if backtest_task else None,
        lists=lists.with_files_renamed(copies.__getitem__),
        similarities=similarities.with_files_renamed(copies.__getitem__),
        similarity_parts=[task.target for task in similarity_tasks],
        titles=titles,
        titled_items=users.index.size - Titles.read(titles).titles.null_count if titles else None,
        rejected=copies[events.rejected] if events.rejected else None,
    )


def _check_row_count(lists: Recommendations) -> None:
    rows = 0
    for part in lists.parts:
        with files.open_file(part) as file:
            rows += pq.read_metadata(file).num_rows
    if rows != lists.size:
        raise OSError(f"the recommendations have {rows:,} rows, but {lists.size:,} were written")


def _name_copies(step: Step[CatalogSettings], lists: Recommendations) -> dict[str, str]:
    """Where in the run's folder each file goes."""
    copies = {
        source: tables.part(f"{step.folder}/recommendations", number, step.key)
        for number, source in enumerate(lists.parts)
    }
    for number, source in enumerate(lists.model.all_files()):
        kind = files.name_of(source).partition("-")[0]
        copies[source] = f"{step.folder}/lookup/{kind}-{number:05}.arrow"
    return copies


def _task_bounds(step: Step[CatalogSettings], paths: list[str]) -> list[tuple[int, int]]:
    sizes = np.array([files.info(path).size for path in paths])
    return list(pairwise(split(sizes, step.settings.memory_bytes // TASKS_IN_BUDGET)))


def _in_groups(step: Step[CatalogSettings], copies: dict[str, str]) -> list[dict[str, str]]:
    pairs = list(copies.items())
    return [dict(pairs[start:stop]) for start, stop in _task_bounds(step, list(copies))]


def _copy(copies: dict[str, str]) -> None:
    for source, target in copies.items():
        files.copy(source, target)


def _similarity_tasks(step: Step[CatalogSettings], index: ItemIndex, stripes: Stripes) -> list[SimilarityTask]:
    return [
        SimilarityTask(index, stripes.part(start, stop), tables.part(f"{step.folder}/similarities", number, step.key))
        for number, (start, stop) in enumerate(_task_bounds(step, stripes.files))
    ]


def _write_similarities(task: SimilarityTask) -> None:
    item_ids = task.index.ids()
    rows = (table for first, matrix in task.stripes.matrices() for table in neighbour_rows(item_ids, first, matrix))
    tables.write(task.target, rows, durable=True)


def _write_titles(catalog: list[Source], index: ItemIndex, settings: CatalogSettings, target: str) -> None:
    found = read_catalog(catalog, settings, index.ids())
    items = found.item_ids
    titles = found.titles
    has_title = np.asarray(pc.not_equal(titles, ""))
    rows = ids.find(index.ids(), items.filter(has_title))
    Titles(titles.filter(has_title).take(pa.array(rows, mask=rows < 0))).write(target, durable=True)


def _backtest_task(
    step: Step[CatalogSettings], cutoff: datetime | None, lists: Recommendations
) -> Callable[[], Any] | None:
    """The task that measures the previous run, if there is one."""
    trusted = ledger.trusted(ledger.read(step.run.store))
    earlier = [entry for entry in trusted if entry.cutoff < (cutoff or step.run.started)]
    previous = newest_whole(step.run.store, earlier)
    if previous is None:
        return None
    entry, previous_run = previous
    return partial(backtest, entry, previous_run.artifact, lists)
