"""The answers as JSON. Ids go out as strings, because a browser rounds integers above 2**53."""

from collections.abc import Iterable
from typing import Any, NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, Pydantic cannot read the standard one.

from itemcf_tasks import lookup


class Neighbour(TypedDict):
    item: str
    title: str | None
    score: float
    rank: int


class Recommendation(Neighbour):
    because: str | None
    because_event: str | None
    source: str


class UserAnswer(TypedDict):
    run: str
    user: str
    known: bool
    unknown: NotRequired[list[str]]  # the recent items that were passed over, if `recent` was given
    recommendations: list[Recommendation]


class ItemAnswer(TypedDict):
    run: str
    item: str
    title: str | None
    neighbours: list[Neighbour]


class BasketAnswer(TypedDict):
    run: str
    unknown: list[str]
    recommendations: list[Recommendation]


def as_rows(found: Iterable[lookup.Neighbour]) -> list[Any]:
    rows = [vars(answer) | {"item": str(answer.item)} for answer in found]
    for row in rows:
        if row.get("because") is not None:
            row["because"] = str(row["because"])
    return rows
