"""The one settings model. CLI flags, the TOML file, the DAG's form and docs/settings.md derive from it."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, cast
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from itemcf_tasks.errors import ItemcfError

MEASURES = {
    "SIMILARITY_COOCCURRENCE": "CooccurrenceCount",
    "SIMILARITY_LOGLIKELIHOOD": "Loglikelihood",
    "SIMILARITY_TANIMOTO_COEFFICIENT": "TanimotoCoefficient",
    "SIMILARITY_CITY_BLOCK": "CityBlock",
    "SIMILARITY_COSINE": "Cosine",
    "SIMILARITY_PEARSON_CORRELATION": "PearsonCorrelation",
    "SIMILARITY_EUCLIDEAN_DISTANCE": "EuclideanDistance",
    "SIMILARITY_DAMPED": "Damped",
}
JAVA_MEASURES = {
    f"org.apache.mahout.math.hadoop.similarity.cooccurrence.measures.{java}Similarity": name
    for name, java in MEASURES.items()
}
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
SIDE_FILES = {  # and their columns
    "users_file": ("user",),
    "items_file": ("item",),
    "filter_file": ("user", "item"),
    "user_item_file": ("user", "item"),
    "catalog": ("item", "title"),
}
# These say how a run is carried out or shown. They never change its recommendations.
OPERATIONAL = ("start_phase", "end_phase", "temp_dir", "keep_work", "retention", "output_path_for_similarity_matrix")


def _field(section: str, default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, json_schema_extra={"section": section}, **limits)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    profile: Literal["default", "mahout"] = _field(
        "Scoring", "default", "The defaults to start from: ours, which rank better, or Mahout 0.7's."
    )
    num_recommendations: int = _field("Scoring", 10, "Recommendations for each user.", ge=1)
    scoring: Literal["recent", "sum", "mean"] = _field(
        "Scoring",
        "recent",
        "How similarities add up: weighted by how recent the user's item is, weighted by its rating, "
        "or as Mahout's weighted mean of the ratings.",
    )
    recency: float = _field(
        "Scoring", 20.0, "Under `recent` scoring, an item's weight halves with this many newer items.", gt=0
    )
    trend_prior: float = _field(
        "Scoring",
        200.0,
        "How much the default ranking adds for trending items. It fades as data gets denser.",
        ge=0,
    )
    max_prefs_per_user: int | None = _field(
        "Scoring", None, "Score from only this many of a user's strongest preferences, and their ties.", ge=1
    )
    fill: Literal["trending", "none"] = _field(
        "Scoring", "trending", "What fills a short list. `none` also turns the trend prior off."
    )
    allow_seen: bool = _field("Scoring", False, "Recommend items that the user already has, for repeat purchases.")

    similarity_classname: str = _field(
        "Similarity", "SIMILARITY_DAMPED", "The similarity measure: a built-in name, or a dotted path to your own."
    )
    max_similarities_per_item: int = _field("Similarity", 100, "Neighbours kept for each item.", ge=1)
    threshold: float | None = _field(
        "Similarity", None, "Keep similarities at or above this. Without it, the positive ones are kept."
    )
    max_prefs_per_user_in_item_similarity: int = _field(
        "Similarity", 1000, "Sample heavier users down to this many items, for similarities only.", ge=1
    )
    max_prefs_in_item_similarity: int | None = _field(
        "Similarity", None, "Sample both users and items down to this many ratings, for similarities only.", ge=1
    )
    random_seed: int = _field("Similarity", 0, "The seed of that sampling.", ge=-(2**63), lt=2**63)
    user_damping: float = _field(
        "Similarity", 0.75, "SIMILARITY_DAMPED: a user with n items counts 1/n to this power.", ge=0, le=2
    )
    item_damping: float = _field(
        "Similarity", 1.1, "SIMILARITY_DAMPED: divide by the item's own popularity to this power.", ge=0, le=2
    )
    neighbour_damping: float = _field(
        "Similarity", 0.25, "SIMILARITY_DAMPED: divide by the neighbour's popularity to this power.", ge=0, le=2
    )
    shrinkage: float = _field(
        "Similarity", 0.5, "SIMILARITY_DAMPED: this many of any two items' shared users are put down to chance.", ge=0
    )
    trend_boost: float = _field(
        "Similarity", 1.0, "SIMILARITY_DAMPED: multiply by the neighbour's trend to this power.", ge=0, le=4
    )

    boolean_data: bool = _field("Preferences", False, "Take every value as 1.")
    rating_shift: float = _field("Preferences", 0.0, "Added to every value.", ge=-1e15, le=1e15)
    min_rating: float | None = _field(
        "Preferences", 0.0, "Values under this, or not above 0, only mark the item as seen.", ge=0
    )
    min_prefs_per_user: int = _field("Preferences", 1, "Leave out users with fewer items than this.", ge=1)
    repeats: Literal["latest", "largest", "sum"] = _field(
        "Preferences", "latest", "What a repeated pair keeps. Without times, or with event weights, latest is largest."
    )
    half_life: float = _field("Preferences", 10.0, "Days after which an event counts half towards a trend.", gt=0)

    users_file: str | None = _field("Filters", None, "A file of the only users to recommend for.")
    items_file: str | None = _field("Filters", None, "A file of the only items to recommend.")
    filter_file: str | None = _field("Filters", None, "A file of user,item pairs never to recommend.")
    user_item_file: str | None = _field("Filters", None, "A file of the only user,item pairs to recommend.")

    window: float | None = _field("Input", None, "Use only this many days before the cut-off.", gt=0, le=36500)
    timezone: str = _field("Input", "UTC", "The zone of cut-off dates, and of times that name none.")
    transpose: bool = _field("Input", False, "Swap users and items.")
    user_column: str | None = _field("Input", None, "The user column: a name, or a position counted from 1.")
    item_column: str | None = _field("Input", None, "The item column: a name or a position.")
    rating_column: str | None = _field("Input", None, "The value column: a name, a position, or `none`.")
    time_column: str | None = _field("Input", None, "The time column: a name, a position, or `none`.")
    event_column: str | None = _field("Input", None, "The event-type column, for event weights.")
    event_weights: dict[str, float] | None = _field(
        "Input", None, "The value of each event type, as in `view=1,purchase=5`."
    )
    time_format: str | None = _field("Input", None, "How times are written, as in `%d/%m/%Y %H:%M`.")
    encoding: str = _field("Input", "utf-8", "The encoding of text files.")
    delimiter: Literal["comma", "tab", "semicolon", "pipe", "spaces", "::"] | None = _field(
        "Input", None, "The field separator, where the file leaves it open."
    )
    header: bool | None = _field("Input", None, "Whether the first row names the columns, where that is unclear.")
    decimal: Literal["point", "comma"] | None = _field("Input", None, "The decimal mark, where that is unclear.")
    max_bad_rows: int = _field("Input", 0, "Malformed rows to set aside before the run stops.", ge=0)
    catalog: str | None = _field("Input", None, "A file of item,title rows, for the explorer and look-ups.")

    start_phase: int = _field("Running", 0, "The first phase to run.", ge=0, le=3)
    end_phase: int = _field("Running", 3, "The last phase to run.", ge=0, le=3)
    memory: str = _field("Running", "512MB", "The memory budget of one task. Blocks are sized from it.")
    temp_dir: str | None = _field("Running", None, "Where intermediate outputs go, if not into the store.")
    output_path_for_similarity_matrix: str | None = _field(
        "Running", None, "Also write the similarities to this folder, in Mahout's text."
    )
    keep_work: float = _field("Running", 2.0, "Days for which unused intermediate outputs are kept.", ge=1)
    retention: float | None = _field(
        "Running", None, "Remove runs made more than this many days ago. Without it, all are kept.", gt=0
    )

    @model_validator(mode="before")
    @classmethod
    def _start_from_profile(cls, given: dict[str, Any]) -> dict[str, Any]:
        return MAHOUT_PROFILE | given if given.get("profile") == "mahout" else given

    @field_validator("similarity_classname")
    @classmethod
    def _known_measure(cls, name: str) -> str:
        name = JAVA_MEASURES.get(name, name)
        if name not in MEASURES and not re.fullmatch(r"\w+(\.\w+)+", name):
            raise ValueError(f"use one of {', '.join(MEASURES)}, or a dotted path to your own measure")
        return name

    @field_validator("event_weights", mode="before")
    @classmethod
    def _weights_from_text(cls, weights: Any) -> Any:
        if not isinstance(weights, str):
            return weights
        return {name.strip(): weight for name, _, weight in (pair.partition("=") for pair in weights.split(","))}

    @field_validator("delimiter", mode="before")
    @classmethod
    def _delimiter_by_name(cls, mark: Any) -> Any:
        names = {",": "comma", "\t": "tab", "\\t": "tab", ";": "semicolon", "|": "pipe", " ": "spaces"}
        return names.get(mark, mark) if isinstance(mark, str) else mark

    @field_validator(
        "max_prefs_per_user", "max_prefs_in_item_similarity", "threshold", "min_rating", "window", mode="before"
    )
    @classmethod
    def _none_as_text(cls, value: Any) -> Any:
        """Neither a flag nor TOML has another way to say it."""
        return None if value == "none" else value

    @field_validator("window", "half_life", "keep_work", "retention", mode="before")
    @classmethod
    def _days(cls, days: Any) -> Any:
        return re.sub(r" ?d(ays?)?$", "", days) if isinstance(days, str) else days

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError("use a zone name such as Europe/Paris") from None

    @field_validator("time_format")
    @classmethod
    def _has_codes(cls, format: str | None) -> str | None:
        if format is not None and "%" not in format:
            raise ValueError("use strptime's codes, as in %d/%m/%Y %H:%M")
        return format

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("use a name such as utf-8, utf-16 or cp1252") from None
        return name

    @field_validator("memory")
    @classmethod
    def _size(cls, size: str) -> str:
        if not re.fullmatch(r"[1-9]\d*[KMG]B?", size.upper()):
            raise ValueError("use a size such as 512MB or 2GB")
        return size.upper().removesuffix("B") + "B"

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if self.user_item_file and (self.users_file or self.items_file):
            raise ValueError("user_item_file goes with neither users_file nor items_file: give one or the others")
        if self.start_phase > self.end_phase:
            raise ValueError("start_phase must not be after end_phase")
        if self.event_column and not self.event_weights:
            raise ValueError("event_column needs event_weights, as in view=1,purchase=5")
        return self

    @property
    def memory_bytes(self) -> int:
        return int(self.memory[:-2]) << {"K": 10, "M": 20, "G": 30}[self.memory[-2]]

    @property
    def block_ratings(self) -> int:
        """Ratings in a block: sorting one takes about 100 bytes a rating, and small blocks stay in cache."""
        return self.memory_bytes // 256


def setting_name(spelling: str) -> str:
    """The model's name for `numRecommendations`, `num-recommendations` or `num_recommendations`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", spelling).lower()


def unknown_name(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(setting_name(name), list(known), 1)
    return f"unknown setting {name!r}: " + (f"did you mean {close[0]!r}?" if close else "remove it")


def explain(error: ValidationError) -> ItemcfError:
    faults = []
    for fault in error.errors():
        name, message = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            faults.append(unknown_name(name, Settings.model_fields))
        else:
            faults.append(f"{name} cannot be {fault['input']!r}: {message}" if name else message)
    return ItemcfError("; ".join(faults))


def make_settings(*layers: Mapping[str, Any]) -> Settings:
    """Validate layers of settings in any spelling. Later layers win."""
    try:
        return Settings.model_validate({setting_name(name): layer[name] for layer in layers for name in layer})
    except ValidationError as error:
        raise explain(error) from None


def section_of(name: str) -> str:
    return str(cast(dict[str, str], Settings.model_fields[name].json_schema_extra)["section"])
