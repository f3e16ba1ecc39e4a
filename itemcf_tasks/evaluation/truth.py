"""Which users count in a split, and which items are relevant to them. No model has a say in this."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.evaluation.events import Part, is_target, read_block
from itemcf_tasks.evaluation.splits import Split
from itemcf_tasks.ranking.metrics import Truth, is_in, pair_keys


@dataclass(frozen=True, kw_only=True)
class Relevance:
    """What makes a held-out event relevant."""

    target_event: str | None
    event_weights: dict[str, float] | None
    rating_shift: float
    min_rating: float | None
    allow_seen: bool

    def is_liked(self, events: pa.Table) -> Array:
        if self.min_rating is None:
            return np.ones(len(events), bool)
        values = events["value"].to_numpy()
        if self.event_weights and "event" in events.column_names:
            types = pa.array([name.lower() for name in self.event_weights])
            weights = np.array(list(self.event_weights.values()), np.float32)
            values = values * weights[ids.find(events["event"].combine_chunks(), types)]
        values = values + np.float32(self.rating_shift)
        return (values > 0) & (values >= np.float32(self.min_rating))


@dataclass(frozen=True)
class HeldOut:
    """What lists are measured against."""

    truth: Truth
    history_lengths: Array  # for each of `truth.users`, their items in training
    new_users: int  # who have test events but no history
    users_with_nothing_new: int  # who have a history, but no relevant item among their test events
    item_ids: pa.Array  # the items in training
    popularity: Array  # for each of those, the share of the training users who have it


@dataclass(frozen=True)
class BlockFindings:
    relevant: pa.Table  # user, item, and the length of the user's history
    test_users: int
    new_users: int
    train_users: int
    item_ids: pa.Array
    item_users: Array


def find_held_out(split: Split, relevance: Relevance, engine: Engine) -> HeldOut:
    found = engine.map(partial(_look_through, relevance), zip(split.train.blocks, split.test.blocks, strict=True))
    relevant = pa.concat_tables(block.relevant for block in found)
    test_users = sum(block.test_users for block in found)
    new_users = sum(block.new_users for block in found)
    if not len(relevant):
        raise ItemcfError(_why_nobody_counts(test_users, new_users, relevance))

    users = relevant["user"].combine_chunks()
    truth = Truth.of(users, relevant["item"].combine_chunks())
    item_ids, positions = ids.distinct(ids.concat(block.item_ids for block in found))
    item_users = np.bincount(positions, np.concatenate([block.item_users for block in found]))
    return HeldOut(
        truth=truth,
        history_lengths=relevant["length"].to_numpy()[ids.find(truth.users, users)],
        new_users=new_users,
        users_with_nothing_new=test_users - new_users - len(truth.users),
        item_ids=item_ids,
        popularity=item_users / sum(block.train_users for block in found),
    )


def _look_through(relevance: Relevance, blocks: tuple[list[Part], list[Part]]) -> BlockFindings:
    train, test = map(read_block, blocks)
    user_ids, train_users = ids.distinct(train["user"].combine_chunks())
    item_ids, train_items = ids.distinct(train["item"].combine_chunks())
    train_keys = pair_keys(train_users, train_items)
    pairs = np.unique(train_keys)
    seen = np.unique(train_keys[is_target(train, relevance.target_event)])

    test = test.filter(is_target(test, relevance.target_event))
    test_user_ids = test["user"].combine_chunks()
    users = ids.find(test_user_ids, user_ids)
    items = ids.find(test["item"].combine_chunks(), item_ids)
    is_relevant = (users >= 0) & relevance.is_liked(test)
    if not relevance.allow_seen:
        is_relevant &= ~is_in(pair_keys(users, items), seen)

    lengths = np.bincount(pairs >> 32, minlength=len(user_ids))
    relevant = test.select(["user", "item"]).filter(is_relevant)
    return BlockFindings(
        relevant=relevant.append_column("length", pa.array(lengths[users[is_relevant]])),
        test_users=len(test_user_ids.unique()),
        new_users=len(test_user_ids.filter(users < 0).unique()),
        train_users=len(user_ids),
        item_ids=item_ids,
        item_users=np.bincount(pairs & 0xFFFFFFFF, minlength=len(item_ids)),
    )


def _why_nobody_counts(test_users: int, new_users: int, relevance: Relevance) -> str:
    if not test_users:
        return f"no held-out event is of the type {relevance.target_event!r}, so nothing can be measured"
    if new_users == test_users:
        return f"none of the {test_users:,} users in the held-out part has a history, so nothing can be measured"
    needs = [] if relevance.allow_seen else ["is new to them (or give --allow-seen)"]
    if relevance.min_rating is not None:
        needs.append(f"has a positive value of at least --min-rating {relevance.min_rating:g} (a missing value is 1)")
    return f"no user with a history has a held-out item that {' and '.join(needs)}, so nothing can be measured"
