"""What look-ups return."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, TypeVar

import pyarrow as pa

Id = int | str
T = TypeVar("T")


class Answers(list[T]):
    """A list that converts to a data frame, with a column for each field. `kind` is the class of its elements."""

    def __init__(self, kind: type[T], answers: Iterable[T] = ()) -> None:
        super().__init__(answers)
        self._kind: Any = kind

    def to_arrow(self) -> pa.Table:
        return pa.table({field.name: [getattr(answer, field.name) for answer in self] for field in fields(self._kind)})

    def to_pandas(self) -> Any:
        # As floats, which pandas otherwise makes of integers with gaps, large ids would be rounded.
        return self.to_arrow().to_pandas(integer_object_nulls=True)

    def to_polars(self) -> Any:
        import polars

        return polars.from_arrow(self.to_arrow())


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
