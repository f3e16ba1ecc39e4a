"""What to look for in a file, and what the user has said about it."""

from dataclasses import dataclass, field, replace
from typing import Self

from itemcf_tasks.settings.reading import ReadingSettings

ID_ROLES = ("user", "item")
ROLES = (*ID_ROLES, "value", "time", "event")
FLAGS = {
    "user": "--user-column",
    "item": "--item-column",
    "value": "--rating-column",
    "time": "--time-column",
    "event": "--event-column",
}


@dataclass(frozen=True)
class Wanted:
    roles: tuple[str, ...]
    needs: str  # the least that the file must hold, for messages
    optional: frozenset[str] = frozenset()  # the roles that the file may lack
    chosen: dict[str, str] = field(default_factory=dict)  # by role: a name, a position counted from 1, or "none"
    delimiter: str | None = None
    header: bool | None = None
    is_lenient: bool = False  # as in Mahout: the value is optional, and more fields are ignored
    third_is_value: bool = False  # even where its numbers could be epoch times

    @property
    def is_ratings(self) -> bool:
        return "value" in self.roles

    @property
    def open_roles(self) -> list[str]:
        return [role for role in self.roles if role not in self.chosen]

    def chosen_name(self, role: str) -> str | None:
        chosen = self.chosen.get(role, "none")
        return None if chosen == "none" or chosen.isdecimal() else chosen

    def advice(self, for_ratings: str, for_side_files: str) -> str:
        """The flags that choose a column apply only to the ratings."""
        return for_ratings if self.is_ratings else for_side_files

    def without_event_column(self) -> Self:
        """For a file that has one event type as a whole."""
        return replace(self, chosen=self.chosen | {"event": "none"})


def ratings_wanted(settings: ReadingSettings, third_is_value: bool) -> Wanted:
    is_mahout = settings.profile == "mahout"
    chosen = {
        "user": settings.user_column,
        "item": settings.item_column,
        "value": settings.rating_column,
        "time": settings.time_column,
        "event": settings.event_column,
    }
    optional = {"value", "time"}
    if settings.event_weights:
        chosen["value"] = settings.rating_column or "none"
    else:
        optional.add("event")
        if is_mahout:
            chosen["event"] = settings.event_column or "none"
    return Wanted(
        roles=ROLES,
        needs="user and item fields",
        optional=frozenset(optional),
        chosen={role: column for role, column in chosen.items() if column is not None},
        delimiter=settings.delimiter,
        header=settings.header,
        is_lenient=is_mahout,
        third_is_value=third_is_value,
    )
