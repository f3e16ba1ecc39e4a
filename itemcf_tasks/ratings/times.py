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
_SERIAL_EPOCH = 25569
_NUMERIC_DATE = re.compile(r"(?<![\d/.-])(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)(?!\d)")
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
    return bool(re.match(r"\d{1,4}[/.-]\d\d?[/.-]\d\d?|.*[a-zA-Z]{3}.*\d\d", text)) and not _is_unreadable(text)


def looks_like_time(text: str) -> bool:
    """Epoch times count from 1973, which no rating reaches."""
    return bool(re.fullmatch(r"[1-9]\d{8,18}(\.\d*)?|(19|20)\d\d[01]\d[0-3]\d", text)) or looks_like_date(text)


def _is_unreadable(text: str) -> bool:
    day = pc.extract_regex(pa.array([text]), _CLOCK)[0].as_py()
    return not day or all(_day(day["before"] + day["after"], order) == UNREADABLE for order in (True, False))


def numeric_format(cells: list[str]) -> str | None:
    """The format of a sample of numbers that are dates and not epoch times."""
    for format, clock in (
        ("%Y%m%d", ""),
        ("%Y%m%d%H%M", r"[0-2]\d[0-5]\d"),
        ("%Y%m%d%H%M%S", r"[0-2]\d[0-5]\d[0-5]\d"),
    ):
        if cells and all(re.fullmatch(r"(19|20)\d\d(0\d|1[0-2])[0-3]\d" + clock, cell) for cell in cells):
            return format
    return SERIAL if cells and all(re.fullmatch(r"[34]\d{4}([.,]\d+)?", cell) for cell in cells) else None


def day_orders(cells: Iterable[str]) -> set[bool | None]:
    """True for a date that has its day first, False for its month, and None for one that could have either."""
    dates = {(int(found[1]), int(found[2])) for cell in cells if (found := _NUMERIC_DATE.search(cell))}
    return {None if max(a, b) <= 12 else a > b for a, b in dates if a != b and min(a, b) <= 12}


def parse(column: pa.ChunkedArray, rules: TimeRules) -> Array:
    """UNREADABLE where a cell is no time."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(column.type):
        micros = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
        micros = micros.fill_null(UNREADABLE).to_numpy()
        return micros if column.type.tz else _localise(micros, rules.zone)
    if rules.format is None:
        if column.type != pa.string():
            return _from_epoch(column)
        head = column[:1000]  # a failing cast is slow, so it is tried on a few cells first
        for kind in (pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                head.cast(kind)
                return parse(column.cast(kind), rules)
        if rules.day_first is not None and (halved := _by_halves(column, rules)) is not None:
            return halved
    encoded = column.cast(pa.string()).fill_null("").dictionary_encode().combine_chunks()
    texts = pc.utf8_trim_whitespace(encoded.dictionary)
    micros = _by_format(texts, rules.format, rules.zone) if rules.format else _by_spelling(texts, rules)
    return micros.take(encoded.indices.to_numpy())


def _from_epoch(column: pa.ChunkedArray | pa.Array) -> Array:
    """The unit follows from the size: 10^11 seconds would be the year 5138, and as milliseconds it is 1973."""
    if pa.types.is_integer(column.type) and not column.null_count and len(column):
        whole = column.to_numpy()
        if whole.min() >= 0 and whole.max() < 10**11:
            return whole.astype(np.int64, copy=False) * SECOND
    counts = column.cast(pa.float64(), safe=False).fill_null(np.nan).to_numpy()
    units = np.array([1e6, 1e3, 1, 1e-3])[np.searchsorted([1e11, 1e14, 1e17], np.abs(counts), "right")]
    return _rounded(counts * units)


def _rounded(micros: Array) -> Array:
    return np.where(np.abs(micros) < 2.0**62, np.rint(micros), UNREADABLE).astype(np.int64)


def _as_numbers(texts: pa.Array) -> pa.Array:
    plain = pc.replace_substring(texts, ",", ".")
    return pc.if_else(pc.match_substring_regex(plain, r"^-?\d+(\.\d*)?$"), plain, None).cast(pa.float64())


def _localise(micros: Array, zone: str) -> Array:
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
    micros, doubtful = micros.copy(), np.flatnonzero(micros == UNREADABLE)
    for row, text in zip(doubtful, texts.take(doubtful).to_pylist(), strict=True):
        with suppress(ValueError, re.error):
            moment = datetime.strptime(text, format)
            micros[row] = to_micros(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone)))
    return micros


def _by_halves(column: pa.ChunkedArray, rules: TimeRules) -> Array | None:
    """For a date, a space and a clock with no zone. Few of either half differ, though nearly all the cells do."""
    halves = pc.split_pattern(column.fill_null(""), " ", max_splits=1)
    if pc.min(pc.list_value_length(halves)).as_py() != 2:
        return None
    dates, clocks = (pc.list_element(halves, k).dictionary_encode().combine_chunks() for k in (0, 1))
    if not pc.all(pc.match_substring_regex(clocks.dictionary, r"^[\d:.]+( [AP]M)?$")).as_py():
        return None
    days = np.array([_day(text, rules.day_first) for text in dates.dictionary.to_pylist()])
    since = _by_spelling(pc.binary_join_element_wise("1970-01-01", clocks.dictionary, " "), TimeRules())
    if UNREADABLE in days or UNREADABLE in since:
        return None
    return _localise(days.take(dates.indices.to_numpy()) + since.take(clocks.indices.to_numpy()), rules.zone)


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
    ahead = np.where(has("sign", "-"), -1, 1) * (number("zone_hour") * 3600 + number("zone_minute") * 60) * SECOND
    micros = np.where(has("utc") | has("sign"), days + clock - ahead, _localise(days + clock, rules.zone))
    return np.where((days == UNREADABLE) | (number("hour") > 23), _from_epoch(_as_numbers(texts)), micros)


def _day(text: str, day_first: bool | None) -> int:
    try:
        if found := _NUMERIC_DATE.fullmatch(text):
            a, b, year = map(int, found.groups())
            if day_first is None and a != b:
                return UNREADABLE
            year += 0 if year >= 100 else 2000 if year < 69 else 1900
            day = date(year, b, a) if day_first else date(year, a, b)
        elif re.fullmatch(r"\d{4}[/.-]\d\d?[/.-]\d\d?", text):  # dateutil would swap a month of 13 with the day
            day = date(*map(int, re.split("[/.-]", text)))
        elif re.search("[a-zA-Z]{3}", text) and len(text) < 50 and ":" not in text:  # else a clock in an unknown zone
            # What the text leaves out comes from the default, so two defaults show it.
            (day,) = {parser.parse(text, default=datetime(*d)).date() for d in ((2000, 1, 1), (2004, 3, 2))}
        else:
            return UNREADABLE
    except (ValueError, OverflowError):
        return UNREADABLE
    return (day - EPOCH.date()).days * DAY
