"""Gives each role a column: the one that the user chose, or else one by its name or its position."""

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings.columns import checks, names
from itemcf_tasks.ratings.columns.contents import Column, columns_of
from itemcf_tasks.ratings.columns.guess import Guess
from itemcf_tasks.ratings.columns.wanted import FLAGS, ID_ROLES, Wanted

_MAHOUTS_VALUE = 2  # the position of its optional third field
_ROWS_SHOWN = 3


def assign(header: list[str] | None, width: int, rows: list[list[str]], wanted: Wanted) -> dict[str, int]:
    """Each role's position. An optional role that the file lacks is left out."""
    is_by_name = bool(header) and not names.is_made_up(header or []) and not names.is_numbered(header or [])
    guess = Guess(wanted, columns_of(header, width, rows), is_by_name)
    _take_chosen(guess, header)
    if is_by_name:
        _by_name(guess, header or [])
    else:
        _by_position(guess)
    if wanted.is_ratings:
        checks.check_against_contents(guess)
    _ask_for_missing(guess, header)
    if guess.questions:
        raise ItemcfError(_all_questions(guess, header, rows))
    return {role: guess.found[role].position for role in wanted.roles if role in guess.found}


def _take_chosen(guess: Guess, header: list[str] | None) -> None:
    for role, chosen in guess.wanted.chosen.items():
        if chosen == "none" and role not in ID_ROLES:
            continue
        if chosen.isdecimal():
            positions = [int(chosen) - 1] if 1 <= int(chosen) <= len(guess.columns) else []
        else:
            positions = names.named_for(header or [], role, guess.wanted) if chosen != "none" else []
        if len(positions) != 1:
            guess.ask(role, f"{FLAGS[role]} {chosen} is not one column of {_listed(guess, header)}")
            continue
        column = guess.columns[positions[0]]
        for other, taken in guess.found.items():
            if taken is column:
                guess.ask(role, f"{column} is given for both {FLAGS[other]} and {FLAGS[role]}")
        guess.found[role] = column


def _by_name(guess: Guess, header: list[str]) -> None:
    for role in filter(guess.is_open, guess.wanted.roles):
        positions = names.named_for(header, role, guess.wanted)
        candidates = [column for column in guess.spare if column.position in positions]
        if role == "event" and role in guess.wanted.optional:
            candidates = _event_columns(guess, candidates)
        if role == "time":  # A mostly empty time, such as that of a cancellation, is not the event's.
            candidates = [column for column in candidates if not column.is_mostly_empty] or candidates
        # A catalogue may have several ids and titles. Its reader chooses the id that the ratings use.
        if len(candidates) > 1 and "title" not in guess.wanted.roles:
            guess.ask_which(role, candidates)
        elif candidates:
            guess.found[role] = candidates[0]


def _event_columns(guess: Guess, named: list[Column]) -> list[Column]:
    """Nobody has asked for event types, so the contents must show them, and a doubt is no reason to stop."""
    item = guess.found.get("item")
    likely = [column for column in named if column.holds_event_words]
    for column in named:
        # A mere `type` may be the item's.
        is_of_the_event = names.plain(column.name or "") != "type" or (item and column.varies_within(item))
        if column.could_hold_event_types and is_of_the_event:
            likely.append(column)
    return likely[:1]


def _by_position(guess: Guess) -> None:
    """The ids come first, in order. A column of dates, or of words such as view and buy, is no id."""
    spare = [column for column in guess.spare if column.name != ""]  # pandas gives its index no name.
    open_ids = [role for role in (*ID_ROLES, "title") if guess.is_open(role)]
    for column in list(spare):
        if guess.wanted.is_ratings and len(spare) > len(open_ids) and _is_no_id(column, guess.wanted):
            spare.remove(column)
            spare.append(column)
    for role, column in zip(open_ids, spare, strict=False):
        guess.found[role] = column
    if not guess.wanted.is_ratings:
        return
    rest = spare[len(open_ids) :]
    timed = [column for column in rest if _could_be_the_time(column, guess)]
    rest = [column for column in rest if column not in timed and not column.is_index]
    if guess.is_open("time") and len(timed) > 1:
        guess.ask_which("time", timed)
    elif guess.is_open("time") and timed:
        guess.found["time"] = timed[0]

    words = [column for column in rest if column.holds_event_words and not guess.wanted.is_lenient]
    if "event" not in guess.wanted.optional:
        words += [column for column in rest if column.filled and not column.holds_numbers]
    if guess.is_open("event") and words:
        guess.found["event"] = words[0]
    if guess.is_open("value"):
        _value_by_position(guess, [column for column in rest if column not in words])


def _is_no_id(column: Column, wanted: Wanted) -> bool:
    if wanted.is_lenient:
        return column.position == 0 and column.holds_dates
    return column.holds_dates or column.holds_event_words


def _could_be_the_time(column: Column, guess: Guess) -> bool:
    if guess.wanted.third_is_value and column.position == _MAHOUTS_VALUE and column.holds_numbers:
        return False
    if guess.wanted.is_lenient and len(column.filled) != len(guess.columns[0].filled):
        return False  # Mahout's lines may differ in length, but every event needs its time.
    return column.holds_times


def _value_by_position(guess: Guess, rest: list[Column]) -> None:
    numeric = [column for column in rest if column.holds_numbers]
    if len(numeric) > 1 and not guess.wanted.is_lenient:
        choices = " or ".join(map(str, numeric))
        guess.ask("value", f"the value could be {choices}: choose with --rating-column (and --time-column for a time)")
    elif rest:
        guess.found["value"] = (numeric or rest)[0]
    elif guess.wanted.is_lenient and len(guess.columns) == _MAHOUTS_VALUE:  # Later lines may have one.
        guess.found["value"] = Column(_MAHOUTS_VALUE, None, [])


def _ask_for_missing(guess: Guess, header: list[str] | None) -> None:
    missing = [role for role in guess.wanted.roles if guess.is_open(role) and role not in guess.wanted.optional]
    for role in missing:
        advice = guess.wanted.advice(f"name it with {FLAGS.get(role)}", f"call it {role!r}")
        if header and guess.wanted.is_ratings and role == missing[-1] and role in ID_ROLES:
            advice += ". If that row is data, give --header false; if this is no file of ratings, leave it out"
        guess.ask(role, f"no {role} column among {_listed(guess, header)}: {advice}")


def _listed(guess: Guess, header: list[str] | None) -> str:
    return ", ".join(repr(name[:40]) for name in header[:30]) if header else f"{len(guess.columns)} unnamed columns"


def _all_questions(guess: Guess, header: list[str] | None, rows: list[list[str]]) -> str:
    lines = [guess.questions[role] for role in guess.wanted.roles if role in guess.questions]
    if len(lines) > 1:
        lines = ["the columns are unclear.", *(f"  - {question}" for question in lines)]
    lines.append("It starts with:")
    for row in ([header] if header else []) + rows[:_ROWS_SHOWN]:
        shown = " | ".join(cell[:30] for cell in row)[:300]
        lines.append("    " + "".join(char if char.isprintable() else " " for char in shown))
    return "\n".join(lines)
