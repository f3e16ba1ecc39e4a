"""toUserVectors: build one vector for each user, sorted by item, with repeated pairs resolved.

This is a shuffle. First each chunk's events are divided among the blocks, by the hash of their user. Then each block
gathers its share of every chunk, and sorts it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.artifacts.events import EventChunk, Events
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.users import ItemCounts, UserBlock, UserVectors
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels import vectors
from itemcf_tasks.kernels.sparse import group, tally
from itemcf_tasks.kernels.vectors import Entries
from itemcf_tasks.moments import DAY
from itemcf_tasks.settings.preferences import PreferenceSettings
from itemcf_tasks.store import files

REPEAT_RULES = {"latest": vectors.LATEST, "largest": vectors.LARGEST, "sum": vectors.SUM}


@dataclass(frozen=True)
class Share(Block):
    """The events of one chunk that belong to one block."""

    user_ids: pa.Array
    users: Array  # (n_events,) positions in `user_ids`
    items: Array  # (n_events,) the items' numbers
    values: Array
    times: Array


@dataclass(frozen=True)
class BlockCounts(Block):
    """One block's part of the items' counts."""

    items: Array
    counts: Array
    heat: Array


@dataclass(frozen=True)
class DivideTask:
    chunk: str
    index: ItemIndex
    block_count: int
    target: str  # gets a Share for each block


@dataclass(frozen=True)
class BuildTask:
    block: int
    shares: list[str]
    events: Events
    num_items: int
    settings: PreferenceSettings
    target: str
    counts_target: str


@dataclass(frozen=True)
class BlockSize:
    users: int
    ratings: int
    squared_lengths: int


def run(step: Step[PreferenceSettings], events: Events, index: ItemIndex) -> UserVectors:
    settings = step.settings
    block_count = math.ceil(events.rows_used / settings.block_ratings)
    shares = step.paths("shares", len(events.chunks))
    divide_tasks = [
        DivideTask(chunk, index, block_count, target) for chunk, target in zip(events.chunks, shares, strict=True)
    ]
    step.engine.map(_divide_chunk, divide_tasks)

    build_tasks = [
        BuildTask(
            block=block,
            shares=shares,
            events=events,
            num_items=index.size,
            settings=settings,
            target=step.path("users", block),
            counts_target=step.path("counts", block),
        )
        for block in range(block_count)
    ]
    sizes = step.engine.map(_build_block, build_tasks)
    ratings = sum(size.ratings for size in sizes)
    if not ratings:
        raise ItemcfError(f"no user has {settings.min_prefs_per_user} items: lower --min-prefs-per-user")

    block_counts = [task.counts_target for task in build_tasks]
    item_counts = _add_up(block_counts, index.size).write(step.path("items"))
    for path in shares + block_counts:
        files.remove(path)
    return UserVectors(
        index=index,
        blocks=[task.target for task in build_tasks],
        users_per_block=[size.users for size in sizes],
        item_counts=item_counts,
        ratings=ratings,
        typical_length=sum(size.squared_lengths for size in sizes) / ratings,
        is_timed=events.newest is not None,
    )


def _divide_chunk(task: DivideTask) -> None:
    chunk = EventChunk.read(task.chunk)
    item_numbers = ids.find(chunk.item_ids, task.index.ids()).view(np.uint32)
    block_of_user = ids.block_of(ids.hashes(chunk.user_ids), task.block_count)
    user_bounds, users_by_block = group(block_of_user, task.block_count)
    event_bounds, events_by_block = group(block_of_user.take(chunk.users), task.block_count)
    position_in_share = np.empty(len(block_of_user), np.uint32)
    position_in_share[users_by_block] = np.arange(len(block_of_user)) - user_bounds[block_of_user[users_by_block]]

    def share_of(block: int) -> Share:
        users = users_by_block[user_bounds[block] : user_bounds[block + 1]]
        events = events_by_block[event_bounds[block] : event_bounds[block + 1]].astype(np.intp)
        return Share(
            user_ids=chunk.user_ids.take(users),
            users=position_in_share.take(chunk.users.take(events)),
            items=item_numbers.take(chunk.items.take(events)),
            values=chunk.values.take(events),
            times=chunk.times.take(events) if len(chunk.times) else chunk.times,
        )

    blocks.write_parts(task.target, map(share_of, range(task.block_count)))


def _build_block(task: BuildTask) -> BlockSize:
    block = _sort_into_vectors(task)
    block = replace(block, values=_as_preferences(block.values, task.settings))
    is_long_enough = np.diff(block.indptr) >= task.settings.min_prefs_per_user
    if not is_long_enough.all():
        block = block.take_users(np.flatnonzero(is_long_enough))
    block.write(task.target)
    _count_items(block, task).write(task.counts_target)
    lengths = np.diff(block.indptr)
    return BlockSize(users=len(lengths), ratings=int(lengths.sum()), squared_lengths=int(lengths @ lengths))


def _sort_into_vectors(task: BuildTask) -> UserBlock:
    shares = [Share.read(path, part=task.block) for path in task.shares]
    user_ids, users = _number_users(shares, task.events.has_text_users)
    events = Entries(
        items=blocks.join([share.items for share in shares]),
        values=blocks.join([share.values for share in shares]),
        times=blocks.join([share.times for share in shares]),
    )
    if task.settings.rating_shift:
        events = events._replace(values=events.values + np.float32(task.settings.rating_shift))

    _, by_item = group(events.items, task.num_items)
    event_indptr, by_user_and_item = group(users, len(user_ids), order=by_item)
    rule = REPEAT_RULES[task.settings.repeats]
    if task.events.event_weights and rule == vectors.LATEST:
        rule = vectors.LARGEST  # A view after a purchase must not undo the purchase.
    indptr = np.empty_like(event_indptr)
    pairs = Entries(*map(np.empty_like, events))
    vectors.resolve_repeats(event_indptr, by_user_and_item, events, rule, pair_indptr=indptr, pairs=pairs)
    size = indptr[-1]
    return UserBlock(user_ids, indptr, pairs.items[:size], pairs.values[:size], pairs.times[:size])


def _number_users(shares: list[Share], as_text: bool) -> tuple[pa.Array, Array]:
    """The block's users in order of id, and each event's position among them."""
    user_ids, positions = ids.distinct(ids.as_kind(ids.concat(share.user_ids for share in shares), as_text))
    users = []
    for share in shares:
        users.append(positions.take(share.users))
        positions = positions[len(share.user_ids) :]
    return user_ids, blocks.join(users)


def _as_preferences(values: Array, settings: PreferenceSettings) -> Array:
    """A value becomes 0 if it only marks its item as seen."""
    if settings.min_rating is not None:
        values[values < np.float32(settings.min_rating)] = 0
    if settings.boolean_data:
        # With no minimum, the value is not looked at, as in Mahout.
        values[:] = 1 if settings.min_rating is None else values != 0
    return values


def _count_items(block: UserBlock, task: BuildTask) -> BlockCounts:
    liked = slice(None) if block.values.all() else block.values != 0
    counts = heat = tally(block.items[liked], task.num_items)
    if task.events.newest is not None:
        ages = (block.times[liked] - task.events.newest) * (1 / (task.settings.half_life * DAY))
        heat = np.bincount(block.items[liked], np.exp2(np.maximum(ages, -100, out=ages), out=ages), task.num_items)
    items = np.flatnonzero(counts)
    return BlockCounts(items, counts[items], heat[items])


def _add_up(paths: list[str], num_items: int) -> ItemCounts:
    counts = np.zeros(num_items, np.int64)
    heat = np.zeros(num_items)
    for part in map(BlockCounts.read, paths):
        counts[part.items] += part.counts
        heat[part.items] += part.heat
    return ItemCounts(counts, heat.astype(np.float32))
