"""How the users' files are read."""

import re
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import field_validator

from itemcf_tasks.settings.fields import AS_PAIRS, IN_DAYS, OrNone, setting
from itemcf_tasks.settings.running import Budget

# The settings that name a file beside the ratings, and the columns that each file has.
SIDE_FILES = {
    "users_file": ("user",),
    "items_file": ("item",),
    "exclude_items": ("item",),
    "filter_file": ("user", "item"),
    "user_item_file": ("user", "item"),
    "catalog": ("item", "title"),
}
# The delimiters that are tried, by name and in order of preference.
DELIMITERS = {"::": "::", "ctrl-a": "\x01", "tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "spaces": " "}


class SideFileSettings(Budget):
    """What a job needs to read any file, such as a list of items or the catalogue."""

    encoding: str = setting("Input", "utf-8", "The encoding of text files.")

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("use a name such as utf-8, utf-16 or cp1252") from None
        return name


class ReadingSettings(SideFileSettings):
    """The settings of readRatings."""

    # Reading depends on the profile too, because Mahout always takes the third field for the value.
    profile: Literal["default", "mahout"] = setting(
        "Scoring", "default", "The defaults to start from: ours, which rank better, or Mahout 0.7's."
    )
    window: Annotated[OrNone[float], IN_DAYS] = setting(
        "Input", None, "Use only this many days before the cut-off.", gt=0, le=36500
    )
    timezone: str = setting("Input", "UTC", "The time zone of cut-off dates, and of times that name no zone.")
    transpose: bool = setting("Input", False, "Swap users and items.")
    user_column: str | None = setting("Input", None, "The user column: a name, or a position counted from 1.")
    item_column: str | None = setting("Input", None, "The item column: a name or a position.")
    rating_column: str | None = setting("Input", None, "The value column: a name, a position, or `none`.")
    time_column: str | None = setting("Input", None, "The time column: a name, a position, or `none`.")
    event_column: str | None = setting("Input", None, "The event-type column: a name, a position, or `none`.")
    event_weights: Annotated[dict[str, float] | None, AS_PAIRS] = setting(
        "Input", None, "The value of each event type, as in `view=1,purchase=5`."
    )
    time_format: str | None = setting("Input", None, "How times are written, as in `%d/%m/%Y %H:%M`.")
    delimiter: str | None = setting(
        "Input", None, "The field separator, where that is unclear: any character, or `tab`, `spaces` or `ctrl-a`."
    )
    header: bool | None = setting("Input", None, "Whether the first row names the columns, where that is unclear.")
    decimal: Literal["point", "comma"] | None = setting("Input", None, "The decimal mark, where that is unclear.")
    max_bad_rows: int = setting("Input", 0, "How many malformed rows to skip before the run stops.", ge=0)

    @field_validator("delimiter")
    @classmethod
    def _name_delimiter(cls, mark: str | None) -> str | None:
        if mark is None or mark in DELIMITERS:
            return mark
        if re.fullmatch(
            r"\\(t|[0-3][0-7]{2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})", mark
        ):  # A shell leaves an escape as it is.
            mark = mark.encode().decode("unicode_escape")
        if not re.fullmatch(r'[^"\r\n\0]|[^\w\s"\\]{2,4}', mark):
            raise ValueError(f"use one character other than a quote or a line end, or one of {', '.join(DELIMITERS)}")
        return next((name for name, own in DELIMITERS.items() if own == mark), mark)

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError("use a zone name such as Europe/Paris") from None

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, format: str | None) -> str | None:
        if format is not None and "%" not in format:
            raise ValueError("use strptime's codes, as in %d/%m/%Y %H:%M")
        return format
