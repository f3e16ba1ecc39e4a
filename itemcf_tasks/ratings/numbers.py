"""Values: with a decimal point or a decimal comma, or as true and false."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks.arrays import Array

LARGEST = 1e15
_GROUPED = r"[1-9]\d{0,2}(%s\d{3})+"
_POINT = r"[-+]?((\d+|" + _GROUPED % "," + r")(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
_COMMA = r"[-+]?((\d+|" + _GROUPED % r"[. \xa0]" + r")(,\d*)?|,\d+)([eE][-+]?\d+)?"
_EITHER = r"[-+]?[1-9]\d{0,2}%s\d{3}"  # 1,234 is about one, or about a thousand
_TRUE, _FALSE = "(?i:true|t|yes|y)", "(?i:false|f|no|n)"


@dataclass(frozen=True)
class ValueRules:
    decimal: str | None = None
    may_group_by_point: bool = False  # until the decimal mark is known, 1.000 may be a thousand
    is_boolean: bool = False

    @property
    def doubts_points(self) -> bool:
        return self.may_group_by_point and self.decimal is None

    @property
    def is_plain(self) -> bool:
        """Whether whatever Arrow reads as a float is that float."""
        return self.decimal != "comma" and not self.doubts_points


def is_number(text: str) -> bool:
    return bool(re.fullmatch(_POINT, text) or re.fullmatch(_COMMA, text))


def is_ambiguous(text: str) -> bool:
    return bool(re.fullmatch(_EITHER % "[.,]", text))


def are_booleans(cells: list[str]) -> bool:
    return sum(bool(re.fullmatch(f"{_TRUE}|{_FALSE}", cell)) for cell in cells) > len(cells) / 2


def decimal_mark(cells: list[str]) -> str | None:
    """The mark that the cells show, if any of them can be read in only one way."""
    readings = {(bool(re.fullmatch(_POINT, cell)), bool(re.fullmatch(_COMMA, cell))) for cell in cells}
    point, comma = (True, False) in readings, (False, True) in readings
    if cells and not comma and all("." in cell for cell in cells):  # a thousands mark would spare the small values
        return "point"
    return None if point == comma else "point" if point else "comma"


def parse(column: pa.ChunkedArray, rules: ValueRules) -> Array:
    """NaN where a cell is no number. An empty cell is 1."""
    if column.type != pa.string():
        return column.cast(pa.float64(), safe=False).fill_null(1.0).to_numpy()
    if rules.is_plain and not rules.is_boolean:
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.float64()).fill_null(1.0).to_numpy()
    encoded = column.fill_null("").dictionary_encode().combine_chunks()
    texts = pc.utf8_trim_whitespace(encoded.dictionary)
    with_point = _read(texts, _POINT, pc.replace_substring(texts, ",", ""))
    with_comma = _read(
        texts, _COMMA, pc.replace_substring(pc.replace_substring_regex(texts, r"[. \xa0]", ""), ",", ".")
    )
    first, second = (with_comma, with_point) if rules.decimal == "comma" else (with_point, with_comma)
    values = np.where(np.isnan(first), second, first)
    if rules.decimal is None:
        values[_matching(texts, _EITHER % ",")] = np.nan
    if rules.doubts_points and not (np.isnan(with_comma) & ~np.isnan(with_point)).any():
        values[_matching(texts, _EITHER % r"\.")] = np.nan
    if rules.is_boolean:
        values[_matching(texts, _TRUE)], values[_matching(texts, _FALSE)] = 1.0, 0.0
    values[_matching(texts, "")] = 1.0
    return values.take(encoded.indices.to_numpy())


def _matching(texts: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(texts, f"^({pattern})$").to_numpy(zero_copy_only=False)


def _read(texts: pa.Array, pattern: str, plain: pa.Array) -> Array:
    return pc.if_else(_matching(texts, pattern), plain, "nan").cast(pa.float64()).to_numpy()
