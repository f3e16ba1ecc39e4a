"""Computes one visitor's list when it is asked for. No step takes time in proportion to the catalogue."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.lists import Lists
from itemcf_tasks.kernels.rules import ItemsByUser, Rules
from itemcf_tasks.kernels.scoring import Histories
from itemcf_tasks.lookup.answers import Recommendation
from itemcf_tasks.lookup.items import Items
from itemcf_tasks.lookup.narrowing import Selection
from itemcf_tasks.lookup.requests import Visitor
from itemcf_tasks.ranking.lists import Room, new_room, rank
from itemcf_tasks.ranking.ranker import SOURCES, Ranker

T = TypeVar("T")


class Workbench(NamedTuple):
    """The arrays with an element for every item, which one request leaves ready for the next."""

    room: Room
    row_of: Array


class Computer:
    def __init__(self, ranker: Ranker, items: Items) -> None:
        self._ranker = ranker
        self._items = items
        self._event_names = ranker.event_names().to_pylist()
        self._free_benches: list[Workbench] = []  # There are as many as there have been requests at once.

    def list_of(self, visitor: Visitor, count: int, excluded: list[int], selection: Selection) -> list[Recommendation]:
        ranker = self._ranker
        histories = ranker.histories(visitor.block, visitor.entries, range(1))
        rules = _narrowed(self._rules(visitor, histories), excluded, selection)
        # The kernel takes an empty fill to mean that short lists stay short.
        fill = ranker.fill if rules.has_listed else selection.fill

        wanted = ranker.wanted(count, rules, fill)
        with self.bench(rules, selection) as bench:
            item_weights = ranker.item_weights(visitor.block.items[visitor.entries.weights != 0], row_of=bench.row_of)
            if not visitor.is_stored:
                item_weights = item_weights._replace(takes_mean=False)
            [lists] = rank(histories, item_weights, rules, wanted, batch_size=1, room=bench.room)
        return self._as_answers(visitor, lists)

    @contextmanager
    def bench(self, rules: Rules, selection: Selection) -> Iterator[Workbench]:
        """One that no other thread is using. After an error it may be in any state, and is not used again."""
        spares = selection.spares if rules.is_allowed is selection.is_allowed else []
        is_open = _take(spares, otherwise=rules.is_allowed.copy)
        bench = _take(self._free_benches, otherwise=lambda: _new_bench(rules))
        yield Workbench(bench.room._replace(is_open=is_open), bench.row_of)
        spares.append(is_open)
        self._free_benches.append(bench)

    def _rules(self, visitor: Visitor, histories: Histories) -> Rules:
        if visitor.is_stored:
            return self._ranker.rules(visitor.block.ids, histories)
        return self._ranker.business_rules.for_visitor(visitor.block.ids, allow_seen=False)

    def _as_answers(self, visitor: Visitor, lists: Lists) -> list[Recommendation]:
        reasons = self._ranker.reasons(visitor.block, lists)
        columns = (lists.items, lists.scores, reasons.items, reasons.sources, reasons.types)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        found = []
        for rank_in_list, (item, score, because, source, types) in enumerate(rows, 1):
            has_reason = SOURCES[source] != "trending"
            found.append(
                Recommendation(
                    item=self._items.id_at(item),
                    title=self._items.title_at(item),
                    score=score,
                    rank=rank_in_list,
                    because=self._items.id_at(because) if has_reason else None,
                    source=SOURCES[source],
                    because_event=self._event_names[types] if has_reason else None,
                )
            )
        return found


def _take(free: list[T], otherwise: Callable[[], T]) -> T:
    try:
        return free.pop()
    except IndexError:
        return otherwise()


def _new_bench(rules: Rules) -> Workbench:
    return Workbench(new_room(rules), row_of=np.zeros(len(rules.is_allowed), np.uint32))


def _narrowed(rules: Rules, excluded: list[int], selection: Selection) -> Rules:
    """One user's rules, with those of the request."""
    if excluded:
        all_excluded = np.array(rules.excluded.items.tolist() + excluded, np.uint32)
        rules = rules._replace(has_filters=True, excluded=_of_one_user(all_excluded))
    if selection.is_allowed is rules.is_allowed:
        return rules
    if rules.has_listed:
        listed = rules.listed.items
        return rules._replace(listed=_of_one_user(listed[selection.is_allowed[listed]]))
    return rules._replace(has_filters=True, is_allowed=selection.is_allowed)


def _of_one_user(items: Array) -> ItemsByUser:
    return ItemsByUser(np.array([0, len(items)]), items)
