"""The trigger form, and the request that a filled-in form stands for.

Whoever may trigger gains nothing else by it: no code to run, no place to write, no file outside the data folder.
"""

import os
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import Param

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings import (
    MAHOUT_PROFILE,
    MEASURES,
    SIDE_FILES,
    Settings,
    make_settings,
    setting_name,
    unknown_name,
)
from itemcf_tasks.settings.config import Deployment, absolute

RUN_FIELDS = ("input", "as_of", "engine", "publish", "force")
DEPLOYMENT_ONLY = (
    "store",
    "output",
    "temp_dir",
    "output_path_for_similarity_matrix",
    "memory",
    "keep_work",
    "retention",
)
_LIMITS = ("minimum", "maximum", "exclusiveMinimum")


def form_fields(deployment: Deployment) -> dict[str, Any]:
    def run_field(default: Any, description: str, **schema: Any) -> Param:
        return Param(default, description=description, section="Run", **schema)

    fields = {
        "input": run_field(
            None,
            "Other ratings than the configured ones: a file, folder or glob in the data folder.",
            type=["string", "null"],
        ),
        "as_of": run_field(
            None, "Use events before this date, not before the run's own.", type=["string", "null"], format="date"
        ),
        "engine": run_field(
            deployment.engine or "spark", "Where the jobs run.", type="string", enum=["spark", "embedded"]
        ),
        "publish": run_field(
            False, "Serve this run even though the form changes its input or settings.", type="boolean"
        ),
        "force": run_field(
            False, "Publish even if the run is empty, or under half the size of the last.", type="boolean"
        ),
    }
    current = make_settings(deployment.settings)
    for name, schema in Settings.model_json_schema()["properties"].items():
        if name not in DEPLOYMENT_ONLY:
            fields[name] = _setting_field(name, schema, getattr(current, name), _measures(deployment))
    return fields


def _setting_field(name: str, schema: dict[str, Any], value: Any, measures: list[str]) -> Param:
    own, description = schema.get("anyOf", [schema])[0], schema["description"]
    kind, choices = own["type"], measures if name == "similarity_classname" else own.get("enum")
    if name == "event_weights":
        kind, value = "string", value and ",".join(f"{event}={weight}" for event, weight in value.items())
    if name in MAHOUT_PROFILE or name in SIDE_FILES:  # the form posts every field, which would override the profile
        description += " Empty keeps the configured" + (
            " file." if name in SIDE_FILES else f" or the profile's value (now {value})."
        )
        value = None
    extra = {limit: own[limit] for limit in _LIMITS if limit in own and abs(own[limit]) < 2**31}
    is_optional = value is None or "anyOf" in schema
    extra |= {"enum": [*choices, None] if is_optional else choices} if choices else {}
    extra |= {"values_display": {"null": "(as configured)"}} if choices and is_optional else {}
    return Param(value, description, type=[kind, "null"] if is_optional else kind, section=schema["section"], **extra)


def _measures(deployment: Deployment) -> list[str]:
    return list(
        dict.fromkeys([*MEASURES, *deployment.measures, make_settings(deployment.settings).similarity_classname])
    )


def read_form(deployment: Deployment, posted: Mapping[str, Any]) -> tuple[dict[str, Any], Settings, bool]:
    """The run's own fields, its settings, and whether it departs from the deployment. Airflow lets any key in."""
    defaults = {name: field.value for name, field in form_fields(deployment).items()}
    changed: dict[str, Any] = {}
    for given, value in posted.items():
        name, value = setting_name(given), None if value == "" else value
        if name in DEPLOYMENT_ONLY:
            raise ItemcfError(f"{given} cannot be set by a trigger: put it in the deployment's configuration")
        if name not in defaults:
            raise ItemcfError(unknown_name(given, defaults))
        if value != defaults[name]:
            changed[name] = _in_data_folder(deployment, name, value) if name in ("input", *SIDE_FILES) else value
    own = {name: changed.pop(name, defaults[name]) for name in RUN_FIELDS}
    if own["engine"] not in ("spark", "embedded") or not all(isinstance(own[n], bool) for n in ("publish", "force")):
        raise ItemcfError("engine must be spark or embedded, and publish and force must be true or false")
    settings, configured = make_settings(deployment.settings, changed), make_settings(deployment.settings)
    if settings.similarity_classname not in _measures(deployment):
        raise ItemcfError(
            f"similarity_classname {settings.similarity_classname!r} is not among the deployment's `measures`"
        )
    own["input"] = [own["input"]] if own["input"] else deployment.input
    if not own["input"]:
        raise ItemcfError("input is empty: name a file in the data folder, or set `input` in the configuration")
    phases = {"start_phase", "end_phase"}
    is_changed = own["input"] != deployment.input or settings.model_dump(exclude=phases) != configured.model_dump(
        exclude=phases
    )
    return own, settings, is_changed


def _in_data_folder(deployment: Deployment, name: str, path: Any) -> str:
    from itemcf_tasks.ratings import sources

    if not (folder := deployment.data_folder):
        raise ItemcfError(f"{name} names a file, which needs a `data_folder` in the deployment's configuration")
    outside = ItemcfError(f"{name} must lie under the data folder {folder}, and {path!r} does not")
    if not isinstance(path, str) or ".." in path.split("/"):
        raise outside
    path = absolute(path if path.startswith("/") or "://" in path else f"{folder}/{path}")
    if not f"{path}/".startswith(f"{folder}/") or ("://" in path and any(mark in path for mark in "{%\\")):
        raise outside  # Hadoop expands braces and escapes, which could spell `..`
    for source in sources.find([path]) if "://" not in path else []:
        if not os.path.realpath(source.uri).startswith(os.path.join(os.path.realpath(folder), "")):
            raise outside
    return path


def run_date(as_of: str | None, moment: datetime, run_type: str, zone: str) -> tuple[date, bool]:
    """The date of the cut-off, and whether that is merely tonight's, so that input without times will do."""
    if as_of:
        try:
            return date.fromisoformat(as_of), False
        except (ValueError, TypeError):
            raise ItemcfError(f"as_of cannot be {as_of!r}: use a date such as 2026-03-31") from None
    day, today = moment.astimezone(ZoneInfo(zone)).date(), datetime.now(ZoneInfo(zone)).date()
    return day, run_type == "scheduled" or (run_type != "backfill" and day >= today)
