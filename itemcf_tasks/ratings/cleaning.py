"""What the cells mean: one place for every format and both engines."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, time
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.moments import to_micros
from itemcf_tasks.ratings import numbers, times
from itemcf_tasks.ratings.formats import Fault, Raw
from itemcf_tasks.ratings.layout import TEXT, Layout
from itemcf_tasks.ratings.text import Unreadable

MAX_ID = 1024


@dataclass(frozen=True)
class Rules:
    event_weights: dict[str, float] | None
    latest: int  # a later time is a fault
    most_faults: int  # to describe; the run stops at this many


@dataclass
class Cleaned:
    table: pa.Table  # ids are dictionary-encoded
    rows: int
    anonymous: int
    malformed: int
    faults: list[Fault]


def clean(raw: Raw, layout: Layout, rules: Rules) -> Cleaned:
    table = pa.table({role: _plain(raw.table[role], role, layout) for role in raw.table.column_names})
    size = len(table)
    columns: dict[str, object] = {}
    checks: list[tuple[Array, Callable[[int], str]]] = []
    is_missing, is_header = np.zeros(size, bool), np.full(size, layout.format == TEXT and bool(layout.names))
    for role in [role for role in ("user", "item") if role in table.column_names]:
        columns[role] = encoded = _encode(table[role], layout.format == TEXT)
        if not ids.is_text(encoded.dictionary):
            is_header[:] = False
            continue
        is_missing |= _where(encoded, pc.equal(encoded.dictionary, ""))
        is_rule = pc.and_(pc.starts_with(encoded.dictionary, "---"), pc.ends_with(encoded.dictionary, "---"))
        is_header &= _where(encoded, pc.or_(pc.equal(encoded.dictionary, layout.name(role)), is_rule))  # or its rule
        is_long = pc.greater(pc.binary_length(encoded.dictionary), MAX_ID)
        checks.append((_where(encoded, is_long), lambda row: f"an id is longer than the limit of {MAX_ID:,} bytes"))
        if layout.format == TEXT:
            is_broken = _where(encoded, pc.match_substring(encoded.dictionary, "\n"))
            checks.append((is_broken, lambda row: "an id runs over several lines: is a quote left open?"))
            is_escaped = _where(encoded, pc.match_substring_regex(encoded.dictionary, r'\\.*"$'))
            checks.append((is_escaped, lambda row: 'a quote in an id is written \\", where CSV has ""'))
    if "title" in table.column_names:
        columns["title"] = pc.utf8_trim_whitespace(_restored(table["title"].cast(pa.string()).fill_null("")))
    if "value" in layout.positions or "event" in layout.positions:
        columns["value"] = _values(table, layout, rules, checks)
    if "time" in table.column_names:
        columns["time"] = _times(table["time"], layout, rules, checks)
    elif day := layout.source.day:
        columns["time"] = np.full(size, to_micros(datetime.combine(day, time(), ZoneInfo(layout.times.zone))))

    is_blank = is_header | (
        is_missing & _is_blank(table) if layout.format == TEXT and is_missing.any() else False
    )  # files get concatenated
    is_dropped = is_missing | is_blank
    faults, malformed = list(raw.faults), len(raw.faults)
    for is_bad, cause in checks:
        bad = np.flatnonzero(is_bad & ~is_dropped) if is_bad.any() else np.empty(0, int)
        for row in bad[: rules.most_faults].tolist():
            line, content = raw.locate(row)
            faults.append(Fault(line, cause(row), content))
        malformed += len(bad)
        is_dropped[bad] = True
    cleaned = pa.table(columns)
    rows, anonymous = size - int(is_blank.sum()) + len(raw.faults), int((is_missing & ~is_blank).sum())
    return Cleaned(cleaned.filter(~is_dropped) if is_dropped.any() else cleaned, rows, anonymous, malformed, faults)


def _plain(column: pa.ChunkedArray, role: str, layout: Layout) -> pa.ChunkedArray:
    """Numbers and times as they are, and anything else as text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type), role, layout)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return column
    if role == "time" and pa.types.is_temporal(kind):
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return column
        raise Unreadable(f"the column {layout.name(role)!r} holds {kind}, with no date: choose with --time-column")
    if kind == pa.uuid():
        return pa.chunked_array([[cell and str(cell) for cell in column.to_pylist()]], pa.string())
    if pa.types.is_decimal(kind):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    try:
        return column.cast(pa.float64() if pa.types.is_boolean(kind) and role == "value" else pa.string())
    except pa.ArrowException:
        raise Unreadable(f"the {role} column {layout.name(role)!r} holds {kind}, not numbers or text") from None


def _encode(column: pa.ChunkedArray, trim: bool) -> pa.DictionaryArray:
    """Only the different ids are cleaned, so the cost follows them and not the rows."""
    if pa.types.is_floating(column.type):  # integers, from a column that also had gaps
        column = pc.if_else(pc.is_nan(column), None, column)
        is_whole = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**63))
        whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
        column = pc.coalesce(whole.cast(pa.string()), column.cast(pa.string()))
    if not pa.types.is_signed_integer(column.type) or column.null_count:
        column = ids.narrow(column.cast(pa.string()).fill_null(""))
    if not ids.is_text(column):
        whole = column.cast(pa.int64())
        known, places = ids.distinct(whole.combine_chunks() if isinstance(whole, pa.ChunkedArray) else whole)
        return pa.DictionaryArray.from_arrays(places.view(np.int32), known, safe=False)
    encoded = column.dictionary_encode().combine_chunks()
    known = _restored(pc.utf8_trim_whitespace(encoded.dictionary)) if trim else encoded.dictionary
    known = ids.canonical(pc.if_else(pc.equal(known, r"\N"), "", known) if trim else known)  # a database dump's null
    if known.equals(encoded.dictionary):
        return encoded
    merged = known.dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(encoded.indices), merged.dictionary)


def _restored(texts: pa.Array) -> pa.Array:
    """Undo what `normalise` did inside quotes."""
    return pc.replace_substring(texts, "\x1f", "::")


def _where(encoded: pa.DictionaryArray, mask: pa.Array) -> Array:
    known = mask.to_numpy(zero_copy_only=False)
    return known.take(encoded.indices.to_numpy()) if known.any() else np.zeros(len(encoded), bool)


def _is_blank(table: pa.Table) -> Array:
    def is_empty(column: pa.ChunkedArray) -> Array:
        empty = (
            pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True) if ids.is_text(column) else column.is_null()
        )
        return empty.to_numpy()

    return np.logical_and.reduce([is_empty(column) for column in table.columns])


def _values(table: pa.Table, layout: Layout, rules: Rules, checks: list[tuple[Array, Callable[[int], str]]]) -> Array:
    def not_a_number(row: int) -> str:
        cell = str(table["value"][row]).strip()
        if numbers.is_ambiguous(cell):
            return f"the mark in the value {cell!r} could be for decimals or thousands: give --decimal comma or point"
        return f"the value {cell[:40]!r} is not a finite number" + (" under 1e15" if numbers.is_number(cell) else "")

    values = numbers.parse(table["value"], layout.values) if "value" in table.column_names else np.ones(len(table))
    checks.append((~(np.abs(values) <= numbers.LARGEST), not_a_number))
    if rules.event_weights:
        kinds = pc.utf8_lower(pc.utf8_trim_whitespace(table["event"].cast(pa.string())))
        known = pc.index_in(kinds, value_set=pa.array([name.lower() for name in rules.event_weights]))
        weights = np.array([*rules.event_weights.values(), np.nan]).take(known.fill_null(-1).to_numpy())
        checks.append((np.isnan(weights), lambda row: f"the event type {str(kinds[row])!r} has no --event-weights"))
        values = values * weights
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _times(
    column: pa.ChunkedArray, layout: Layout, rules: Rules, checks: list[tuple[Array, Callable[[int], str]]]
) -> Array:
    def unreadable(row: int) -> str:
        cell = (column[row].cast(pa.string()).as_py() or "")[:40]
        return (
            f"the time {cell!r} cannot be read: say how times are written with --time-format"
            if cell
            else "the time is empty"
        )

    micros = times.parse(column, layout.times)
    checks.append((micros < times.EARLIEST, unreadable))
    checks.append((micros > rules.latest, lambda row: "the time is more than a day in the future"))
    return micros
