"""The business rules: which items may be recommended, and how many of a kind."""

from typing import Annotated, Any

from pydantic import BeforeValidator, field_validator

from itemcf_tasks.settings.fields import setting
from itemcf_tasks.settings.reading import SideFileSettings


def _as_list(given: Any) -> Any:
    """One condition may be given without a list around it, and a form gives several on lines of their own."""
    return [line for line in given.splitlines() if line.strip()] if isinstance(given, str) else given or []


Conditions = Annotated[list[str], BeforeValidator(_as_list)]


def split_condition(condition: str) -> tuple[str, str]:
    """The two sides of `COLUMN=VALUE`."""
    column, _, value = condition.partition("=")
    return column.strip(), value.strip()


class CatalogSettings(SideFileSettings):
    """The settings of readCatalog."""

    catalog: str | None = setting(
        "Input", None, "A file with a row for each item: its id, its title, and any columns for the rules to use."
    )


class PairFileSettings(SideFileSettings):
    user_item_file: str | None = setting("Filters", None, "A file of the only user,item pairs to recommend.")


class FilterSettings(PairFileSettings):
    """The settings of itemFiltering."""

    items_file: str | None = setting("Filters", None, "A file of the only items to recommend.")
    exclude_items: str | None = setting("Filters", None, "A file of items never to recommend.")
    filter_file: str | None = setting("Filters", None, "A file of user,item pairs never to recommend.")
    only: Conditions = setting(
        "Filters",
        [],
        "Recommend only items that have one of these values, as in `genres=Comedy,Drama`. May be repeated.",
    )
    exclude: Conditions = setting(
        "Filters", [], "Never recommend items that have one of these values, as in `brand=Acme`. May be repeated."
    )
    max_per: Conditions = setting(
        "Filters", [], "The most items in one list that may share a value, as in `brand=2`. May be repeated."
    )
    boost: str | None = setting("Filters", None, "A numeric column of the catalogue that multiplies positive scores.")

    @field_validator("only", "exclude")
    @classmethod
    def _check_conditions(cls, conditions: list[str]) -> list[str]:
        if not all(all(split_condition(condition)) for condition in conditions):
            raise ValueError("write COLUMN=VALUE or COLUMN=VALUE,VALUE")
        return conditions

    @field_validator("max_per")
    @classmethod
    def _check_limits(cls, limits: list[str]) -> list[str]:
        for column, limit in map(split_condition, limits):
            if not column or not limit.isdecimal() or int(limit) < 1:
                raise ValueError("write COLUMN=N, where N is 1 or more")
        return limits

    @property
    def uses_catalog(self) -> bool:
        return any([self.only, self.exclude, self.max_per, self.boost])

    @property
    def has_filters(self) -> bool:
        return any([self.items_file, self.exclude_items, self.filter_file, self.user_item_file, self.uses_catalog])
