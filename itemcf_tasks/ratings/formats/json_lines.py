"""JSON Lines: one flat object on each line."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings.cells import SEVERAL_VALUES
from itemcf_tasks.ratings.columns import names as column_names
from itemcf_tasks.ratings.columns.wanted import ID_ROLES, ROLES, Wanted
from itemcf_tasks.ratings.formats import text
from itemcf_tasks.ratings.formats.base import SAMPLE_ROWS, Fault, Format, Piece, Raw, Sample, Unreadable
from itemcf_tasks.ratings.layout import InputFile, Layout

_EXTENSION = re.compile(rf".*\.(json|jsonl|ndjson)(\.({'|'.join(text.CODECS)}))?")
_VALUE_NAMES = "|".join(column_names.NAMES["value"]).replace("?(", "?_?(")
_VALUE_KEY = f'(?i)"(?P<key>{_VALUE_NAMES})" *:'


@dataclass(frozen=True)
class JsonLines(text.TextFormat):
    name = "JSON Lines"

    first_types: dict[str, type]  # of the first object's values, by key
    lacks_value_key: bool  # in the sample, so that the lines after it must be searched for one

    @classmethod
    def recognises(cls, file: InputFile) -> bool:
        return bool(_EXTENSION.fullmatch(file.source.uri) or re.match(rb'\s*(\[\s*)?\{\s*"', text.sample(file)))

    @classmethod
    def sample(cls, file: InputFile, wanted: Wanted, like: Format | None) -> Sample:
        head = text.sample(file)
        objects = list(_objects(head))
        if head.strip() and not objects:
            raise ItemcfError("expected JSON Lines, with one object on each line")
        names = list(dict.fromkeys(name for found in objects for name in found))
        value_key = wanted.chosen_name("value")
        if value_key and not column_names.named_for(names, "value", wanted):
            names.append(value_key)  # Perhaps only late lines have it.
        types = [_arrow_type({type(found.get(name)) for found in objects}) for name in names]
        rows = [["" if found.get(name) is None else str(found[name]) for name in names] for found in objects]
        format = cls(
            first_types=_types_by_key(objects[0]) if objects else {},
            lacks_value_key="value" in wanted.open_roles and not _find_value_key(head),
        )
        return Sample(format, names, len(names), rows[:SAMPLE_ROWS], types)

    def also_fits(self, file: InputFile, layout: Layout) -> bool:
        first = next(_objects(text.sample(file)), None)
        return first is not None and _types_by_key(first) == self.first_types

    def read(self, piece: Piece, rows: int) -> Iterator[Raw]:
        for chunk in text.chunks(piece, rows):
            yield self._parse(chunk, piece.layout)

    def read_together(self, pieces: Sequence[Piece], rows: int) -> Iterator[Raw]:
        yield self._parse(b"".join(text.whole(piece.layout.file) for piece in pieces), pieces[0].layout)

    def _parse(self, chunk: bytes, layout: Layout) -> Raw:
        late_key = _find_value_key(chunk) if self.lacks_value_key and "value" not in layout.positions else None
        if late_key:
            raise Unreadable(
                f"is {late_key!r}, which the first lines lack, the value? Give --rating-column {late_key!r}, or none",
                text.line_at(chunk, chunk.index(f'"{late_key}"'.encode())),
            )
        types = {role: layout.types[position] for role, position in layout.positions.items()}
        # A float cannot hold a long id exactly, so such ids are taken from the text.
        if all(types.get(role) != pa.float64() for role in ID_ROLES):
            with suppress(pa.ArrowInvalid):
                return _parse_with_arrow(chunk, layout, types)
        return _parse_line_by_line(chunk, layout)


def _objects(chunk: bytes) -> Iterator[dict[str, Any]]:
    for line in chunk.splitlines():
        try:
            found = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(found, dict):
            yield found


def _types_by_key(found: dict[str, Any]) -> dict[str, type]:
    return {key: type(value) for key, value in found.items()}


def _arrow_type(types: set[type]) -> pa.DataType:
    types = types - {type(None)}
    if types == {int}:
        return pa.int64()
    if types <= {int, float}:
        return pa.float64()
    return pa.bool_() if types == {bool} else pa.string()


def _find_value_key(chunk: bytes) -> str | None:
    """A key that has one of the usual names of a value."""
    if not pc.match_substring_regex(pa.scalar(chunk), _VALUE_KEY).as_py():  # Arrow searches much faster than Python.
        return None
    return next(re.finditer(_VALUE_KEY, chunk.decode()))["key"]


def _numbered_lines(chunk: bytes) -> list[tuple[int, str]]:
    return [(number, line.decode()) for number, line in enumerate(chunk.splitlines(), 1) if line.strip()]


def _parse_with_arrow(chunk: bytes, layout: Layout, types: dict[str, pa.DataType]) -> Raw:
    schema = pa.schema({layout.name(role): kind for role, kind in types.items()})
    table = pa.json.read_json(
        pa.BufferReader(chunk),
        pa.json.ReadOptions(use_threads=False, block_size=2 * text.MAX_LINE),
        pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )
    lines: list[tuple[int, str]] = []

    def locate(row: int) -> tuple[int, str]:
        if not lines:
            lines.extend(_numbered_lines(chunk))
        return lines[min(row, len(lines) - 1)]  # Arrow also takes two objects on one line.

    return Raw(table.rename_columns(list(types)), text.count_line_ends(chunk), locate)


class _Constant(str):
    """NaN or Infinity, which is how Python writes a missing number into JSON."""


def _parse_line_by_line(chunk: bytes, layout: Layout) -> Raw:
    """For mixed types and broken lines, at which Arrow's reader gives up. Every cell becomes text."""
    rows = []
    good_lines = []
    faults = []
    for number, line in _numbered_lines(chunk):
        try:
            found = json.loads(line, parse_int=str, parse_float=str, parse_constant=_Constant)
            rows.append({role: _as_text(found.get(layout.name(role)), role) for role in layout.positions})
            good_lines.append((number, line))
        except (ValueError, AttributeError, RecursionError):
            faults.append(Fault(number, "the line is not a JSON object of plain numbers and text", line))
    table = pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(layout.positions, pa.string())))
    return Raw(table, text.count_line_ends(chunk), good_lines.__getitem__, faults)


def _as_text(cell: Any, role: str) -> str | None:
    if cell is None or (isinstance(cell, _Constant) and role in ID_ROLES):
        return None
    if isinstance(cell, bool) and role not in ID_ROLES:
        return str(cell).lower()
    is_attribute = role not in ROLES
    if is_attribute and isinstance(cell, list):
        cell = SEVERAL_VALUES.join(map(str, cell))
    if is_attribute and isinstance(cell, dict):
        return None
    if not isinstance(cell, str):
        raise ValueError(cell)
    return cell.encode().decode()  # This raises for half of a surrogate pair.
