"""How one file is to be read. `sampling` settles that before any task starts."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING

import pyarrow as pa

from itemcf_tasks.ratings.numbers import ValueRules
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.ratings.times import TimeRules

if TYPE_CHECKING:
    from itemcf_tasks.ratings.formats.base import Format


@dataclass(frozen=True)
class InputFile:
    source: Source
    path: str  # where tasks read it: the source itself, or the run's copy
    size: int  # how many bytes to read, which for a growing log is not all
    encoding: str


@dataclass(frozen=True)
class Layout:
    file: InputFile
    format: Format
    names: list[str] | None  # of all the columns, if the file names them
    width: int  # the number of columns
    positions: dict[str, int]  # of the columns to read, by role
    types: list[pa.DataType] = field(default_factory=list)  # of all the columns, in formats that have types
    values: ValueRules = field(default_factory=ValueRules)
    times: TimeRules = field(default_factory=TimeRules)
    day_orders: frozenset[bool | None] = frozenset()  # as `times.day_orders` found them in the sample
    integer_ids: frozenset[str] = frozenset()  # the roles whose sampled ids are nearly all integers, or words for null
    is_weighted: bool = False  # by the event weights that the user gave
    lists_items: bool = False  # no item of the sample comes twice, as in a catalogue

    @property
    def source(self) -> Source:
        return self.file.source

    @property
    def partition_day(self) -> date | None:
        """The time of every row, in a partition's file that has no time column."""
        return None if "time" in self.positions else self.source.day

    @property
    def is_timed(self) -> bool:
        return "time" in self.positions or self.source.day is not None

    @property
    def has_event_types(self) -> bool:
        return "event" in self.positions or self.source.event_type is not None

    def name(self, role: str) -> str:
        position = self.positions[role]
        return self.names[position] if self.names else f"column {position + 1}"

    def is_typed_as_text(self, role: str) -> bool:
        if not self.types:
            return False
        kind = self.types[self.positions[role]]
        if pa.types.is_dictionary(kind):
            kind = kind.value_type
        return kind in (pa.string(), pa.large_string(), pa.string_view())

    def reads_like(self, other: Layout) -> bool:
        """Whether the two files have their layout from one sample, so that their rows can be read as one."""
        return (
            self.format is other.format
            and self.source.event_type == other.source.event_type
            and self.partition_day == other.partition_day
        )

    def describe(self, is_ratings: bool = True) -> str:
        form = self.format.describe()
        if self.values.decimal == "comma":
            form += ", decimal commas"
        roles = [f"{role} = {self.name(role)}" for role in self.positions]
        if is_ratings:
            roles += self._describe_the_rest()
        return f"{form}; {', '.join(roles)}"

    def _describe_the_rest(self) -> list[str]:
        words = []
        if "time" not in self.positions:
            words.append("time = the partition's date" if self.source.day else "no time")
        elif self.times.format:
            words.append(f"times as {self.times.format}")
        elif self.times.day_first is not None:
            words.append("times as day/month" if self.times.day_first else "times as month/day")
        if "value" not in self.positions:
            words.append("value = the event type's weight" if self.is_weighted else "every value is 1")
        if self.source.event_type:
            words.append(f"every event is {self.source.event_type!r}")
        return words
