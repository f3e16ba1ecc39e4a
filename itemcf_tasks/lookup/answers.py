"""What look-ups return."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Id = int | str


@dataclass(frozen=True)
class Item:
    item: Id
    title: str | None


@dataclass(frozen=True)
class Neighbour(Item):
    score: float
    rank: int


@dataclass(frozen=True)
class Recommendation(Neighbour):
    because: Id | None  # the user's item that contributed most
    source: Literal["similar", "trending", "own"]
    because_event: str | None = None  # what the user did with that item, where events have types


@dataclass(frozen=True)
class Seen(Item):
    value: float
    weight: float  # in the scores
    time: datetime | None
    event: str | None = None  # where events have types


@dataclass(frozen=True)
class Contribution:
    item: Id | None  # one of the user's, or None for the part that comes from trending
    title: str | None
    weight: float
    similarity: float
    share: float  # the shares add up to the score
