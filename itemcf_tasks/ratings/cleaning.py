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
from itemcf_tasks.ratings import cells, numbers, times
from itemcf_tasks.ratings.columns.wanted import ID_ROLES, ROLES
from itemcf_tasks.ratings.formats.base import Fault, Raw, Unreadable
from itemcf_tasks.ratings.layout import Layout
from itemcf_tasks.ratings.sampling import NULL_WORDS

MAX_ID = 1024
UNKNOWN_TYPE = "unknown"  # of an event whose type is empty

# Ids that show damage to delimited text, and the cause of each.
_DAMAGED_IDS = {
    r"\n": "an id runs over several lines: is a quote left open?",
    r'\\.*"$': 'a quote in an id is written \\", where CSV has ""',
    r"^\d([.,]\d+)?[eE]\+\d\d$": "an id is in scientific notation, as when a spreadsheet has rounded it: "
    "export that column again, as text",
}
_DAMAGED_INTEGERS = {
    r"^#(DIV/0!|REF!|VALUE!|NUM!|NAME\?)$": "an id is a spreadsheet's error",
    r"^[\x{ff10}-\x{ff19}]+$": "an id has full-width digits, and the others have plain ones",
}


@dataclass(frozen=True)
class Rules:
    event_weights: dict[str, float] | None = None
    latest: int = 0  # in microseconds; a later time is a fault
    cutoff: int | None = None  # in microseconds; a row from then on is not used, so nothing in it is a fault
    most_faults: int = 1  # the reading stops at this many


@dataclass
class Cleaned:
    # The good rows, by role. Ids and event types are dictionary-encoded, values are float32, times are microseconds,
    # and any other column is text.
    table: pa.Table
    rows: int  # all that were read, good or not
    anonymous: int  # rows without a user or an item
    malformed: int
    faults: list[Fault]  # of the first malformed rows


def clean(raw: Raw, layout: Layout, rules: Rules) -> Cleaned:
    return _Cleaning(raw, layout, rules).result()


class _Cleaning:
    """Converts a chunk column by column, and notes which rows fail which check."""

    def __init__(self, raw: Raw, layout: Layout, rules: Rules) -> None:
        self._raw = raw
        self._layout = layout
        self._rules = rules
        self._size = len(raw.table)
        self._cells = {role: _plain(raw.table[role], role, layout) for role in raw.table.column_names}
        self._checks: list[tuple[Array, Callable[[int], str]]] = []  # the rows that fail, and the cause for a row

    def result(self) -> Cleaned:
        id_columns = {role: self._ids(role) for role in ID_ROLES if role in self._cells}
        columns = {role: column for role, column in self._cells.items() if role not in ROLES} | id_columns
        if self._layout.has_event_types:
            columns["event"] = self._event_types()
        if "value" in self._layout.positions or self._rules.event_weights:
            columns["value"] = self._values(columns.get("event"))
        if self._layout.is_timed:
            columns["time"] = self._times()

        lacks_id = np.logical_or.reduce([_rows_matching(column, _is_empty) for column in id_columns.values()])
        is_no_row = self._is_no_row(id_columns, lacks_id)
        is_dropped = lacks_id | is_no_row
        if self._rules.cutoff is not None and "time" in columns:
            is_dropped |= columns["time"] >= self._rules.cutoff
        faults = list(self._raw.faults)
        malformed = len(faults)
        for fails, cause in self._checks:
            if not fails.any():
                continue
            bad_rows = np.flatnonzero(fails & ~is_dropped)
            for row in bad_rows[: self._rules.most_faults].tolist():
                line, content = self._raw.locate(row)
                faults.append(Fault(line, cause(row), content))
            malformed += len(bad_rows)
            is_dropped[bad_rows] = True
        # The causes refer back to this object, and that cycle would keep the chunk's cells in memory.
        self._checks.clear()
        table = pa.table(columns)
        return Cleaned(
            table=table.filter(~is_dropped) if is_dropped.any() else table,
            rows=self._size - int(np.count_nonzero(is_no_row)) + len(self._raw.faults),
            anonymous=int(np.count_nonzero(lacks_id & ~is_no_row)),
            malformed=malformed,
            faults=faults,
        )

    def _check(self, fails: Array, cause: str) -> None:
        self._checks.append((fails, lambda row: cause))

    def _ids(self, role: str) -> pa.DictionaryArray:
        null_words = None
        if self._layout.format.is_untyped:
            # \N is a database dump's null. The other words are ids like any other, except among integers.
            null_words = [r"\N", *NULL_WORDS] if role in self._layout.integer_ids else [r"\N"]
        encoded = _encode_ids(self._cells[role], null_words)
        if not ids.is_text(encoded.dictionary):
            return encoded
        is_long = _rows_matching(encoded, lambda known: pc.greater(pc.binary_length(known), MAX_ID))
        self._check(is_long, f"an id is longer than the limit of {MAX_ID:,} bytes")
        damages = _DAMAGED_IDS | _DAMAGED_INTEGERS if role in self._layout.integer_ids else _DAMAGED_IDS
        if self._layout.format.is_untyped and _rows_with(encoded, "|".join(damages)).any():
            for pattern, cause in damages.items():
                self._check(_rows_with(encoded, pattern), cause)
        return encoded

    def _is_no_row(self, id_columns: dict[str, pa.DictionaryArray], lacks_id: Array) -> Array:
        """Empty lines, the header again where files were joined, and the rule that a database shell draws under it."""
        is_no_row = np.zeros(self._size, bool)
        if not self._layout.format.is_untyped:
            return is_no_row
        if lacks_id.any():
            is_no_row |= np.logical_and.reduce([_is_blank(column) for column in self._cells.values()])
        if self._layout.names:
            is_no_row |= np.logical_and.reduce(
                [_is_heading(column, self._layout.name(role)) for role, column in id_columns.items()]
            )
        return is_no_row

    def _event_types(self) -> pa.DictionaryArray:
        if self._layout.source.event_type:
            return of_one_type(self._layout.source.event_type, self._size)
        encoded = self._cells["event"].cast(pa.string()).fill_null("").dictionary_encode().combine_chunks()
        names = pc.utf8_lower(pc.utf8_trim_whitespace(encoded.dictionary))
        return _with_dictionary(encoded, pc.if_else(_is_empty(names), UNKNOWN_TYPE, names))

    def _values(self, event_types: pa.DictionaryArray | None) -> Array:
        if "value" in self._cells:
            values = numbers.parse(self._cells["value"], self._layout.values)
            self._checks.append((~(np.abs(values) <= numbers.LARGEST), self._why_no_number))
        else:
            values = np.ones(self._size)
        if self._rules.event_weights and event_types is not None:
            weight_of = {name.lower(): weight for name, weight in self._rules.event_weights.items()}
            weights = np.array([weight_of.get(name, np.nan) for name in event_types.dictionary.to_pylist()])
            weights = weights.take(event_types.indices.to_numpy())
            self._checks.append(
                (np.isnan(weights), lambda row: f"the event type {event_types[row].as_py()!r} has no --event-weights")
            )
            values = values * weights
        with np.errstate(over="ignore"):
            return values.astype(np.float32)

    def _why_no_number(self, row: int) -> str:
        cell = str(self._cells["value"][row]).strip()
        if numbers.is_ambiguous(cell):
            return f"the mark in the value {cell!r} could be for decimals or thousands: give --decimal comma or point"
        if numbers.is_number(cell):
            return f"the value {cell[:40]!r} is not a finite number under 1e15"
        return f"the value {cell[:40]!r} is not a finite number"

    def _times(self) -> Array:
        day = self._layout.partition_day
        if day:
            return np.full(self._size, to_micros(datetime.combine(day, time(), ZoneInfo(self._layout.times.zone))))
        micros = times.parse(self._cells["time"], self._layout.times)
        self._checks.append((micros < times.EARLIEST, self._why_no_time))
        self._check(micros > self._rules.latest, "the time is more than a day in the future")
        return micros

    def _why_no_time(self, row: int) -> str:
        cell = self._cells["time"][row].cast(pa.string()).as_py()
        if not cell:
            return "the time is empty"
        return f"the time {cell[:40]!r} cannot be read: say how times are written with --time-format"


def of_one_type(event_type: str, rows: int) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [event_type])


def _plain(column: pa.ChunkedArray, role: str, layout: Layout) -> pa.ChunkedArray:
    """Numbers and times as they are, and anything else as text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type), role, layout)
    if role not in ROLES:
        return pc.utf8_trim_whitespace(cells.as_any_text(column))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return column
    if role == "time" and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        return column
    if role == "time" and pa.types.is_temporal(kind):
        raise Unreadable(f"the column {layout.name(role)!r} holds {kind}, with no date: choose with --time-column")
    if role == "value" and pa.types.is_boolean(kind):
        return column.cast(pa.float64())
    try:
        return cells.as_text(column)
    except pa.ArrowException:
        raise Unreadable(f"the {role} column {layout.name(role)!r} holds {kind}, not numbers or text") from None


def _encode_ids(column: pa.ChunkedArray, null_words: list[str] | None) -> pa.DictionaryArray:
    """A missing id becomes "". With `null_words` the ids are bare text, so spaces around them are trimmed too.

    Only the different ids are cleaned, so that the cost follows their number and not that of the rows.
    """
    if pa.types.is_floating(column.type):
        column = _floats_as_text(column)
    if not pa.types.is_signed_integer(column.type) or column.null_count:
        column = ids.narrow(column.cast(pa.string()).fill_null(""))
    if not ids.is_text(column):
        integers = column.cast(pa.int64())
        if isinstance(integers, pa.ChunkedArray):
            integers = integers.combine_chunks()
        known, positions = ids.distinct(integers)
        return pa.DictionaryArray.from_arrays(positions.view(np.int32), known, safe=False)
    encoded = column.dictionary_encode().combine_chunks()
    known = encoded.dictionary
    if null_words:
        known = pc.utf8_trim_whitespace(known)
        known = pc.if_else(pc.is_in(known, pa.array(null_words)), "", known)
    return _with_dictionary(encoded, ids.canonical(known))


def _floats_as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Ids are floats where a column of integers had gaps."""
    column = pc.if_else(pc.is_nan(column), None, column)
    is_integer = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**63))
    integers = pc.if_else(is_integer, column, None).cast(pa.int64(), safe=False)
    return pc.coalesce(integers.cast(pa.string()), column.cast(pa.string()))


def _with_dictionary(encoded: pa.DictionaryArray, cleaned: pa.Array) -> pa.DictionaryArray:
    """The same rows under cleaned entries, some of which may have become equal."""
    if cleaned.equals(encoded.dictionary):
        return encoded
    merged = cleaned.dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(encoded.indices), merged.dictionary)


def _rows_matching(encoded: pa.DictionaryArray, test: Callable[[pa.Array], pa.Array]) -> Array:
    """For each row, whether its id is text that passes the test."""
    if ids.is_text(encoded.dictionary):
        passes = test(encoded.dictionary).to_numpy(zero_copy_only=False)
        if passes.any():
            return passes.take(encoded.indices.to_numpy())
    return np.zeros(len(encoded), bool)


def _rows_with(encoded: pa.DictionaryArray, pattern: str) -> Array:
    return _rows_matching(encoded, lambda known: pc.match_substring_regex(known, pattern))


def _is_heading(encoded: pa.DictionaryArray, name: str) -> Array:
    def is_name_or_rule(known: pa.Array) -> pa.Array:
        is_rule = pc.and_(pc.starts_with(known, "---"), pc.ends_with(known, "---"))
        return pc.or_(pc.equal(known, name), is_rule)

    return _rows_matching(encoded, is_name_or_rule)


def _is_empty(texts: pa.Array) -> pa.Array:
    return pc.equal(texts, "")


def _is_blank(column: pa.ChunkedArray) -> Array:
    if ids.is_text(column):
        return _is_empty(pc.utf8_trim_whitespace(column)).fill_null(True).to_numpy()
    return column.is_null().to_numpy()
