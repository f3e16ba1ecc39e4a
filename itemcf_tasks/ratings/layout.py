"""How each file is to be read, settled from a sample of it before any task starts."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings import columns, numbers, text, times
from itemcf_tasks.ratings.columns import Wanted
from itemcf_tasks.ratings.dialect import SAMPLE_ROWS, Dialect, sniff
from itemcf_tasks.ratings.numbers import ValueRules
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.ratings.times import TimeRules
from itemcf_tasks.settings.reading import ReadingSettings
from itemcf_tasks.store import files

TEXT, PARQUET, JSON_LINES = "delimited text", "Parquet", "JSON Lines"


@dataclass(frozen=True)
class Layout:
    source: Source
    path: str  # where tasks read it
    format: str
    names: list[str] | None
    positions: dict[str, int]  # by role
    encoding: str
    dialect: Dialect | None = None
    is_lenient: bool = False
    values: ValueRules = field(default_factory=ValueRules)
    times: TimeRules = field(default_factory=TimeRules)
    day_orders: frozenset[bool | None] = frozenset()
    lacks_value_key: bool = False  # in the sample of JSON; the lines after it may have one
    types: dict[str, pa.DataType] = field(default_factory=dict)  # by role, in formats that have them

    @property
    def is_timed(self) -> bool:
        return "time" in self.positions or self.source.day is not None

    def name(self, role: str) -> str:
        return self.names[self.positions[role]] if self.names else f"column {self.positions[role] + 1}"

    def describe(self, is_ratings: bool = True) -> str:
        words = [self.format]
        if self.dialect:
            words += [f"split on {self.dialect.delimiter}"] * (self.dialect.width > 1)
            words += ["header" if self.dialect.header else "no header"]
        words += ["decimal commas"] if self.values.decimal == "comma" else []
        roles = [f"{role} = {self.name(role)}" for role in self.positions]
        if "time" in self.positions and (self.times.format or self.times.day_first is not None):
            roles.append(f"times as {self.times.format or ('day/month' if self.times.day_first else 'month/day')}")
        if "time" not in self.positions and is_ratings:
            roles.append("time = the partition's date" if self.source.day else "no time")
        if not {"value", "event"} & set(self.positions) and is_ratings:
            roles.append("every value is 1")
        return f"{', '.join(words)}; {', '.join(roles)}"


def settle(paths: dict[Source, str], wanted: Wanted, settings: ReadingSettings) -> list[Layout]:
    """The layouts of the files that hold anything. A file without a header follows the first of its folder."""

    def one(source: Source) -> Layout | None:
        first = firsts.get(_folder(source))
        return first if first and first.source == source else _settle(source, paths[source], wanted, settings, first)

    firsts: dict[str, Layout | None] = {}
    with ThreadPoolExecutor(8) as pool:
        leaders = {_folder(source): source for source in reversed(paths) if source.size}
        firsts |= zip(leaders, list(pool.map(one, leaders.values())), strict=True)
        layouts = list(filter(None, pool.map(one, paths)))
    for layout in layouts if "time" in wanted.roles else []:
        _check_alike(layouts[0], layout, wanted)
    marks = [*{layout.values.decimal for layout in layouts} - {None}]
    if len(marks) == 1:
        return [replace(layout, values=replace(layout.values, decimal=marks[0])) for layout in layouts]
    return layouts


def _folder(source: Source) -> str:
    return source.uri.rpartition("/")[0]


def _check_alike(first: Layout, other: Layout, wanted: Wanted) -> None:
    both = f"{first.source.uri} and {other.source.uri}"
    if first.is_timed != other.is_timed:
        raise ItemcfError(f"only one of {both} has times: make them alike")
    if ("value" in first.positions) != ("value" in other.positions) and not wanted.is_lenient:
        raise ItemcfError(f"only one of {both} has values: make them alike")
    order = [[layout.positions[role] for role in ("user", "item")] for layout in (first, other)]
    if (
        bool(first.names) != bool(other.names)
        and order[0] != order[1]
        and _folder(first.source) != _folder(other.source)
    ):
        raise ItemcfError(f"only one of {both} has a header, and it does not start with user and item: give both one")


def _settle(
    source: Source, path: str, wanted: Wanted, settings: ReadingSettings, first: Layout | None
) -> Layout | None:
    with files.open_file(path) as file:
        is_parquet = file.read(4) == b"PAR1"
    sample = b"" if is_parquet else text.sample(path, settings.encoding)
    dialect, types = None, list[pa.DataType]()
    names: list[str] | None
    try:
        if is_parquet:
            format, (names, types, rows) = PARQUET, _parquet_sample(path)
        elif re.match(rb'\s*(\[\s*)?\{\s*"', sample) or path.removesuffix(".gz").endswith(
            (".json", ".jsonl", ".ndjson")
        ):
            format, (names, types, rows) = JSON_LINES, _json_sample(sample, wanted)
        elif sample.strip(b' \t\r\n,;|"'):
            dialect, rows = sniff(sample, wanted, first.dialect if first else None)
            format, names = TEXT, dialect.header
        else:
            return None
        if not rows and len(sample) < text.SAMPLE:
            return None
        width = dialect.width if dialect else len(names or [])
        if dialect and not names and first and first.dialect and first.dialect.width == width:
            positions = first.positions
        else:
            positions = columns.assign(names, width, rows, wanted)
    except ItemcfError as error:
        raise ItemcfError(f"{source.uri}: {error}") from None
    cells = {role: [row[k] for row in rows if len(row) > k and row[k]] for role, k in positions.items()}
    time_format = settings.time_format or times.numeric_format(cells.get("time", []))
    is_lenient, values = wanted.is_lenient and not names, cells.get("value", [])
    is_value_open = "value" in wanted.roles and "value" not in (positions | wanted.chosen)
    return Layout(
        source,
        path,
        format,
        names,
        positions,
        settings.encoding,
        dialect,
        is_lenient,
        values=ValueRules(
            settings.decimal or numbers.decimal_mark(values),
            may_group_by_point=dialect is not None and dialect.separator != "," and not is_lenient,
            is_boolean=numbers.are_booleans(values),
        ),
        times=TimeRules(settings.timezone, time_format),
        day_orders=frozenset(() if time_format else times.day_orders(cells.get("time", []))),
        lacks_value_key=format == JSON_LINES and is_value_open and not columns.value_key(sample),
        types={role: types[k] for role, k in positions.items()} if types else {},
    )


def is_damage(error: Exception) -> bool:
    """Arrow reports a corrupt file as an OSError too. A fault of the disk or the network deserves a retry."""
    return not isinstance(error, OSError) or not (error.errno or re.search("AWS|google|Azure|HDFS", str(error)))


def _parquet_sample(path: str) -> tuple[list[str], list[pa.DataType], list[list[str]]]:
    try:
        with files.open_file(path) as file:
            reader = pq.ParquetFile(file)
            head = next(reader.iter_batches(SAMPLE_ROWS, use_threads=False), None)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if not is_damage(error):
            raise
        raise ItemcfError(f"the Parquet file is damaged or cut short ({str(error).splitlines()[0]})") from None
    schema = reader.schema_arrow
    return (
        schema.names,
        schema.types,
        [list(row) for row in zip(*map(_cells, head.columns if head else []), strict=True)],
    )


def _cells(column: pa.Array) -> list[str]:
    try:
        return list(column.cast(pa.string()).fill_null("").to_pylist())
    except pa.ArrowException:
        return [""] * len(column)


def _json_sample(sample: bytes, wanted: Wanted) -> tuple[list[str], list[pa.DataType], list[list[str]]]:
    objects: list[dict[str, Any]] = []
    for line in sample.splitlines():
        with suppress(ValueError, RecursionError):
            objects += [found] if isinstance(found := json.loads(line), dict) else []
    if sample.strip() and not objects:
        raise ItemcfError("expected JSON Lines: one object on each line")
    names = list(dict.fromkeys(name for found in objects for name in found))
    if (value := wanted.chosen.get("value", "none")) != "none" and not value.isdecimal():
        names += [] if columns.named_for(names, "value", wanted) else [value]  # only late lines may have it
    kinds = [{type(found.get(name)) for found in objects} - {type(None)} for name in names]
    types = list(map(_json_type, kinds))
    rows = [["" if found.get(name) is None else str(found[name]) for name in names] for found in objects]
    return names, types, rows[:SAMPLE_ROWS]


def _json_type(kinds: set[type]) -> pa.DataType:
    if kinds <= {int, float}:
        return pa.int64() if kinds == {int} else pa.float64()
    return pa.bool_() if kinds == {bool} else pa.string()
