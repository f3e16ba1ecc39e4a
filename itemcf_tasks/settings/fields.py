"""How a setting is declared. The flags, the TOML file, the DAG's form and docs/settings.md all derive from this."""

import re
from collections.abc import Collection
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")

SECTIONS = ("Scoring", "Similarity", "Preferences", "Filters", "Input", "Running")


class Group(BaseModel):
    """Settings that belong together. A job is given one group, and its output's key covers exactly that group."""

    # Most groups are never validated on their own, so building their validators at import would be wasted time.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


def setting(section: str, default: Any, description: str, choices: Collection[str] = (), **limits: Any) -> Any:
    """`choices` is for a setting whose values are the keys of a table, and so cannot be written as a `Literal`."""
    shown: dict[str, Any] = {"section": section}
    if choices:
        shown["enum"] = list(choices)
    return Field(default, description=description, json_schema_extra=shown, **limits)


def _none_from_text(value: Any) -> Any:
    """Neither a flag nor TOML has another way to say None."""
    return None if value == "none" else value


def _without_day_unit(days: Any) -> Any:
    return re.sub(r" ?d(ays?)?$", "", days) if isinstance(days, str) else days


def _pairs_from_text(pairs: Any) -> Any:
    if not isinstance(pairs, str):
        return pairs
    parts = [pair.partition("=") for pair in pairs.split(",")]
    return {name.strip(): value.strip() for name, _, value in parts}


OrNone = Annotated[T | None, BeforeValidator(_none_from_text)]
"""An optional value, which the word `none` unsets."""

IN_DAYS = BeforeValidator(_without_day_unit)
"""Accepts `30`, `30d` and `30 days`."""

AS_PAIRS = BeforeValidator(_pairs_from_text)
"""Accepts a table, or the text `a=1,b=2`."""
