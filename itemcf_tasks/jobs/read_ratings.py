"""readRatings: parse the input once, into chunks of clean events before the cut-off.

A chunk lists its own users and items, and its events point into those lists.
"""

import csv
import io
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.events import EventChunk, Events
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import split, tally
from itemcf_tasks.moments import from_micros, to_micros
from itemcf_tasks.ratings import formats, sources
from itemcf_tasks.ratings.cleaning import Rules
from itemcf_tasks.ratings.columns import ratings_wanted
from itemcf_tasks.ratings.formats import BYTES_A_ROW, Fault, Piece
from itemcf_tasks.ratings.layout import Layout, settle
from itemcf_tasks.ratings.reading import Report, locate_faults, read_piece, settle_day_order
from itemcf_tasks.ratings.times import EARLIEST
from itemcf_tasks.settings.reading import ReadingSettings
from itemcf_tasks.store import files
from itemcf_tasks.store.spreadsheet import as_text


@dataclass(frozen=True)
class Reading:
    rules: Rules
    rows: int
    transpose: bool
    start: int
    stop: int


@dataclass
class Written:
    reports: list[Report] = field(default_factory=list)
    chunks: list[dict[str, Any]] = field(default_factory=list)


def run(step: Step[ReadingSettings]) -> Events:
    plan, settings = step.run, step.settings
    staged = _fetch(step)
    layouts = settle(
        {file: staged.get(file.uri, file.uri) for file in plan.sources},
        ratings_wanted(settings, plan.third_is_value),
        settings,
    )
    if not layouts:
        raise ItemcfError("the input holds no ratings" + (f" before {plan.as_of}" if plan.as_of else ""))
    is_timed = layouts[0].is_timed
    if not is_timed and (settings.window or (plan.as_of and not plan.nightly)):
        raise ItemcfError(
            "the input has no times, so it cannot be cut at a date or to a window: the run would use later events. "
            "Name the time column with --time-column, or run without a date"
        )
    layouts = settle_day_order(layouts, settings.block_ratings, step.engine)
    rules = Rules(settings.event_weights, to_micros(plan.started + timedelta(days=1)), settings.max_bad_rows + 1)
    reading = Reading(rules, settings.block_ratings, settings.transpose, EARLIEST, rules.latest + 1)
    if is_timed and plan.cutoff:
        reading = _before(to_micros(plan.cutoff), reading, step)
    reports, chunks = _read_all(layouts, reading, step)
    if is_timed and settings.window and not plan.cutoff and chunks:  # only now is the window's end known
        reading = _before(max(chunk["newest"] for chunk in chunks) + 1, reading, step)
        reports, chunks = _read_all(layouts, reading, step, stale=chunks)
    for source in filter(sources.has_changed, plan.sources):
        raise OSError(f"{source.uri} changed while it was being read; run again once it is complete")
    for path in staged.values():
        files.remove(path)

    faults = locate_faults(reports, settings.max_bad_rows)
    rows, anonymous = sum(r.rows for _, r in reports), sum(r.anonymous for _, r in reports)
    used = sum(chunk["rows"] for chunk in chunks)
    outside = rows - used - anonymous - len(faults)
    if not used:
        raise ItemcfError(
            f"no ratings are left of {rows:,} rows: {anonymous:,} have no user or item, {len(faults):,} are "
            f"malformed, and {outside:,} are outside the run's dates"
        )
    descriptions = Counter(map(Layout.describe, layouts))
    how_read = [f"{count} file{'s' * (count > 1)}: {how}" for how, count in descriptions.items()]
    oldest = newest = None
    if is_timed:
        oldest = min(chunk["oldest"] for chunk in chunks)
        newest = max(chunk["newest"] for chunk in chunks)
        how_read.append(f"times from {from_micros(oldest):%Y-%m-%d %H:%M} to {from_micros(newest):%Y-%m-%d %H:%M} UTC")
    return Events(
        chunks=[chunk["path"] for chunk in chunks],
        has_text_users=_is_text("user", chunks, layouts, settings.transpose),
        has_text_items=_is_text("item", chunks, layouts, settings.transpose),
        oldest=oldest,
        newest=newest,
        event_weights=settings.event_weights,
        rows_read=rows,
        rows_used=used,
        rows_without_id=anonymous,
        rows_rejected=len(faults),
        rejected=_write_rejected(faults, step.folder),
        how_read=how_read,
    )


def _fetch(step: Step[ReadingSettings]) -> dict[str, str]:
    far = [source.uri for source in step.run.sources if source.is_hadoop]
    staged = {uri: f"{step.folder}/input-{k:05}.input{'.gz' * uri.endswith('.gz')}" for k, uri in enumerate(far)}
    if staged:
        step.engine.fetch(staged)
    return staged


def _before(stop: int, reading: Reading, step: Step[ReadingSettings]) -> Reading:
    window, zone = step.settings.window, ZoneInfo(step.settings.timezone)
    start = to_micros(sources.window_start(from_micros(stop), window, zone)) if window else EARLIEST
    return replace(reading, start=start, stop=stop)


def _read_all(
    layouts: list[Layout],
    reading: Reading,
    step: Step[ReadingSettings],
    stale: list[dict[str, Any]] | None = None,
    whole: bool = False,
) -> tuple[list[tuple[Piece, Report]], list[dict[str, Any]]]:
    for chunk in stale or []:
        files.remove(chunk["path"])
    pieces = [
        p
        for layout in layouts
        for p in ([Piece(layout, None, layout.source.size)] if whole else formats.pieces(layout, reading.rows))
    ]
    costs = np.array([piece.cost for piece in pieces])
    bounds = split(costs, min(reading.rows * BYTES_A_ROW, max(costs.sum() / 2, 1 << 21)))
    tasks = [(step.path("events", k), pieces[start:stop]) for k, (start, stop) in enumerate(pairwise(bounds))]
    written = step.engine.map(partial(_read, reading), tasks)
    reports, chunks = [r for task in written for r in task.reports], [c for task in written for c in task.chunks]
    if any(report.is_split_in_quotes for report in reports):
        return _read_all(layouts, reading, step, stale=chunks, whole=True)
    return list(zip(pieces, reports, strict=True)), chunks


def _read(reading: Reading, task: tuple[str, list[Piece]]) -> Written:
    path, pieces = task
    written, held = Written([Report() for _ in pieces]), list[pa.Table]()

    def flush() -> None:
        written.chunks.append(_write_chunk(f"{path.removesuffix('.arrow')}-{len(written.chunks)}.arrow", held, reading))
        held.clear()

    for piece, report in zip(pieces, written.reports, strict=True):
        for table in read_piece(piece, reading.rows, reading.rules, report):
            if "time" in table.column_names and len(table):
                times = table["time"].to_numpy()
                if times.min() < reading.start or times.max() >= reading.stop:
                    table = table.filter((times >= reading.start) & (times < reading.stop))
            held += [table] if len(table) else []
            if sum(map(len, held)) >= reading.rows // 2:
                flush()
    if held:
        flush()
    return written


def _write_chunk(path: str, tables: list[pa.Table], reading: Reading) -> dict[str, Any]:
    user, item = ("item", "user") if reading.transpose else ("user", "item")
    user_ids, users, _ = _merge_ids([table[user].combine_chunks() for table in tables])
    item_ids, items, counts = _merge_ids([table[item].combine_chunks() for table in tables])
    values = [t["value"].to_numpy() if "value" in t.column_names else np.ones(len(t), np.float32) for t in tables]
    times = blocks.join([t["time"].to_numpy() if "time" in t.column_names else np.empty(0, np.int64) for t in tables])
    EventChunk(user_ids, item_ids, counts, users, items, blocks.join(values), times).write(path)
    span = {"oldest": int(times.min()), "newest": int(times.max())} if len(times) else {}
    return {"path": path, "rows": len(users), "user": ids.is_text(user_ids), "item": ids.is_text(item_ids)} | span


def _merge_ids(columns: list[pa.DictionaryArray]) -> tuple[pa.Array, Any, Any]:
    """The ids that the events use, each event's position among them, and how often each is used."""
    known, codes = columns[0].dictionary, columns[0].indices.to_numpy().view(np.uint32)
    if len(columns) > 1:
        known, places = ids.distinct(ids.concat(column.dictionary for column in columns))
        starts = np.cumsum([0] + [len(column.dictionary) for column in columns])
        codes = np.concatenate(
            [places[start:].take(c.indices.to_numpy()) for start, c in zip(starts, columns, strict=False)]
        )
    counts = tally(codes, len(known))
    if not counts.all():
        known, codes = known.filter(counts > 0), (np.cumsum(counts > 0) - 1).astype(np.uint32).take(codes)
    return ids.narrow(known) if ids.is_text(known) else known, codes, counts[counts > 0].astype(np.uint32)


def _is_text(role: str, chunks: list[dict[str, Any]], layouts: list[Layout], transpose: bool) -> bool:
    """Digits that Parquet or JSON typed as text stay text."""
    column = {"user": "item", "item": "user"}[role] if transpose else role
    typed = any("string" in str(layout.types.get(column)) for layout in layouts)
    return typed or any(chunk[role] for chunk in chunks)


def _write_rejected(faults: list[tuple[str, Fault]], folder: str) -> str | None:
    if not faults:
        return None
    text = io.StringIO()
    rows = [(as_text(uri), line, cause, as_text(content)) for uri, (line, cause, content) in faults]
    csv.writer(text).writerows([("file", "line", "reason", "text"), *rows])
    with files.create(f"{folder}/rejected.csv") as sink:
        sink.write(text.getvalue().encode())
    return f"{folder}/rejected.csv"
