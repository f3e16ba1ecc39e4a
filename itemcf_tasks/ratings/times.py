"""Times, as microseconds since 1970 in UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from itemcf_tasks.arrays import Array
from itemcf_tasks.moments import DAY, to_micros

SECOND = 10**6
UNREADABLE = np.iinfo(np.int64).min
EARLIEST = -25567 * DAY  # 1900; anything earlier is a placeholder
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SERIAL = "spreadsheet days"
_SERIAL_EPOCH = 25569  # the day that a spreadsheet counts for 1 January 1970
_NUMERIC_DATE = re.compile(r"(?<![\d/.-])(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)(?!\d)")
_COMPACT_DATE = r"(19|20)\d\d(0\d|1[0-2])[0-3]\d"
_NUMERIC_FORMATS = {
    "%Y%m%d": _COMPACT_DATE,
    "%Y%m%d%H%M": _COMPACT_DATE + r"[0-2]\d[0-5]\d",
    "%Y%m%d%H%M%S": _COMPACT_DATE + r"[0-2]\d[0-5]\d[0-5]\d",
    SERIAL: r"[34]\d{4}([.,]\d+)?",
}
# Splits a text into its clock, its zone, and the date before them. In ctime's form the year comes after them.
_CLOCK = (
    r"(?i)^(?P<before>.*?)(?:(?:T|^|[ ,:]+(?:at )?)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?[\s\x{202f}]*(?:(?P<half>[AP])\.?M\.?)?\s*"
    r"(?P<utc>Z|UTC|GMT)?\s*(?:(?P<sign>[+-])(?P<zone_hour>[01]\d):?(?P<zone_minute>[0-5]\d)?)?(?: UTC)?"
    r"(?P<after> \d{4})?)?$"
)


@dataclass(frozen=True)
class TimeRules:
    zone: str = "UTC"
    format: str | None = None
    day_first: bool | None = None


def looks_like_date(text: str) -> bool:
    if not re.match(r"\d{1,4}[/.-]\d\d?[/.-]\d\d?|.*[a-zA-Z]{3}.*\d\d", text):
        return False
    parts = pc.extract_regex(pa.array([text]), _CLOCK)[0].as_py()
    if not parts:
        return False
    return any(_day(parts["before"] + parts["after"], day_first) != UNREADABLE for day_first in (True, False))


def looks_like_time(text: str) -> bool:
    """A date, or an epoch time from 1973 on, which is larger than any rating."""
    return bool(re.fullmatch(rf"[1-9]\d{{8,18}}(\.\d*)?|{_COMPACT_DATE}", text)) or looks_like_date(text)


def numeric_format(cells: list[str]) -> str | None:
    """The format of a sample of numbers that are dates and not epoch times."""
    for format, pattern in _NUMERIC_FORMATS.items():
        if cells and all(re.fullmatch(pattern, cell) for cell in cells):
            return format
    return None


def day_orders(cells: Iterable[str]) -> set[bool | None]:
    """True for a date that has its day first, False for its month, and None for one that could have either."""
    orders: set[bool | None] = set()
    for found in filter(None, map(_NUMERIC_DATE.search, cells)):
        first = int(found[1])
        second = int(found[2])
        if first != second and min(first, second) <= 12:
            orders.add(None if max(first, second) <= 12 else first > second)
    return orders


def parse(column: pa.ChunkedArray, rules: TimeRules) -> Array:
    """An int64 of microseconds for each cell, and UNREADABLE where it is no time."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(column.type):
        micros = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
        micros = micros.fill_null(UNREADABLE).to_numpy()
        return micros if column.type.tz else _localise(micros, rules.zone)
    if rules.format is None:
        if column.type != pa.string():
            return _from_epoch(column)
        head = column[:1000]  # A failing cast is slow, so it is tried on a few cells first.
        for kind in (pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                head.cast(kind)
                return parse(column.cast(kind), rules)
        micros = None if rules.day_first is None else _by_date_and_clock(column, rules)
        if micros is not None:
            return micros
    encoded = column.cast(pa.string()).fill_null("").dictionary_encode().combine_chunks()
    texts = pc.utf8_trim_whitespace(encoded.dictionary)
    micros = _by_format(texts, rules.format, rules.zone) if rules.format else _by_spelling(texts, rules)
    return micros.take(encoded.indices.to_numpy())


def _from_epoch(column: pa.ChunkedArray | pa.Array) -> Array:
    """The unit follows from the size: 10^11 seconds would be the year 5138, and as milliseconds it is 1973."""
    if pa.types.is_integer(column.type) and not column.null_count and len(column):
        seconds = column.to_numpy()
        if seconds.min() >= 0 and seconds.max() < 10**11:
            return seconds.astype(np.int64, copy=False) * SECOND
    counts = column.cast(pa.float64(), safe=False).fill_null(np.nan).to_numpy()
    unit = np.searchsorted([1e11, 1e14, 1e17], np.abs(counts), "right")  # seconds, milli-, micro- or nanoseconds
    return _rounded(counts * np.array([1e6, 1e3, 1, 1e-3])[unit])


def _rounded(micros: Array) -> Array:
    return np.where(np.abs(micros) < 2.0**62, np.rint(micros), UNREADABLE).astype(np.int64)


def _as_numbers(texts: pa.Array) -> pa.Array:
    plain = pc.replace_substring(texts, ",", ".")
    return pc.if_else(pc.match_substring_regex(plain, r"^-?\d+(\.\d*)?$"), plain, None).cast(pa.float64())


def _localise(micros: Array, zone: str) -> Array:
    """From what a clock in the zone showed, to UTC."""
    if zone == "UTC":
        return micros
    is_bad = (micros < EARLIEST) | (micros > 10**17)
    naive = pa.array(np.where(is_bad, 0, micros), pa.timestamp("us"))
    moments = pc.assume_timezone(naive, zone, ambiguous="earliest", nonexistent="latest")
    return np.where(is_bad, micros, moments.cast(pa.int64()).to_numpy())


def _by_format(texts: pa.Array, format: str, zone: str) -> Array:
    if format == SERIAL:
        days = _as_numbers(texts).fill_null(np.nan).to_numpy() - _SERIAL_EPOCH
        return _localise(_rounded(np.rint(days * 86400) * SECOND), zone)
    micros = np.full(len(texts), UNREADABLE)
    if not re.search("%[zZf]", format):
        moments = pc.strptime(texts, format, "us", error_is_null=True)
        # Arrow turns 31 February into 3 March, and takes 24 for a year. Python decides those.
        is_sure = pc.and_(pc.greater(pc.day(moments), 3), pc.greater(pc.year(moments), 1900))
        micros = _localise(pc.if_else(is_sure, moments.cast(pa.int64()), None).fill_null(UNREADABLE).to_numpy(), zone)
    micros = micros.copy()  # Arrow's arrays are read-only.
    doubtful = np.flatnonzero(micros == UNREADABLE)
    for row, text in zip(doubtful, texts.take(doubtful).to_pylist(), strict=True):
        with suppress(ValueError, re.error):
            moment = datetime.strptime(text, format)
            micros[row] = to_micros(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone)))
    return micros


def _by_date_and_clock(column: pa.ChunkedArray, rules: TimeRules) -> Array | None:
    """For a date, a space and a clock with no zone. Few of either half differ, though nearly all the cells do."""
    halves = pc.split_pattern(column.fill_null(""), " ", max_splits=1)
    if pc.min(pc.list_value_length(halves)).as_py() != 2:
        return None
    dates = pc.list_element(halves, 0).dictionary_encode().combine_chunks()
    clocks = pc.list_element(halves, 1).dictionary_encode().combine_chunks()
    if not pc.all(pc.match_substring_regex(clocks.dictionary, r"^[\d:.]+( [AP]M)?$")).as_py():
        return None
    days = np.array([_day(text, rules.day_first) for text in dates.dictionary.to_pylist()])
    since_midnight = _by_spelling(pc.binary_join_element_wise("1970-01-01", clocks.dictionary, " "), TimeRules())
    if UNREADABLE in days or UNREADABLE in since_midnight:
        return None
    micros = days.take(dates.indices.to_numpy()) + since_midnight.take(clocks.indices.to_numpy())
    return _localise(micros, rules.zone)


def _by_spelling(texts: pa.Array, rules: TimeRules) -> Array:
    """Clocks are read by arithmetic, so that dateutil sees only the few different dates."""
    parts = pc.extract_regex(texts, _CLOCK)

    def part(name: str) -> pa.Array:
        return pc.struct_field(parts, name).fill_null("")

    def number(name: str) -> Array:
        return pc.utf8_lpad(part(name), 1, "0").cast(pa.int64()).to_numpy()

    def has(name: str, pattern: str = ".") -> Array:
        return pc.match_substring_regex(part(name), pattern).to_numpy(zero_copy_only=False)

    dates = pc.binary_join_element_wise(part("before"), part("after"), "").dictionary_encode()
    days = np.array([_day(text, rules.day_first) for text in dates.dictionary.to_pylist()], np.int64)
    days = days.take(dates.indices.to_numpy())
    hours = np.where(has("half"), number("hour") % 12 + 12 * has("half", "[Pp]"), number("hour"))
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(part("fraction"), 6, "0"), 0, 6).cast(pa.int64()).to_numpy()
    clock = (hours * 3600 + number("minute") * 60 + number("second")) * SECOND + fraction
    offset = (number("zone_hour") * 3600 + number("zone_minute") * 60) * SECOND
    offset = np.where(has("sign", "-"), -offset, offset)
    names_zone = has("utc") | has("sign")
    micros = np.where(names_zone, days + clock - offset, _localise(days + clock, rules.zone))
    is_no_date = (days == UNREADABLE) | (number("hour") > 23)
    return np.where(is_no_date, _from_epoch(_as_numbers(texts)), micros)


def _day(text: str, day_first: bool | None) -> int:
    """The start of a date in microseconds, or UNREADABLE."""
    try:
        return (_date(text, day_first) - EPOCH.date()).days * DAY
    except (ValueError, OverflowError):
        return UNREADABLE


def _date(text: str, day_first: bool | None) -> date:
    numeric = _NUMERIC_DATE.fullmatch(text)
    if numeric:
        first, second, year = map(int, numeric.groups())
        if day_first is None and first != second:
            raise ValueError("day and month cannot be told apart")
        if year < 100:
            year += 2000 if year < 69 else 1900
        return date(year, second, first) if day_first else date(year, first, second)
    if re.fullmatch(r"\d{4}[/.-]\d\d?[/.-]\d\d?", text):  # dateutil would swap a month of 13 with the day.
        return date(*map(int, re.split("[/.-]", text)))
    # A colon that is still here belongs to a clock in a zone that we do not know.
    if not re.search("[a-zA-Z]{3}", text) or len(text) >= 50 or ":" in text:
        raise ValueError("no month is named")
    # dateutil takes what the text leaves out from the default, so two defaults show whether anything is missing.
    day = parser.parse(text, default=datetime(2000, 1, 1)).date()
    if day != parser.parse(text, default=datetime(2004, 3, 2)).date():
        raise ValueError("a part of the date is missing")
    return day
