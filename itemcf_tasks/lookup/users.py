"""A run's users: where each is, and what they have."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.artifacts.preferences import EntryWeights, Preferences
from itemcf_tasks.artifacts.users import UserBlock
from itemcf_tasks.lookup.answers import Id
from itemcf_tasks.lookup.cells import NOT_FOUND, RECENT_IDS, IdFinder, id_text
from itemcf_tasks.lookup.requests import Visitor, with_basket


class Place(NamedTuple):
    id: str
    block: int
    row: int  # in the block, or NOT_FOUND

    @property
    def is_known(self) -> bool:
        return self.row != NOT_FOUND


class OpenBlock(NamedTuple):
    """The arrays are packed, so that they stay mapped and take no memory of their own."""

    users: UserBlock
    weights: EntryWeights
    finder: IdFinder


class Users:
    def __init__(self, preferences: Preferences, kept_blocks: int | None) -> None:
        self._preferences = preferences
        self.block = lru_cache(kept_blocks)(self._open_block)
        self._place_of = lru_cache(RECENT_IDS)(self._search)

    def preload(self) -> None:
        for number in range(len(self._preferences.blocks)):
            self.block(number)

    def find(self, user: Id | None) -> Place:
        if user is None:
            return Place("", 0, NOT_FOUND)
        return self._place_of(id_text(user))

    def _search(self, text: str) -> Place:
        number = ids.block_of_one(text, len(self._preferences.blocks))
        return Place(text, number, self.block(number).finder.position(text))

    def visitor(self, place: Place) -> Visitor:
        if not place.is_known:
            return with_basket(pa.array([place.id], pa.string()), np.empty(0, np.uint32))
        users, weights, _ = self.block(place.block)
        start, stop = users.indptr[place.row : place.row + 2].tolist()
        # Slicing leaves an empty array empty, and copies nothing.
        entries = {name: array[start:stop] for name, array in vars(users).items() if name not in ("ids", "indptr")}
        own = UserBlock(ids=users.ids.slice(place.row, 1), indptr=np.array([0, stop - start]), **entries)
        own_weights = EntryWeights(weights.weights[start:stop], weights.own_scores[start:stop])
        return Visitor(own.unpacked(), own_weights.unpacked(), is_stored=True)

    def _open_block(self, number: int) -> OpenBlock:
        users, weights = self._preferences.read_packed_block(number)
        return OpenBlock(users, weights, IdFinder(users.ids))
