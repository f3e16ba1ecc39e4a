"""The clean events, kept on disk in blocks of whole users.

Each block is split and looked through by a task of its own, so on Spark the events never reach the driver.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.events import Events
from itemcf_tasks.engines import Engine
from itemcf_tasks.pipeline.plan import Request, make_plan
from itemcf_tasks.pipeline.runner import run_job
from itemcf_tasks.settings import Settings
from itemcf_tasks.store import files

# This does not follow the memory budget, so that the budget cannot move a split.
BLOCK_ROWS = 4_000_000
# The settings that say how to get events out of the user's files. They have done their work once the events are clean.
PARSING = (
    "transpose",
    "user_column",
    "item_column",
    "rating_column",
    "time_column",
    "event_column",
    "time_format",
    "delimiter",
    "header",
    "decimal",
    "max_bad_rows",
)


@dataclass(frozen=True)
class Part:
    """A Parquet file with the columns user, item and value, and perhaps time and event."""

    path: str
    rows: int

    @staticmethod
    def write(events: pa.Table, path: str) -> "Part":
        with files.create(path) as sink:
            pq.write_table(events, sink, compression="none", use_dictionary=False)
        return Part(path, len(events))

    def read(self) -> pa.Table:
        with files.open_file(self.path) as file:
            return pq.ParquetFile(file).read(use_threads=False)


@dataclass(frozen=True)
class EventBlocks:
    blocks: list[list[Part]]  # A user's events are all in one block, in the input's order.
    is_timed: bool
    has_types: bool
    how_read: list[str]

    @property
    def rows(self) -> int:
        return sum(part.rows for block in self.blocks for part in block)

    @property
    def paths(self) -> list[str]:
        return [part.path for block in self.blocks for part in block if part.rows]

    def as_input(self, settings: Settings) -> Settings:
        """The settings under which a run on these files is a run on the user's own."""
        changes: dict[str, Any] = {name: Settings.model_fields[name].default for name in PARSING}
        # Event weights take the place of the values, unless the user named a value column.
        uses_values = settings.rating_column or not settings.event_weights
        changes["user_column"] = "user"
        changes["item_column"] = "item"
        changes["rating_column"] = "value" if uses_values else "none"
        changes["time_column"] = "time" if self.is_timed else "none"
        changes["event_column"] = "event" if self.has_types else None
        return settings.model_copy(update=changes | {"temp_dir": None, "start_phase": 0, "end_phase": 3})


@dataclass(frozen=True)
class DivideTask:
    chunk: Events  # with only one of the chunks
    targets: list[str]  # for each block


def read_events(
    inputs: list[str], settings: Settings, folder: str, engine: Engine, block_count: int | None = None
) -> EventBlocks:
    """All the events, whatever the window, and without their event weights. Each run applies its own."""
    changes: dict[str, Any] = {"window": None, "temp_dir": None}
    if settings.event_weights:
        changes["event_weights"] = dict.fromkeys(settings.event_weights, 1.0)
    request = Request(input=inputs, store=f"{folder}/read", settings=settings.model_copy(update=changes))
    events: Events = run_job(make_plan(request, engine), "readRatings", engine).output.artifact

    block_count = block_count or math.ceil(events.rows_used / BLOCK_ROWS)
    tasks = [
        DivideTask(
            chunk=events.model_copy(update={"chunks": [chunk]}),
            targets=[f"{folder}/events-{block:05}-{number:05}.parquet" for block in range(block_count)],
        )
        for number, chunk in enumerate(events.chunks)
    ]
    parts_by_chunk = engine.map(_divide, tasks)
    files.remove_scratch(request.store)
    return EventBlocks(
        blocks=[list(parts) for parts in zip(*parts_by_chunk, strict=True)],
        is_timed=events.newest is not None,
        has_types=bool(events.event_types),
        how_read=events.model_copy(update={"rejected": "a run's rejected.csv"}).notes(),
    )


def read_block(parts: list[Part]) -> pa.Table:
    return pa.concat_tables(part.read() for part in parts).combine_chunks()


def is_target(events: pa.Table, target_event: str | None) -> Array:
    """(n_events,) which events are of the type to predict. Where either side names no type, all are."""
    if target_event is None or "event" not in events.column_names:
        return np.ones(len(events), bool)
    return pc.equal(events["event"], target_event.strip().lower()).to_numpy()


def _divide(task: DivideTask) -> list[Part]:
    [events] = task.chunk.rows()
    block_of_event = ids.block_of(ids.hashes(events["user"].combine_chunks()), len(task.targets))
    return [Part.write(events.filter(block_of_event == block), path) for block, path in enumerate(task.targets)]
