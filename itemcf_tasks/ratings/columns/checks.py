"""Checks what a name or a position suggests against what the column holds. A disagreement becomes a question."""

from itemcf_tasks.ratings import times
from itemcf_tasks.ratings.columns import names
from itemcf_tasks.ratings.columns.contents import ENOUGH_ROWS, Column
from itemcf_tasks.ratings.columns.guess import Guess
from itemcf_tasks.ratings.columns.wanted import FLAGS, ID_ROLES


def check_against_contents(guess: Guess) -> None:
    if guess.wanted.is_lenient and not guess.is_by_name:  # Mahout's lines have a fixed meaning.
        return
    _check_ids(guess)
    _check_time(guess)
    # Columns by position shift with the answer about an id, and a question about the value would mislead.
    if guess.is_by_name or not guess.questions.keys() & set(ID_ROLES):
        _check_value(guess)


def _check_ids(guess: Guess) -> None:
    for role in ID_ROLES:
        column = guess.guessed(role)
        likeness = column and _what_else_it_holds(column, guess)
        if not likeness:
            continue
        advice = f"give {FLAGS[role]}"
        if not guess.is_by_name:
            advice = "give --user-column and --item-column, and --rating-column none if there is no value"
        guess.ask(role, f"{column} looks like {likeness} and not {role}s: {advice}")


def _what_else_it_holds(column: Column, guess: Guess) -> str | None:
    """What a column that was taken for ids looks like, if not like ids."""
    if column.holds_dates or (column.holds_clocks and len(column.filled) > 2):
        return "times"
    others = [other for other in guess.columns if other is not column and other not in _id_columns(guess)]
    # With no other column that could hold the ids, unusual ids are still the best reading.
    alternatives = [other for other in others if _could_hold_ids(other)]
    if column.holds_few_words and any(other.distinct > 2 * column.distinct for other in alternatives):
        return "a few categories"
    if guess.is_by_name:
        return None
    if column.is_index and alternatives and guess.columns[1].distinct > 1:
        return "row numbers"
    could_be_the_time = column.holds_recent_epochs and len(column.filled) > 2 and "time" not in guess.found
    if could_be_the_time and others and (alternatives or column.filled == sorted(column.filled)):
        return "times"
    return None


def _id_columns(guess: Guess) -> list[Column]:
    return [guess.found[role] for role in ID_ROLES if role in guess.found]


def _could_hold_ids(column: Column) -> bool:
    has_fractions = column.holds_numbers and not column.all_match(r"-?\d+(\.0)?")
    return column.distinct > 1 and not (column.holds_times or column.holds_small_numbers or has_fractions)


def _check_time(guess: Guess) -> None:
    if not guess.is_by_name:
        return
    time = guess.guessed("time")
    dated = [column for column in guess.spare if _could_be_a_dropped_time(column, guess)]
    if time and time.is_mostly_empty:
        choices = " or ".join(column.as_flag for column in [*dated, time])
        guess.ask("time", f"{time} is named like the time, but is mostly empty: give --time-column {choices}, or none")
    elif time and guess.is_open("value") and _could_be_a_duration(time):
        guess.ask(
            "time",
            f"{time} holds numbers too small for dates: give --rating-column {time.as_flag} if it is time spent, "
            f"--time-column {time.as_flag} if it orders the events, or --time-column none",
        )
    elif guess.is_open("time") and len(dated) > 1:
        guess.ask_which("time", dated)
    elif guess.is_open("time") and dated:
        guess.ask_whether("time", dated[0])


def _could_be_a_dropped_time(column: Column, guess: Guess) -> bool:
    name = names.plain(column.name or "")
    if names.FACT_DATE.fullmatch(name) or column.is_mostly_empty:
        return False
    if column.holds_dates:
        return True
    if names.NOT_A_VALUE.fullmatch(name):
        return False
    return column.holds_recent_epochs or (column.holds_times and _unexplained(guess) == [column])


def _could_be_a_duration(column: Column) -> bool:
    is_named_so = names.plain(column.name or "").endswith(("time", "timems", "timemillis"))
    return is_named_so and column.all_match(r"\d{1,7}([.,]\d*)?") and not times.numeric_format(column.filled)


def _unexplained(guess: Guess) -> list[Column]:
    """The columns without a role, other than those whose names rule out a value."""
    return [column for column in guess.spare if not names.NOT_A_VALUE.fullmatch(names.plain(column.name or ""))]


def _check_value(guess: Guess) -> None:
    value = guess.guessed("value")
    if value:
        doubt = _why_no_value(value, guess)
        if doubt:
            guess.ask_whether("value", value, f"{value} {doubt}: ")
    elif guess.is_by_name and guess.is_open("value") and len(_id_columns(guess)) == len(ID_ROLES):
        unexplained = _unexplained(guess)
        for column in unexplained:
            is_named_so = names.MAYBE_A_VALUE.fullmatch(names.plain(column.name or ""))
            if column.holds_values and not column.holds_times and (is_named_so or len(unexplained) == 1):
                guess.ask_whether("value", column)


def _why_no_value(value: Column, guess: Guess) -> str | None:
    if len(_id_columns(guess)) < len(ID_ROLES):
        return None
    user, item = _id_columns(guess)
    if value.is_fixed_by(item, user):
        return "is the same in all the rows of an item, like a category"
    if guess.is_by_name or len(value.filled) < ENOUGH_ROWS:
        return None
    if value.is_fixed_by(user, item) and not value.holds_small_numbers:
        return "is the same in all the rows of a user, like an age"
    if value.all_match(r"0"):
        return "holds only zeros"
    if "event" in guess.found and value.holds_large_integers:
        return "holds numbers as large as ids"
    if not value.holds_values:
        return "holds no numbers"
    return None
