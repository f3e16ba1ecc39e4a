"""What a column's cells in the sample look like."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from itemcf_tasks.ratings import numbers, times

ENOUGH_ROWS = 10  # to show what a column is like
MAX_EVENT_TYPES = 16

_EVENT_WORDS = re.compile(
    r"(?i).*(view|click|cart|basket|buy|bought|purchase|order|transaction|checkout|wish|impression).*"
    r"|pv|fav\w*|like|rate|play|share|visit"
)
_RECENT_EPOCH = r"1\d{9}(\d{3}|\.\d+)?"  # 2001 to 2033, in seconds or milliseconds
_LOOKED_AT = 30  # cells, where each is slow to judge
_BY_CHANCE = 1e-4


@dataclass
class Column:
    position: int
    name: str | None
    cells: list[str]  # one for each row of the sample

    def __str__(self) -> str:
        return repr(self.name) if self.name else f"column {self.position + 1}"

    @property
    def as_flag(self) -> str:
        """What to give a flag to choose this column. A number would be taken for a position."""
        return repr(self.name) if self.name and not self.name.isdecimal() else str(self.position + 1)

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @cached_property
    def distinct(self) -> int:
        return len(set(self.filled))

    @property
    def is_mostly_empty(self) -> bool:
        return len(self.filled) < len(self.cells) / 2

    def mostly(self, test: Callable[[str], object], limit: int | None = None) -> bool:
        cells = self.filled[:limit]
        return sum(bool(test(cell)) for cell in cells) > len(cells) / 2

    def all_match(self, pattern: str) -> bool:
        return bool(self.filled) and all(re.fullmatch(pattern, cell) for cell in self.filled)

    @cached_property
    def holds_numbers(self) -> bool:
        return self.mostly(numbers.is_number)

    @property
    def holds_values(self) -> bool:
        return self.holds_numbers or numbers.are_booleans(self.filled)

    @property
    def holds_small_numbers(self) -> bool:
        """As ratings are, and ids are not."""
        return self.all_match(r"-?(\d|10)([.,]\d*)?")

    @property
    def holds_large_integers(self) -> bool:
        return self.all_match(r"\d{1,18}") and statistics.median(map(int, self.filled)) > 1000

    @cached_property
    def holds_dates(self) -> bool:
        return self.mostly(times.looks_like_date, _LOOKED_AT)

    @cached_property
    def holds_times(self) -> bool:
        """Dates, or numbers that could be epoch times."""
        return self.mostly(times.looks_like_time, _LOOKED_AT)

    @property
    def holds_recent_epochs(self) -> bool:
        return self.all_match(_RECENT_EPOCH) and self.distinct > len(self.filled) / 2

    @property
    def holds_clocks(self) -> bool:
        return self.all_match(r"\d\d?:\d\d(:\d\d.*)?")

    @property
    def holds_event_words(self) -> bool:
        return self.could_hold_event_types and self.all_match(r"\D+") and self.mostly(_EVENT_WORDS.fullmatch)

    @property
    def could_hold_event_types(self) -> bool:
        is_nested = any(cell.startswith(("{", "[")) for cell in self.filled)
        return not is_nested and 0 < len({cell.lower() for cell in self.filled}) <= MAX_EVENT_TYPES

    @property
    def holds_few_words(self) -> bool:
        """A few words that keep coming back. The first users of a sorted file are few too, but each comes once."""
        if len(self.filled) < 2 * ENOUGH_ROWS or self.distinct > 5 or not self.all_match(r"\D+"):
            return False
        stretches = sum(1 for _ in groupby(self.filled))
        return stretches > 2 * self.distinct

    @property
    def is_index(self) -> bool:
        """Whether it comes first and numbers the rows, perhaps with the gaps that a filter leaves."""
        if self.position > 0 or len(self.filled) < ENOUGH_ROWS or not self.all_match(r"\d{1,18}"):
            return False
        steps = [int(later) - int(earlier) for earlier, later in pairwise(self.filled)]
        return min(steps) > 0 and statistics.median(steps) <= 10

    def varies_within(self, owner: "Column") -> bool:
        """Whether some id of the owner has two different cells here."""
        return len(set(zip(owner.cells, self.cells, strict=True))) > len(set(owner.cells))

    def is_fixed_by(self, owner: "Column", other: "Column") -> bool:
        """Whether each id of the owner has one value here, with so many ids of the other that it is no chance."""
        if self.distinct < 2 or self.varies_within(owner):
            return False
        partners = defaultdict(set)
        for own_id, other_id in zip(owner.cells, other.cells, strict=True):
            partners[own_id].add(other_id)
        repeats = sum(len(ids) - 1 for ids in partners.values())
        shares = [count / len(self.cells) for count in Counter(self.cells).values()]
        chance_of_agreeing = sum(share**2 for share in shares)
        return repeats >= ENOUGH_ROWS and chance_of_agreeing**repeats < _BY_CHANCE


def columns_of(header: list[str] | None, width: int, rows: list[list[str]]) -> list[Column]:
    return [
        Column(
            position=position,
            name=header[position] if header else None,
            cells=[row[position] if position < len(row) else "" for row in rows],
        )
        for position in range(width)
    ]
