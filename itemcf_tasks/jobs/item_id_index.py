"""itemIDIndex: number the items from 0, the most frequent first and then by id.

That order puts the busiest sums side by side in the cache, and it is the rule that breaks every tie.
"""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.artifacts.events import Events
from itemcf_tasks.artifacts.items import IdList, ItemIndex
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.settings.fields import Group
from itemcf_tasks.store import files

FILES_PER_TASK = 8


@dataclass(frozen=True)
class ItemTally(Block):
    """How many events each of some items has. A chunk of events can be read as one."""

    item_ids: pa.Array
    item_counts: Array


@dataclass(frozen=True)
class MergeTask:
    tallies: list[str]
    target: str
    as_text: bool = False


def run(step: Step[Group], events: Events) -> ItemIndex:
    """Add up the chunks' counts, a few files at a time so that no task holds them all, and sort the total."""
    tallies = events.chunks
    temporary: list[str] = []
    while len(tallies) > FILES_PER_TASK:
        count = math.ceil(len(tallies) / FILES_PER_TASK)
        tasks = [MergeTask(tallies[k::count], step.path("counts", len(temporary) + k)) for k in range(count)]
        tallies = step.engine.map(_write_total, tasks)
        temporary += tallies
    last_task = MergeTask(tallies, step.path("index"), as_text=events.has_text_items)
    [size] = step.engine.map(_write_index, [last_task])
    for path in temporary:
        files.remove(path)
    return ItemIndex(file=last_task.target, size=size)


def _total(task: MergeTask) -> ItemTally:
    tallies = [ItemTally.read(path) for path in task.tallies]
    all_ids = ids.concat(tally.item_ids for tally in tallies)
    item_ids, positions = ids.distinct(ids.as_kind(all_ids, task.as_text))
    return ItemTally(item_ids, np.bincount(positions, blocks.join([tally.item_counts for tally in tallies])))


def _write_total(task: MergeTask) -> str:
    return _total(task).write(task.target)


def _write_index(task: MergeTask) -> int:
    total = _total(task)
    by_popularity = np.argsort(-total.item_counts, kind="stable")
    IdList(total.item_ids.take(by_popularity)).write(task.target)
    return len(by_popularity)
