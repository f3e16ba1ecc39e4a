"""Divides the events into a part to learn from and a part to predict, once for each fold."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.evaluation.events import EventBlocks, Part, is_target, read_block
from itemcf_tasks.kernels.hashing import hash_pairs
from itemcf_tasks.moments import from_micros

Method = Literal["time", "last", "random"]
Masks = tuple[Array, Array]  # (n_events,) each: which events are for training, and which for testing


@dataclass(frozen=True)
class Split:
    train: EventBlocks
    test: EventBlocks  # with as many blocks
    description: str


@dataclass(frozen=True)
class SplitBlock:
    train: Part
    test: Part
    trains_on_target: bool


@dataclass(frozen=True)
class ByTime:
    """One cut for everybody, so that nothing is learned from the future."""

    start: int
    stop: int | None

    def __str__(self) -> str:
        end = "on" if self.stop is None else f"to {from_micros(self.stop):%Y-%m-%d %H:%M:%S} UTC"
        return f"events from {from_micros(self.start):%Y-%m-%d %H:%M:%S} UTC {end}"

    def masks(self, events: pa.Table, targets: Array) -> Masks:
        times = _times(events)
        is_test = targets & (times >= self.start)
        if self.stop is not None:
            is_test &= times < self.stop
        return times < self.start, is_test


@dataclass(frozen=True)
class LastEvent:
    """One event of each user, whose later events are left out. Without times, or at equal ones, row order decides."""

    later: int  # how many of the user's target events follow it

    def __str__(self) -> str:
        return "each user's last event" + (f" but {self.later}" if self.later else "")

    def masks(self, events: pa.Table, targets: Array) -> Masks:
        user_ids, users = ids.distinct(events["user"].combine_chunks())
        times = _times(events) if "time" in events.column_names else np.zeros(len(events))
        order = np.lexsort((times, users))
        place = np.empty(len(events), np.int64)  # of each event, in that order
        place[order] = np.arange(len(events))
        first_place = np.searchsorted(users[order], np.arange(len(user_ids)))

        target_events = order[targets[order]]
        target_counts = np.bincount(users[targets], minlength=len(user_ids))
        chosen = target_events[(np.cumsum(target_counts) - 1 - self.later)[target_counts > self.later]]
        # A user's very first event stays in training, because there would be nothing to predict it from.
        chosen = chosen[place[chosen] > first_place[users[chosen]]]

        test_place = np.full(len(user_ids), len(events))
        test_place[users[chosen]] = place[chosen]
        return place < test_place[users], place == test_place[users]


@dataclass(frozen=True)
class AtRandom:
    """Each pair of a user and an item draws a number from 0 to 1, so that its repeats stay together."""

    low: float
    high: float
    seed: int

    def __str__(self) -> str:
        return f"{(self.high - self.low) * 100:.3g}% of the pairs, drawn with seed {self.seed}"

    def masks(self, events: pa.Table, targets: Array) -> Masks:
        users = ids.hashes(events["user"].combine_chunks())
        items = ids.hashes(events["item"].combine_chunks())
        hashes = np.empty(len(events), np.uint64)
        indptr = np.arange(len(events) + 1)
        # The seed is inverted so that the draw is independent of the jobs' own sampling.
        hash_pairs(indptr, indptr[:-1].astype(np.uint32), users, items, ~self.seed, hashes)
        draws = hashes / 2.0**64
        is_test = targets & (draws >= self.low) & (draws < self.high)
        return ~is_test, is_test


Rule = ByTime | LastEvent | AtRandom


@dataclass(frozen=True, kw_only=True)
class Splitter:
    method: Method | None = None  # Without one, by time if the events have times, and otherwise at random.
    share: float = 0.1
    folds: int = 1
    seed: int = 0
    target_event: str | None = None

    def __post_init__(self) -> None:
        if self.method not in (None, *get_args(Method)):
            raise ItemcfError(f"--split cannot be {self.method!r}: use one of {', '.join(get_args(Method))}")
        if not 0 < self.share < 1:
            raise ItemcfError("--test-share must be between 0 and 1")
        if self.folds < 1:
            raise ItemcfError("--folds must be 1 or more")

    def method_for(self, events: EventBlocks) -> Method:
        return self.method or ("time" if events.is_timed else "random")

    def split(self, events: EventBlocks, folder: str, engine: Engine) -> list[Split]:
        """One split for each fold. Folds in time come oldest first."""
        return [
            self._apply(rule, events, f"{folder}/fold-{number}", engine)
            for number, rule in enumerate(self._rules(events, engine), 1)
        ]

    def _rules(self, events: EventBlocks, engine: Engine) -> list[Rule]:
        method = self.method_for(events)
        if method == "last":
            return [LastEvent(later) for later in reversed(range(self.folds))]
        held_out = self.share * self.folds
        if held_out > 1 or (held_out == 1 and method == "time"):
            raise ItemcfError(f"{self.folds} folds of {self.share:.0%} each are too much: lower --test-share")
        if method == "random":
            return [AtRandom(fold * self.share, (fold + 1) * self.share, self.seed) for fold in range(self.folds)]
        if not events.is_timed:
            raise ItemcfError("--split time needs times: name their column with --time-column, or use another split")
        quantiles = [1 - self.share * folds_left for folds_left in range(self.folds, 0, -1)]
        # Blocks go by the hash of the user, so the first is a fair sample.
        [starts] = engine.map(partial(_time_quantiles, quantiles, self.target_event), events.blocks[:1])
        return [ByTime(start, stop) for start, stop in zip(starts, [*starts[1:], None], strict=True)]

    def _apply(self, rule: Rule, events: EventBlocks, folder: str, engine: Engine) -> Split:
        parts = engine.map(partial(_split_block, rule, self.target_event, folder), enumerate(events.blocks))
        train = replace(events, blocks=[[block.train] for block in parts])
        test = replace(events, blocks=[[block.test] for block in parts])
        if not test.rows or not any(block.trains_on_target for block in parts):
            lack = f"without a {self.target_event} event" if self.target_event else "empty"
            raise ItemcfError(
                f"holding out {rule} leaves a part of the {events.rows:,} rows {lack}: change --test-share or --split"
            )
        return Split(train, test, str(rule))


def _times(events: pa.Table) -> Array:
    return events["time"].cast(pa.int64()).to_numpy()


def _time_quantiles(quantiles: list[float], target_event: str | None, block: list[Part]) -> list[int]:
    events = read_block(block)
    times = _times(events)[is_target(events, target_event)]
    if not len(times):
        raise ItemcfError(f"too few events are of the type {target_event!r} to hold any out")
    return list(np.quantile(times, quantiles, method="higher").tolist())


def _split_block(
    rule: Rule, target_event: str | None, folder: str, numbered_block: tuple[int, list[Part]]
) -> SplitBlock:
    number, block = numbered_block
    events = read_block(block)
    targets = is_target(events, target_event)
    is_train, is_test = rule.masks(events, targets)
    return SplitBlock(
        train=Part.write(events.filter(is_train), f"{folder}/train-{number:05}.parquet"),
        test=Part.write(events.filter(is_test), f"{folder}/test-{number:05}.parquet"),
        trains_on_target=bool(targets[is_train].any()),
    )
