"""The parts of a run's page that its manifest does not hold ready."""

import csv
import io
from dataclasses import dataclass
from itertools import islice
from typing import Any

from itemcf_tasks.artifacts.run import PublishedRun
from itemcf_tasks.artifacts.scoring import Calibration
from itemcf_tasks.explorer.summaries import default_settings
from itemcf_tasks.lookup import Item, Run
from itemcf_tasks.settings import Settings
from itemcf_tasks.store import files


@dataclass(frozen=True)
class Setting:
    name: str
    value: Any
    description: str | None
    is_changed: bool  # from the default of the run's profile


@dataclass(frozen=True)
class RowCounts:
    read: int
    outside_dates: int
    without_id: int
    rejected: int
    used: int


def settings(run: PublishedRun) -> list[Setting]:
    # Any other profile is itself a change, while the settings that follow from it are not.
    defaults = default_settings(run.settings["profile"]) | {"profile": "default"}
    return [
        Setting(name, value, _description(name), is_changed=name in defaults and value != defaults[name])
        for name, value in run.settings.items()
    ]


def row_counts(run: PublishedRun) -> RowCounts:
    """What became of the input's rows. A published run keeps this only as the counters of readRatings."""
    counters = run.counters()
    return RowCounts(
        read=counters["ROWS_READ"],
        outside_dates=counters["ROWS_OUTSIDE_DATES"],
        without_id=counters["ROWS_WITHOUT_ID"],
        rejected=counters["ROWS_REJECTED"],
        used=counters["ROWS_USED"],
    )


def rejected_rows(run: PublishedRun, count: int = 50) -> list[dict[str, str]]:
    if not run.rejected:
        return []
    with files.open_file(run.rejected) as file:
        # The csv module refuses a longer field, and no field can be longer than all that is read.
        start = file.read(csv.field_size_limit())
    rows = csv.DictReader(io.StringIO(start.decode(errors="replace"), newline=""), restval="")
    return list(islice(rows, count))


def most_recommended(run: Run) -> list[tuple[Item | None, float]]:
    """The items that are on the most lists, each with the share of the lists that hold it."""
    item_ids = run.published.index.ids()
    return [(run.item(item_ids[top.item].as_py()), top.share) for top in run.published.lists.most_recommended]


def scoring_numbers(calibration: Calibration) -> list[Setting]:
    """The numbers that the run scores with. Those that calibration chose count as changed."""
    return [
        Setting(name, value, _description(name), is_changed=name in calibration.changes)
        for name, value in calibration.values.as_numbers().items()
    ]


def _description(setting: str) -> str | None:
    field = Settings.model_fields.get(setting)
    return field.description if field else None
