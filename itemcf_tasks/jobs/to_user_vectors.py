"""toUserVectors: build one vector for each user, sorted by item, with repeated pairs resolved.

This is a shuffle. First each chunk's events are divided among the blocks, by the hash of their user. Then each block
gathers its share of every chunk, and sorts it.
"""

import math
from dataclasses import dataclass

import numpy as np

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.artifacts.events import EventChunk, Events
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.users import ItemCounts, UserVectors
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.packing import VALUES
from itemcf_tasks.ranking import trend
from itemcf_tasks.ranking.meaning import may_be_ratings, meaning_of, tally_values, target_of
from itemcf_tasks.ranking.vectors import UserEvents, VectorBuilder, divide, join_events
from itemcf_tasks.settings.preferences import PreferenceSettings
from itemcf_tasks.store import files


@dataclass(frozen=True)
class BlockCounts(Block):
    """One block's part of the items' counts."""

    items: Array
    counts: Array


@dataclass(frozen=True)
class DivideTask:
    chunk: str
    index: ItemIndex
    block_count: int
    tallies_values: bool
    tallied_type: int | None  # Only events of this type are tallied, if there is a target.
    target: str  # gets a UserEvents for each block


@dataclass(frozen=True)
class BuildTask:
    block: int
    shares: list[str]
    builder: VectorBuilder
    target: str
    counts_target: str


@dataclass(frozen=True)
class BlockSummary:
    users: int
    ratings: int
    squared_lengths: int
    last_times: Array  # of the users who were active last


def run(step: Step[PreferenceSettings], events: Events, index: ItemIndex) -> UserVectors:
    settings = step.settings
    block_count = math.ceil(events.rows_used / settings.block_ratings)
    shares = step.paths("shares", len(events.chunks))
    target_event = target_of(events, settings)
    tallied_type = events.event_types.index(target_event) if target_event else None
    divide_tasks = [
        DivideTask(chunk, index, block_count, may_be_ratings(events, settings), tallied_type, target)
        for chunk, target in zip(events.chunks, shares, strict=True)
    ]
    value_counts = np.sum(step.engine.map(_divide_chunk, divide_tasks), axis=0)
    meaning = meaning_of(events, value_counts, settings)

    builder = VectorBuilder(index.size, events.has_text_users, meaning, settings)
    build_tasks = [
        BuildTask(block, shares, builder, target=step.path("users", block), counts_target=step.path("counts", block))
        for block in range(block_count)
    ]
    summaries = step.engine.map(_build_block, build_tasks)
    ratings = sum(summary.ratings for summary in summaries)
    if not ratings:
        raise ItemcfError(f"no user has {settings.min_prefs_per_user} items: lower --min-prefs-per-user")

    users_per_block = [summary.users for summary in summaries]
    clock = trend.clock(np.concatenate([summary.last_times for summary in summaries]), sum(users_per_block))
    block_counts = [task.counts_target for task in build_tasks]
    item_counts = _add_up(block_counts, index.size).write(step.path("items"))
    for path in shares + block_counts:
        files.remove(path)
    return UserVectors(
        index=index,
        blocks=[task.target for task in build_tasks],
        users_per_block=users_per_block,
        item_counts=item_counts,
        ratings=ratings,
        typical_length=sum(summary.squared_lengths for summary in summaries) / ratings,
        meaning=meaning.model_copy(update={"clock": clock}),
    )


def _divide_chunk(task: DivideTask) -> Array:
    """Write the chunk's share of each block, and return how often it has each value."""
    chunk = EventChunk.read_packed(task.chunk)
    block_of_user = ids.block_of(ids.hashes(chunk.user_ids), task.block_count)
    blocks.write_parts(task.target, divide(chunk, task.index, block_of_user, task.block_count))
    values = chunk.values if task.tallies_values else chunk.values[:0]
    if task.tallies_values and task.tallied_type is not None:
        values = values[chunk.types == task.tallied_type]
    return tally_values(VALUES.unpack(values))


def _build_block(task: BuildTask) -> BlockSummary:
    block = task.builder.build(join_events([UserEvents.read(path, part=task.block) for path in task.shares]))
    block.write(task.target)
    counts = block.item_counts(task.builder.num_items)
    items = np.flatnonzero(counts)
    BlockCounts(items, counts[items]).write(task.counts_target)
    lengths = np.diff(block.indptr)
    return BlockSummary(
        users=len(lengths),
        ratings=int(lengths.sum()),
        squared_lengths=int(lengths @ lengths),
        last_times=trend.last_times(block),
    )


def _add_up(paths: list[str], num_items: int) -> ItemCounts:
    counts = np.zeros(num_items, np.int64)
    for part in map(BlockCounts.read, paths):
        counts[part.items] += part.counts
    return ItemCounts(counts)
