"""What a column's name suggests. The patterns are for names in lower case and without punctuation."""

import re
from collections.abc import Sequence

from itemcf_tasks.ratings import numbers
from itemcf_tasks.ratings.columns.wanted import ID_ROLES, Wanted

_ID = "(s|ids?|no|num|number|key|code|idx|uuid)?"
_USER = "user|customer|cust|visitor|member|client|account|shopper|reviewer|person|buyer"
_ITEM = "item|movie|product|prod|artist|book|article|track|song|sku|film|video|game|business|content|anime|recipe"
_ORDER_LINE = "item|product|variant|order|line|lineitem"
_FACT_DATE = "release|birth|signup|join|regist|expir|publish"
_NOT_EVENT_TIME = f"{_FACT_DATE}|watch|play|dwell|run|read|lead|ship|deliver"

# For each role, patterns from the surest to the weakest. A pattern counts only if no column matches a surer one.
NAMES = {
    "user": [f"({_USER}){_ID}|uid|id(user|customer)", f"({_USER})name|session(id)?|email"],
    "item": [
        f"({_ITEM}){_ID}|stockcode|isbn|(parent)?asin|iid|id(item|product)",
        f"({_ORDER_LINE})sku",
        f"({_ITEM})(name|title)|title",
    ],
    "value": [
        f"({_ITEM}|user|star|review)?(ratings?|score)|weight|quantity|qty|value|pref(erence)?|stars|overall",
        "(play|listen|view|click|purchase)?(count|cnt)|plays|views|clicks|listens|strength|rate|liked?",
        f"({_ORDER_LINE})?(quantity|qty)",
    ],
    "time": [
        f"(?!{_NOT_EVENT_TIME}).*(time|date|timestamp|(?<=ed)(at|on))(ms|millis|utc)?|(event)?ts|dt|when|epoch",
        "day|(date|time)(created|ordered|purchased)",
    ],
    "event": ["(event|action|interaction|behaviou?r)(type|name)?", "type"],
    "title": [f"({_ITEM})?(name|title)", "description|label"],
}

# These are dates of a user or an item, and not of an event.
FACT_DATE = re.compile(f"(date)?(of)?({_FACT_DATE}).*|dob")
NOT_A_VALUE = re.compile(r".*(price|cost|amount|total|revenue|id|no|number|code|index|year|zip).*|age|unnamed\d*|")
MAYBE_A_VALUE = re.compile(r".*(qty|quantity|rating).*")

_NUMBERED_STEMS = ("_c", "_", "_col", "col", "column", "column_", "column ", "field")
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", _RECBOLE_TYPE.sub("", name.lower()))


def tiers(names: Sequence[str], role: str, wanted: Wanted) -> list[list[int]]:
    """The positions of the columns whose names suit a role, in groups from the surest to the weakest."""
    plain_names = [plain(name) for name in names]
    chosen = wanted.chosen_name(role)
    if chosen:
        groups = [
            [position for position, name in enumerate(names) if name == chosen],
            [position for position, name in enumerate(plain_names) if name == plain(chosen)],
        ]
        return [group for group in groups if group]
    patterns = list(NAMES[role])
    if not wanted.is_ratings and role == wanted.roles[0]:
        # In a list of pairs, `id` may only number the rows. In any other list it beats a name or an address.
        patterns.insert(len(patterns) if wanted.roles == ID_ROLES else len(patterns) - 1, "id")
    groups = [
        [position for position, name in enumerate(plain_names) if re.fullmatch(pattern, name)] for pattern in patterns
    ]
    return [group for group in groups if group]


def named_for(names: Sequence[str], role: str, wanted: Wanted) -> list[int]:
    """The positions of the columns whose names suit a role best."""
    return next(iter(tiers(names, role, wanted)), [])


def is_numbered(row: Sequence[str], stem: str = "", first: int = 0) -> bool:
    """Whether the cells count up, as in 0, 1, 2 or _c0, _c1, _c2."""
    return len(row) > 1 and all(cell.lower() == f"{stem}{number}" for number, cell in enumerate(row, first))


def is_made_up(header: Sequence[str]) -> bool:
    """Whether a tool wrote this header for unnamed columns, perhaps after an index."""
    stems = list(_NUMBERED_STEMS)
    if header and header[0] == "":
        header = header[1:]
        stems.append("")  # Without the index's empty name in front, pandas' 0, 1, 2 could be data.
    return any(is_numbered(header, stem, first) for stem in stems for first in (0, 1))


def count_named(row: list[str], wanted: Wanted) -> int:
    """How many roles the row names, or 0 if it cannot be a header."""
    if is_made_up(row):
        return len(ID_ROLES)
    # The event's role does not count: a cell of data may well be "event" or "action".
    roles = {*ID_ROLES, *wanted.roles} - {"event"}
    named = {role for role in roles if named_for(row, role, wanted)}
    named_ids = named.intersection(ID_ROLES)
    if any(map(numbers.is_number, row)) and len(named_ids) < 2:
        return 0
    if len(row) > 1 and len(named) == 1 and not named_ids:
        return 0
    return len(named)
