"""itemIDIndex: number the items from 0, the most frequent first and then by id.

That order puts the busiest sums side by side in the cache, and is the rule that breaks every tie.
"""

from functools import partial

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.store import files
from itemcf_tasks.store.outputs import Result

FAN_IN = 8


def run(step: Step) -> Result:
    events = step.inputs["readRatings"]
    lists, spent = events.files["events"], list[str]()
    while len(lists) > FAN_IN:
        groups = -(-len(lists) // FAN_IN)
        tasks = [(lists[k::groups], step.path("counts", len(spent) + k)) for k in range(groups)]
        lists = step.engine.map(_combine, tasks)
        spent += lists
    [count] = step.engine.map(partial(_number, events.facts["text_items"], step.path("index")), [lists])
    for path in spent:
        files.remove(path)
    return Result({"numItems": count}, {"index": [step.path("index")]})


def _count(paths: list[str], text: bool = False) -> tuple[pa.Array, Array]:
    lists = [blocks.read(path) for path in paths]
    known, places = ids.distinct(ids.as_kind(ids.concat(block["item_ids"] for block in lists), text))
    return known, np.bincount(places, blocks.join([block["item_counts"] for block in lists]))


def _combine(task: tuple[list[str], str]) -> str:
    known, counts = _count(task[0])
    return blocks.write(task[1], {"item_ids": known, "item_counts": counts})


def _number(text: bool, target: str, paths: list[str]) -> int:
    known, counts = _count(paths, text)
    blocks.write(target, {"ids": known.take(np.argsort(-counts, kind="stable"))})
    return len(known)
