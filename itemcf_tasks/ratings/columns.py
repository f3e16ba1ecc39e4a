"""Which column is the user, the item, the value and the time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings import numbers, times
from itemcf_tasks.settings.reading import ReadingSettings

FLAGS = {role: f"--{role}-column" for role in ("user", "item", "time", "event")} | {"value": "--rating-column"}
_ID = "(s|ids?|no|num|number|key|code|idx|uuid)?"
_USER = "user|customer|cust|visitor|member|client|account|shopper|reviewer|person|buyer"
_ITEM = "item|movie|product|prod|artist|book|article|track|song|sku|film|video|game|business|content|anime|recipe"
_NOT_EVENT_TIME = "release|birth|signup|join|regist|expir|publish|watch|play|dwell|run|read|lead|ship|deliver"
# For each role the usual names, and then names that count only when no usual one is there.
NAMES = {
    "user": (f"({_USER}){_ID}|uid|id(user|customer)", f"({_USER})name|session(id)?|email"),
    "item": (f"({_ITEM}){_ID}|stockcode|isbn|(parent)?asin|iid|id(item|product)", f"({_ITEM})(name|title)|title"),
    "value": (
        f"({_ITEM}|user|star|review)?(ratings?|score)|weight|quantity|qty|value|pref(erence)?|stars|overall",
        "(play|listen|view|click|purchase)?(count|cnt)|plays|views|clicks|listens|strength|rate|liked?",
    ),
    "time": (
        f"(?!{_NOT_EVENT_TIME}).*(time|date|timestamp|(?<=ed)(at|on))(ms|millis|utc)?|(event)?ts|dt|when|epoch",
        "day",
    ),
    "event": ("(event|action|interaction|behaviou?r)(type|name)?", "type"),
    "title": (f"({_ITEM})?(name|title)", "description|label"),
}
_STEMS = ("_c", "_", "_col", "col", "column", "column_", "column ", "field")  # of numbered names
_NOT_A_VALUE = re.compile(r".*(price|cost|amount|total|revenue|id|no|number|code|index|year|zip).*|age|unnamed\d*|")


@dataclass(frozen=True)
class Wanted:
    """What to look for in a file, and what the user has said about it."""

    roles: tuple[str, ...]
    chosen: dict[str, str] = field(default_factory=dict)
    delimiter: str | None = None
    header: bool | None = None
    is_lenient: bool = False  # Mahout's lines: the value is optional, and more fields are ignored
    third_is_value: bool = False  # even where its numbers could be epoch times


def ratings_wanted(settings: ReadingSettings, third_is_value: bool) -> Wanted:
    given = {
        "user": settings.user_column,
        "item": settings.item_column,
        "value": settings.rating_column or ("none" if settings.event_weights else None),
        "time": settings.time_column,
        "event": settings.event_column,
    }
    roles = ("user", "item", "value", "time", *(["event"] if settings.event_weights else []))
    chosen = {role: column for role, column in given.items() if column is not None}
    return Wanted(roles, chosen, settings.delimiter, settings.header, settings.profile == "mahout", third_is_value)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def named_for(names: Sequence[str], role: str, wanted: Wanted) -> list[int]:
    """The columns whose names suit a role."""
    plain = [_plain(name) for name in names]
    if (chosen := wanted.chosen.get(role, "none")) != "none" and not chosen.isdecimal():
        exact = [k for k, name in enumerate(names) if name == chosen]
        return exact or [k for k, name in enumerate(plain) if name == _plain(chosen)]
    usual, weaker = NAMES[role]
    patterns = [usual, weaker]
    if role == wanted.roles[0] and "value" not in wanted.roles:  # in a list of pairs, `id` may number the rows
        patterns.insert(2 if wanted.roles == ("user", "item") else 1, "id")
    tiers = ([k for k, name in enumerate(plain) if re.fullmatch(pattern, name)] for pattern in patterns)
    return next(filter(None, tiers), [])


def is_numbered(row: Sequence[str], stem: str = "", first: int = 0) -> bool:
    return len(row) > 1 and [cell.lower() for cell in row] == [f"{stem}{first + k}" for k in range(len(row))]


def _is_unnamed(header: Sequence[str]) -> bool:
    """The header that a tool gives unnamed columns, perhaps after an index. pandas' alone looks like data."""
    has_index = list(header[:1]) == [""]
    stems = [*_STEMS, *[""] * has_index]
    return any(is_numbered(header[has_index:], stem, first) for stem in stems for first in (0, 1))


def count_named(row: list[str], wanted: Wanted) -> int:
    """How many roles the row names, if it could be a header."""
    if _is_unnamed(row):
        return 2
    roles = dict.fromkeys(("user", "item", *wanted.roles))
    named = [role for role in roles if named_for(row, role, wanted)]
    if any(map(numbers.is_number, row)) and not {"user", "item"} <= set(named):
        return 0
    return len(named) if len(row) <= 1 or len(named) > 1 or {"user", "item"} & set(named) else 0


def value_key(json_lines: bytes) -> str | None:
    """A key that has a value's usual name."""
    pattern = f'(?i)"(?P<key>{"|".join(NAMES["value"]).replace("?(", "?_?(")})" *:'
    if not pc.match_substring_regex(pa.scalar(json_lines), pattern).as_py():  # much faster than Python's search
        return None
    return next(re.finditer(pattern, json_lines.decode()))["key"]


def assign(header: list[str] | None, width: int, rows: list[list[str]], wanted: Wanted) -> dict[str, int]:
    """Each role's position. An optional role that the file lacks is left out."""
    found: dict[str, int] = {}
    for role, chosen in wanted.chosen.items():
        if chosen.isdecimal() and 1 <= int(chosen) <= width:
            found[role] = int(chosen) - 1
        elif (
            chosen != "none" and len(named := [] if chosen.isdecimal() else named_for(header or [], role, wanted)) == 1
        ):
            found[role] = named[0]
        elif chosen != "none" or role in ("user", "item"):
            raise ItemcfError(f"{FLAGS[role]} {chosen} is not one column of {_listed(header, width)}")
    if len(set(found.values())) < len(found):
        raise ItemcfError(f"one column is given for two of {', '.join(FLAGS[role] for role in found)}")
    cells = [[row[k] for row in rows if len(row) > k and row[k]] for k in range(max(width, 4))]
    open_roles = [role for role in wanted.roles if role not in wanted.chosen]
    if header and not (_is_unnamed(header) or is_numbered(header)):
        _by_name(header, cells, open_roles, wanted, found)
    else:
        _by_position([k for k in range(width) if not header or header[k]], cells, open_roles, wanted, found)
    for role in open_roles:
        if role not in found and role not in ("value", "time"):
            fix = f"name it with {FLAGS[role]}" if "value" in wanted.roles else f"call it {role!r}"
            if header and "value" in wanted.roles:
                fix += ". If that row is data, give --header false; if this is no file of ratings, leave it out"
            raise ItemcfError(f"no {role} column among {_listed(header, width)}: {fix}")
    return found


def _by_name(names: list[str], cells: list[list[str]], roles: list[str], wanted: Wanted, found: dict[str, int]) -> None:
    for role in roles:
        named = [k for k in named_for(names, role, wanted) if k not in found.values()]
        if len(named) > 1 and role != "title":
            fix = f"choose with {FLAGS[role]}" if "value" in wanted.roles else "keep only one"
            raise ItemcfError(f"the {role} could be {names[named[0]]!r} or {names[named[1]]!r}: {fix}")
        if named:
            found[role] = named[0]
    if not {"user", "item"} <= set(found):
        return
    if {"time", "value"} <= set(roles) and "time" in found and "value" not in found:
        _check_not_a_duration(names[found["time"]], cells[found["time"]])
    spare = [k for k, name in enumerate(names) if k not in found.values() and not _NOT_A_VALUE.fullmatch(_plain(name))]
    for role, suits in (("time", _are_times), ("value", _are_values)):
        if role in roles and role not in found and len(spare) == 1 and suits(cells[spare[0]]):
            name = names[spare[0]]
            if not re.match(_NOT_EVENT_TIME, _plain(name)) or role == "value":
                given = spare[0] + 1 if name.isdecimal() else repr(name)  # a number is taken for a position
                raise ItemcfError(f"is {name!r} the {role}? Give {FLAGS[role]} {given}, or {FLAGS[role]} none")


def _check_not_a_duration(name: str, cells: list[str]) -> None:
    is_small = cells and all(re.fullmatch(r"\d{1,7}([.,]\d*)?", cell) for cell in cells)
    if is_small and _plain(name).endswith(("time", "timems", "timemillis")) and not times.numeric_format(cells):
        raise ItemcfError(
            f"{name!r} holds numbers too small for dates: give --rating-column {name!r} if it is time spent, "
            f"--time-column {name!r} if it orders the events, or --time-column none"
        )


def _by_position(
    columns: list[int], cells: list[list[str]], roles: list[str], wanted: Wanted, found: dict[str, int]
) -> None:
    spare = [k for k in columns if k not in found.values()]
    if len(spare) > 2 and "time" in roles and cells[spare[0]] and all(map(times.looks_like_date, cells[spare[0]])):
        spare.append(spare.pop(0))  # a log line, which starts with its time
    if len(spare) > 2 and {"user", "time"} <= set(roles) and not wanted.is_lenient:
        _check_not_a_log(spare, cells)
    for role in roles:
        if role in ("user", "item", "title") and spare:
            found[role] = spare.pop(0)
    timed = [k for k in spare if _are_times(cells[k])]
    if wanted.third_is_value and _are_numbers(cells[2]):
        timed = [k for k in timed if k != 2]
    if wanted.is_lenient:  # only a column that every line has
        timed = [k for k in timed if len(cells[k]) == len(cells[0])]
    if "time" in roles and timed:
        if len(timed) > 1:
            raise ItemcfError(f"the time could be column {timed[0] + 1} or {timed[1] + 1}: choose with --time-column")
        found["time"] = timed[0]
    spare = [k for k in spare if k not in timed]
    if "event" in roles and (words := [k for k in spare if cells[k] and not _are_numbers(cells[k])]):
        found["event"] = words[0]
    if "value" not in roles:
        return
    numeric = [k for k in spare if _are_numbers(cells[k])]
    if len(numeric) > 1 and not wanted.is_lenient:
        raise ItemcfError(
            f"the value could be column {numeric[0] + 1} or {numeric[1] + 1}: choose with --rating-column "
            "(and --time-column, if one is a time)"
        )
    if spare or (wanted.is_lenient and columns == [0, 1]):
        found["value"] = (numeric or spare or [2])[0]


def _check_not_a_log(columns: list[int], cells: list[list[str]]) -> None:
    """The first column is about to be taken for the user."""
    first = cells[columns[0]]
    is_clock = all(re.match(r"\d\d?:\d\d(:\d\d|$)", cell) for cell in first)
    is_epoch = all(re.fullmatch(r"1\d{9}(\d{3}|\.\d+)?", cell) for cell in first) and first == sorted(first)
    is_only_time = is_epoch and len(set(first)) > len(first) / 2 and not any(_are_times(cells[k]) for k in columns[1:])
    if len(first) > 2 and (is_clock or is_only_time):
        raise ItemcfError(
            f"column {columns[0] + 1} looks like times and not users: give --user-column and --item-column"
        )


def _are_numbers(cells: list[str]) -> bool:
    return sum(map(numbers.is_number, cells)) > len(cells) / 2


def _are_values(cells: list[str]) -> bool:
    return _are_numbers(cells) or numbers.are_booleans(cells)


def _are_times(cells: list[str]) -> bool:
    return sum(map(times.looks_like_time, cells)) > len(cells) / 2


def _listed(header: list[str] | None, width: int) -> str:
    return ", ".join(repr(name[:40]) for name in header[:30]) if header else f"{width} unnamed columns"
