"""toUserVectors: one vector a user, sorted by item, with repeated pairs resolved.

Mappers deal each chunk's events to blocks by a hash of the user. A reducer sorts one block.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels import vectors
from itemcf_tasks.kernels.sparse import group, positions, tally
from itemcf_tasks.moments import DAY
from itemcf_tasks.settings import Settings
from itemcf_tasks.store import files
from itemcf_tasks.store.outputs import Result


def run(step: Step) -> Result:
    events, index = step.inputs["readRatings"], step.inputs["itemIDIndex"]
    chunks, num_items = events.files["events"], index.counters["numItems"]
    count = -(-events.counters["ROWS_USED"] // step.settings.block_ratings)
    dealt, users, tallies = step.paths("dealt", len(chunks)), step.paths("users", count), step.paths("tally", count)
    step.engine.map(partial(_deal, index.file("index"), count), zip(chunks, dealt, strict=True))
    build = partial(_build, dealt, num_items, events.facts, step.settings)
    sizes = step.engine.map(build, zip(range(count), users, tallies, strict=True))
    num_users, ratings, pairs = map(sum, zip(*sizes, strict=True))
    if not num_users:
        raise ItemcfError(f"no user has {step.settings.min_prefs_per_user} items: lower --min-prefs-per-user")

    counts, heat = np.zeros(num_items, np.int64), np.zeros(num_items)
    for block in map(blocks.read, tallies):
        counts[block["items"]] += block["counts"]
        heat[block["items"]] += block["heat"]
    blocks.write(step.path("items"), {"counts": counts, "heat": heat.astype(np.float32)})
    for path in dealt + tallies:
        files.remove(path)
    return Result(
        {"numUsers": num_users, "USERS": num_users, "RATINGS": ratings},
        {"users": users, "items": [step.path("items")], "index": index.files["index"]},
        {
            "users": [size[0] for size in sizes],
            "reach": pairs / ratings,
            "is_timed": events.facts["newest"] is not None,
        },
    )


def _deal(index: str, count: int, task: tuple[str, str]) -> None:
    chunk = blocks.read(task[0])
    numbers = ids.find(chunk["item_ids"], blocks.read(index)["ids"]).view(np.uint32)
    homes = ids.block_of(ids.hashes(chunk["user_ids"]), count)
    user_bounds, user_order = group(homes, count)
    places = np.empty(len(homes), np.uint32)
    places[user_order] = np.arange(len(homes)) - user_bounds[homes[user_order]]
    bounds, order = group(homes.take(chunk["users"]), count)

    def part(users: Array, rows: Array) -> Block:
        return {
            "user_ids": chunk["user_ids"].take(users),
            "users": places.take(chunk["users"].take(rows)),
            "items": numbers.take(chunk["items"].take(rows)),
            "values": chunk["values"].take(rows),
            "times": chunk["times"].take(rows) if len(chunk["times"]) else chunk["times"],
        }

    spans = zip(pairwise(user_bounds), pairwise(bounds), strict=True)
    blocks.write_parts(task[1], (part(user_order[slice(*u)], order[slice(*r)].astype(np.intp)) for u, r in spans))


def _build(
    dealt: list[str], num_items: int, facts: dict[str, Any], settings: Settings, task: tuple[int, str, str]
) -> tuple[int, int, int]:
    number, target, tally_target = task
    block = _vectors([blocks.read(path, number) for path in dealt], num_items, facts["text_users"], settings)
    lengths = np.diff(block["indptr"])
    if (lengths < settings.min_prefs_per_user).any():
        block = take_users(block, np.flatnonzero(lengths >= settings.min_prefs_per_user))
        lengths = np.diff(block["indptr"])
    blocks.write(target, block)

    liked = slice(None) if block["values"].all() else block["values"] != 0
    counts = heat = tally(block["items"][liked], num_items)
    if facts["newest"] is not None:
        ages = (block["times"][liked] - facts["newest"]) * (1 / (settings.half_life * DAY))
        heat = np.bincount(block["items"][liked], np.exp2(np.maximum(ages, -100, out=ages), out=ages), num_items)
    items = np.flatnonzero(counts)
    blocks.write(tally_target, {"items": items, "counts": counts[items], "heat": heat[items]})
    return len(lengths), int(lengths.sum()), int(lengths @ lengths)


def _vectors(parts: list[Block], num_items: int, text: bool, settings: Settings) -> Block:
    user_ids, places = ids.distinct(ids.as_kind(ids.concat(part["user_ids"] for part in parts), text))
    starts = np.cumsum([0] + [len(part["user_ids"]) for part in parts])
    users = blocks.join([places[start:].take(part["users"]) for start, part in zip(starts, parts, strict=False)])
    items, values, times = (blocks.join([part[name] for part in parts]) for name in ("items", "values", "times"))
    if settings.rating_shift:
        values = values + np.float32(settings.rating_shift)
    bounds, order = group(users, len(user_ids), order=group(items, num_items)[1])
    rule = {"latest": vectors.LATEST, "largest": vectors.LARGEST, "sum": vectors.SUM}[settings.repeats]
    rule = vectors.LARGEST if settings.event_weights and rule == vectors.LATEST else rule
    indptr, out = np.empty_like(bounds), [np.empty_like(array) for array in (items, values, times)]
    vectors.resolve_repeats(bounds, order, items, values, times, rule, indptr, *out)
    items, values, times = (array[: indptr[-1]] for array in out)
    if settings.min_rating is not None:
        values[values < np.float32(settings.min_rating)] = 0
    if settings.boolean_data:  # Mahout does not read the value at all
        values[:] = 1 if settings.min_rating is None else values != 0
    return {"ids": user_ids, "indptr": indptr, "items": items, "values": values, "times": times}


def take_users(block: Block, rows: Array) -> Block:
    indptr, entries = positions(block["indptr"], rows)
    arrays = {name: block[name][entries] if len(block[name]) else block[name] for name in ("items", "values", "times")}
    return {"ids": block["ids"].take(rows), "indptr": indptr} | arrays
