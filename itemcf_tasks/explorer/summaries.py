"""A run's main figures and its settings, which come from its manifest alone."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from itemcf_tasks.artifacts.opening import read_run
from itemcf_tasks.artifacts.run import Backtest, PublishedRun
from itemcf_tasks.artifacts.scoring import Calibration
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings import OPERATIONAL, make_settings

CACHED_RUNS = 20_000


@dataclass(frozen=True)
class Summary:
    ratings: int
    users: int
    items: int
    users_served: int
    coverage: float  # the share of the items that are on someone's list
    personal: float  # the share of the recommendations that come from the user's own items
    concentration: float | None  # Runs of release 0.1 have none.
    calibration: Calibration | None
    seconds: float
    backtest: Backtest | None
    settings: dict[str, Any]  # with the input, and with defaults for the jobs that did not run


@dataclass(frozen=True)
class Difference:
    """A setting that two runs do not share."""

    name: str
    own: Any
    other: Any


def read(folder: str) -> Summary | None:
    """The summary of the run in this folder, or None if its manifest is damaged or retention has just removed it."""
    try:
        return _read(folder)
    except (ItemcfError, OSError):
        return None


def read_all(folders: list[str]) -> list[Summary | None]:
    with ThreadPoolExecutor(8) as pool:  # On an object store, each manifest is a round trip.
        return list(pool.map(read, folders))


@lru_cache(CACHED_RUNS)  # A run never changes.
def _read(folder: str) -> Summary:
    output = read_run(folder)
    run = output.artifact
    lists = run.lists
    return Summary(
        # A published run keeps these two only as the counters of toUserVectors.
        ratings=output.manifest.counters["RATINGS"],
        users=output.manifest.counters["numUsers"],
        items=run.index.size,
        users_served=lists.users_served,
        coverage=lists.items_recommended / max(run.index.size, 1),
        personal=(lists.size - lists.trending) / max(lists.size, 1),
        concentration=lists.concentration,
        calibration=run.calibration,
        seconds=output.manifest.seconds + sum(job.seconds for job in run.jobs.values()),
        backtest=run.backtest,
        settings=_all_settings(run),
    )


def _all_settings(run: PublishedRun) -> dict[str, Any]:
    profile = run.settings["profile"]
    # These two come first, because they explain the most when only a few differences are shown.
    settings = {"input": ", ".join(run.input), "profile": profile} | default_settings(profile) | run.settings
    return {name: value for name, value in settings.items() if name not in OPERATIONAL}


@cache
def default_settings(profile: str) -> dict[str, Any]:
    return make_settings({"profile": profile}).model_dump(mode="json")


def differences(own: Summary | None, other: Summary | None) -> list[Difference]:
    """The settings that differ. One that only an earlier release had is no difference."""
    if not own or not other:
        return []
    return [
        Difference(name, value, other.settings[name])
        for name, value in own.settings.items()
        if name in other.settings and value != other.settings[name]
    ]
