"""The parts of a run's page that its manifest does not hold ready."""

import csv
import io
from dataclasses import dataclass
from itertools import islice
from typing import Any

from itemcf_tasks.artifacts.run import PublishedRun
from itemcf_tasks.settings import Settings, make_settings
from itemcf_tasks.store import files


@dataclass(frozen=True)
class Setting:
    name: str
    value: Any
    description: str | None
    is_changed: bool  # from the default of the run's profile


def settings(run: PublishedRun) -> list[Setting]:
    own, fields = run.settings, Settings.model_fields
    defaults = make_settings({"profile": own["profile"]}).model_dump() | {"profile": "default"}
    return [
        Setting(name, value, fields[name].description if name in fields else None, value != defaults.get(name))
        for name, value in own.items()
    ]


def rejected_rows(run: PublishedRun, count: int = 50) -> list[dict[str, str]]:
    if not run.rejected:
        return []
    with files.open_file(run.rejected) as file:
        start = file.read(csv.field_size_limit())  # so that no field can exceed it
    rows = csv.DictReader(io.StringIO(start.decode(errors="replace"), newline=""), restval="")
    return list(islice(rows, count))
