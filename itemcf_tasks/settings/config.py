"""The TOML file that `--config` and the DAG both read."""

import tomllib
from datetime import date
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings import SIDE_FILES, explain, make_settings, setting_name
from itemcf_tasks.settings.inputs import absolute, normalise

PATH_SETTINGS = (*SIDE_FILES, "temp_dir", "output_path_for_similarity_matrix")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SparkConfig(Section):
    connection: str = Field(default="itemcf_spark", description="The DAG's Airflow connection: Spark or Spark Connect.")
    master: str | None = Field(default=None, description="The command line's master, or an sc:// address.")
    conf: dict[str, str | int | float | bool] = Field(default={}, description="Spark properties, resources included.")


class ExportConfig(Section):
    connection: str = Field(description="The Airflow connection of a PostgreSQL or SQLite database.")
    table: str = Field(default="recommendations", description="The table to replace after each publish.")


class Deployment(Section):
    """One recommender: where its data is, when it runs, and its settings."""

    name: str = Field(default="itemcf", pattern=r"^[\w-]+$", description="The DAG's id.")
    input: list[str] = Field(default=[], description="Files, folders, globs, URIs or tables of ratings.")
    store: str | None = Field(default=None, description="The folder or URI of the results.")
    data_folder: str | None = Field(default=None, description="The only place whose files the trigger form may name.")
    schedule: str | None = Field(default=None, description="A cron expression, in the configured time zone.")
    start_date: date = Field(default=date(2000, 1, 1), description="The earliest date that can be backfilled.")
    engine: Literal["spark", "embedded"] | None = Field(
        default=None, description="Without it, the DAG uses Spark and the command line runs embedded."
    )
    threads: int | None = Field(
        default=None, ge=1, description="Threads of the embedded engine. Without it, as many as cores and memory allow."
    )
    retries: int = Field(default=3, ge=0, description="Retries of a task after a passing fault.")
    retry_delay: float = Field(
        default=30, ge=0, description="Seconds before the first retry. Each further one waits longer."
    )
    timeout: float = Field(default=6 * 3600, gt=0, description="Seconds after which a task is killed.")
    measures: list[str] = Field(default=[], description="Dotted paths of custom measures that the form may choose.")
    spark: SparkConfig = SparkConfig()
    export: ExportConfig | None = None
    settings: dict[str, Any] = {}


def load(path: str | Path) -> dict[str, Deployment]:
    """Every recommender in the file, by name. Top-level keys are shared by all `[recommenders.NAME]` tables."""
    try:
        shared = tomllib.loads(Path(path).read_text("utf-8-sig"))
        named = shared.pop("recommenders", None) or {shared.get("name", "itemcf"): {}}
        found = {name: _deployment(Path(path).parent, shared, {**own, "name": name}) for name, own in named.items()}
    except ValidationError as error:
        raise ItemcfError(f"{path}: {explain(error)}") from None
    except (OSError, ValueError, TypeError, AttributeError, ItemcfError) as error:
        raise ItemcfError(f"{path}: {error}") from None
    targets: dict[str, list[Any]] = {
        "a store": [each.store for each in found.values()],
        "an export table": [each.export for each in found.values()],
        "a similarity folder": [each.settings.get("output_path_for_similarity_matrix") for each in found.values()],
    }
    for what, places in targets.items():
        if any(place and places.count(place) > 1 for place in places):
            raise ItemcfError(f"{path}: two recommenders share {what}; give each its own")
    return found


def _deployment(base: Path, *tables: dict[str, Any]) -> Deployment:
    keys: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    for table in tables:
        for name, value in table.items():
            if name == "settings":
                settings |= {setting_name(key): value[key] for key in value}
            elif name not in Deployment.model_fields:
                settings[setting_name(name)] = value
            else:
                is_merged = isinstance(value, dict) and name != "input"
                keys[name] = keys.get(name, {}) | value if is_merged else value
    make_settings(settings)
    settings |= {name: absolute(settings[name], base) for name in PATH_SETTINGS if name in settings}
    keys |= {name: absolute(keys[name], base) for name in ("store", "data_folder") if name in keys}
    inputs = keys.get("input", [])
    keys["input"] = [normalise(name, base) for name in _input_names(inputs)]
    return Deployment(**keys, settings=settings)


def _input_names(inputs: str | list[str] | dict[str, Any]) -> list[str]:
    """One name, a list of names, or a table of either by event type."""
    if isinstance(inputs, dict):
        return [f"{event_type}={name}" for event_type, names in inputs.items() for name in _input_names(names)]
    return [inputs] if isinstance(inputs, str) else inputs
