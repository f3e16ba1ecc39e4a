"""Look-ups in one run."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from itemcf_tasks.artifacts.opening import open_run
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.kernels.sparse import Csr
from itemcf_tasks.lookup.answers import Answers, Contribution, Id, Item, Neighbour, Recommendation, Seen
from itemcf_tasks.lookup.cells import NOT_FOUND
from itemcf_tasks.lookup.computing import Computer
from itemcf_tasks.lookup.explanation import parts_of_score
from itemcf_tasks.lookup.items import Items
from itemcf_tasks.lookup.narrowing import Only, Selections
from itemcf_tasks.lookup.requests import with_basket, with_recent
from itemcf_tasks.lookup.search import TitleSearch
from itemcf_tasks.lookup.stored import StoredLists
from itemcf_tasks.lookup.users import Users
from itemcf_tasks.moments import from_micros
from itemcf_tasks.ranking.neighbours import allowed_neighbours
from itemcf_tasks.ranking.ranker import Ranker
from itemcf_tasks.ranking.rows import RowReader
from itemcf_tasks.store import files, tables

# How many files of each kind stay open. A local one is only mapped, and so costs nothing to keep.
KEPT_LOCAL_FILES = 1024
KEPT_REMOTE_FILES = 16
KEPT_ROW_GROUPS = 512  # of the published lists; about 1 MB each
_NOBODY = pa.array([""])


class Run:
    """One run, which never changes. Ids may be given as integers or as text. Threads may share it."""

    def __init__(self, folder: str, preload: bool = False) -> None:
        """With `preload`, all is read now, and no look-up touches the store."""
        kept_files = None
        kept_groups = None
        if not preload:
            kept_files = KEPT_LOCAL_FILES if files.is_local(folder) else KEPT_REMOTE_FILES
            kept_groups = KEPT_ROW_GROUPS
        self.output = open_run(folder)
        self.published = self.output.artifact
        self._model = self.published.lists.model
        self._ranker = Ranker(self._model, kept_files)
        self._similarities = RowReader(self.published.similarities, kept_stripes=kept_files)
        self._items = Items(self._ranker.item_ids, self.published.catalog)
        self._users = Users(self._model.preferences, kept_files)
        self._stored = StoredLists(self.published.lists, self._items, kept_groups)
        self._selections = Selections(self._ranker, self.published.catalog)
        self._computer = Computer(self._ranker, self._items)
        if preload:
            self._preload()

    def recommend(
        self,
        user: Id | None,
        count: int | None = None,
        *,
        recent: Iterable[Id] = (),
        exclude: Iterable[Id] = (),
        only: Only | None = None,
    ) -> Answers[Recommendation]:
        """The user's list. An unknown user, or None, gets trending items, if the run fills lists and serves everyone.

        recent: what the user has had since the run, the oldest first. These count as their newest events.
        exclude: items to leave out.
        only: for columns of the catalogue, the values of which an item must have one.
        """
        _check_count(count)
        recent_items = self._items.numbers_of(recent, "recent")
        excluded = recent_items + self._items.numbers_of(exclude, "exclude")
        selection = self._selections.select(only)
        place = self._users.find(user)
        is_as_stored = not excluded and not only and (count or 0) <= self._model.count
        if place.is_known and is_as_stored:
            return Answers(Recommendation, self._stored.list_of(place, count))
        serves_everyone = self._model.preferences.listed_users_found is None
        if not place.is_known and (self._model.only_seen or not (serves_everyone or recent_items)):
            return Answers(Recommendation)
        visitor = self._users.visitor(place)
        if recent_items:
            visitor = with_recent(visitor, recent_items, self._ranker)
        found = self._computer.list_of(visitor, count or self._model.count, excluded, selection)
        return Answers(Recommendation, found[:count])

    def for_basket(
        self, items: Iterable[Id], count: int | None = None, *, exclude: Iterable[Id] = (), only: Only | None = None
    ) -> Answers[Recommendation]:
        """For a visitor who has just these items. Unknown items are ignored."""
        _check_count(count)
        numbers = self._items.numbers_of(items, "a basket")
        visitor = with_basket(_NOBODY, np.array(sorted(set(numbers)), np.uint32))
        excluded = self._items.numbers_of(exclude, "exclude")
        found = self._computer.list_of(visitor, count or self._model.count, excluded, self._selections.select(only))
        return Answers(Recommendation, found[:count])

    def similar(
        self, item: Id, count: int | None = None, *, exclude: Iterable[Id] = (), only: Only | None = None
    ) -> Answers[Neighbour]:
        """The item's published neighbours, as far as `exclude` and `only` leave them."""
        _check_count(count)
        excluded = self._items.numbers_of(exclude, "exclude")
        selection = self._selections.select(only)
        number = self._items.number_of(item)
        if number == NOT_FOUND:
            return Answers(Neighbour)
        indptr, columns, values = self._similarities.rows(np.array([number]))
        row = Csr(indptr[:2], columns, values)
        if not self._model.weights.is_of_format_1:  # Those runs were published with all their neighbours.
            rules = self._ranker.business_rules.for_anyone(1, allow_seen=True)
            with self._computer.bench(rules, self._selections.everything) as bench:
                row = allowed_neighbours(row, self._ranker.business_rules, bench.room)
        is_kept = np.ones(len(row.columns), bool)
        if excluded:
            is_kept &= ~np.isin(row.columns, excluded, kind="sort")
        if only:
            is_kept &= selection.is_allowed[row.columns]
        kept = zip(row.columns[is_kept][:count].tolist(), row.values[is_kept].tolist(), strict=False)
        neighbours = [
            Neighbour(self._items.id_at(neighbour), self._items.title_at(neighbour), score, rank)
            for rank, (neighbour, score) in enumerate(kept, 1)
        ]
        return Answers(Neighbour, neighbours)

    def table(self, name: Literal["recommendations", "similarities"] = "recommendations") -> pa.Table:
        """A whole published table."""
        parts = {"recommendations": self.published.lists.parts, "similarities": self.published.similarity_parts}
        if name not in parts:
            raise ItemcfError(f"there is no table {name!r}: use {' or '.join(parts)}")
        return pa.concat_tables(tables.read(parts[name]))

    def history(self, user: Id) -> Answers[Seen]:
        """The user's items, the newest or strongest first."""
        visitor = self._users.visitor(self._users.find(user))
        block = visitor.block
        values = block.given_values if len(block.given_values) else block.values
        events = self._ranker.event_names().take(block.types).to_pylist()
        seen = [
            Seen(
                item=found.item,
                title=found.title,
                value=float(values[entry]),
                weight=float(visitor.entries.weights[entry]),
                time=from_micros(int(block.times[entry])) if len(block.times) else None,
                event=events[entry] if events else None,
            )
            for entry, found in enumerate(map(self._items.at, block.items.tolist()))
        ]
        return Answers(Seen, sorted(seen, key=lambda entry: (entry.time or 0, entry.value), reverse=True))

    def explain(self, user: Id, item: Id) -> Answers[Contribution]:
        """What each of the user's items adds to the item's score, the largest first."""
        number = self._items.number_of(item)
        contributions = Answers(Contribution)
        if number == NOT_FOUND:
            return contributions
        for part in parts_of_score(self._ranker, self._users.visitor(self._users.find(user)), number):
            source = self._items.at(part.item) if part.item is not None else None
            contributions.append(
                Contribution(
                    item=source.item if source else None,
                    title=source.title if source else None,
                    weight=part.weight,
                    similarity=part.similarity,
                    share=part.share,
                )
            )
        return contributions

    @property
    def takes_mean(self) -> bool:
        """Whether a score is Mahout's mean, and not a sum."""
        return self._ranker.rule.takes_mean

    def attributes(self, item: Id) -> dict[str, str]:
        """The item's cells in the catalogue, other than its id and title, and without the empty ones."""
        attributes = self._selections.attributes
        number = self._items.number_of(item)
        if number == NOT_FOUND or attributes is None:
            return {}
        cells = {name: column[number].as_py() for name, column in attributes.columns.items()}
        return {name: cell for name, cell in cells.items() if cell is not None}

    def item(self, item: Id) -> Item | None:
        number = self._items.number_of(item)
        return None if number == NOT_FOUND else self._items.at(number)

    def has_user(self, user: Id) -> bool:
        return self._users.find(user).is_known

    def some_users(self, count: int = 10) -> list[Id]:
        return list(self._users.block(0).users.ids[:count].to_pylist())

    def search(self, text: str, count: int = 50) -> Answers[Item]:
        """The item with this id, and then those whose titles hold all of these words, the best match first."""
        numbers = self._title_search.find(text)[:count].tolist()
        by_id = self._items.number_of(text)
        if by_id == NOT_FOUND:
            by_id = self._items.number_of(text.strip())
        if by_id != NOT_FOUND:
            numbers = list(dict.fromkeys([by_id, *numbers]))[:count]
        return Answers(Item, map(self._items.at, numbers))

    def has_filter_at_hand(self, only: Only | None) -> bool:
        """If not, the next look-up with this `only` first takes a pass over the catalogue."""
        return self._selections.is_at_hand(only)

    def take_over_filters(self, previous: "Run") -> None:
        """Have the same filters at hand as the run that this one replaces."""
        self._selections.take_over(previous._selections)

    @cached_property
    def _title_search(self) -> TitleSearch:
        return TitleSearch(self._items.titles)

    def _preload(self) -> None:
        for part in (self._ranker, self._similarities, self._users, self._stored):
            part.preload()
        # The first computed list loads the kernels, and builds what later ones reuse.
        for user in self.some_users(1):
            self.recommend(user, recent=[self._items.id_at(0)])
        self.for_basket([self._items.id_at(0)])


def _check_count(count: int | None) -> None:
    if count is not None and count < 0:
        raise ItemcfError(f"count cannot be {count}")
