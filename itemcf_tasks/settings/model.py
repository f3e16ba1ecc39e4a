"""All the settings as one flat model, which is how users give them."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeVar, cast

from pydantic import ValidationError, model_validator

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings.fields import Group
from itemcf_tasks.settings.ranking import CalibrationSettings, ListSettings, ServedUserSettings
from itemcf_tasks.settings.reading import ReadingSettings
from itemcf_tasks.settings.rules import CatalogSettings, FilterSettings
from itemcf_tasks.settings.running import RunningSettings

G = TypeVar("G", bound=Group)

MAHOUT_PROFILE = {
    "similarity_classname": "SIMILARITY_COOCCURRENCE",
    "scoring": "mean",
    "max_prefs_per_user": 10,
    "min_rating": None,
    "fill": "none",
}
SHORT_FLAGS = {
    "num_recommendations": "-n",
    "boolean_data": "-b",
    "similarity_classname": "-s",
    "max_similarities_per_item": "-m",
    "max_prefs_per_user": "-mxp",
    "min_prefs_per_user": "-mp",
    "max_prefs_per_user_in_item_similarity": "-mppuiis",
    "max_prefs_in_item_similarity": "-mpiis",
    "threshold": "-tr",
    "filter_file": "-f",
    "user_item_file": "-uif",
    "output_path_for_similarity_matrix": "-opfsm",
}
OPERATIONAL = tuple(RunningSettings.model_fields)


# Pydantic lists the fields of the last base first, so the sections of --help run from the bottom of this list up.
class Settings(
    RunningSettings,
    CatalogSettings,
    ReadingSettings,
    FilterSettings,
    ServedUserSettings,
    CalibrationSettings,
    ListSettings,
):
    @model_validator(mode="before")
    @classmethod
    def _start_from_profile(cls, given: dict[str, Any]) -> dict[str, Any]:
        return MAHOUT_PROFILE | given if given.get("profile") == "mahout" else given

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.user_item_file and (self.users_file or self.items_file):
            raise ValueError("user_item_file goes with neither users_file nor items_file: give one or the others")
        if self.uses_catalog and not self.catalog:
            raise ValueError("only, exclude, max_per and boost name columns of the catalogue: give one with catalog")
        return self

    def only_group(self, group: type[G]) -> G:
        """A copy that holds no setting but the group's."""
        return group.model_construct(**{name: getattr(self, name) for name in group.model_fields})


def make_settings(*layers: Mapping[str, Any]) -> Settings:
    """Validate layers of settings in any spelling. Later layers win."""
    given = {setting_name(name): value for layer in layers for name, value in layer.items()}
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise explain(error) from None


def setting_name(spelling: str) -> str:
    """The model's name for `numRecommendations`, `num-recommendations` or `num_recommendations`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", spelling).lower()


def section_of(name: str) -> str:
    shown = cast(dict[str, str], Settings.model_fields[name].json_schema_extra)
    return shown["section"]


def unknown_name(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(setting_name(name), list(known), n=1)
    advice = f"did you mean {close[0]!r}?" if close else "remove it"
    return f"unknown setting {name!r}: {advice}"


def explain(error: ValidationError) -> ItemcfError:
    """Pydantic's faults as one message for users."""
    faults = []
    for fault in error.errors():
        name = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            faults.append(unknown_name(name, Settings.model_fields))
        elif name:
            faults.append(f"{name} cannot be {fault['input']!r}: {message}")
        else:
            faults.append(message)
    return ItemcfError("; ".join(faults))
