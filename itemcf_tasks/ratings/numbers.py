"""Values: with a decimal point or a decimal comma, or as true and false."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks.arrays import Array

LARGEST = 1e15
_GROUPED = r"[1-9]\d{0,2}(%s\d{3})+"  # digits in threes, with the given mark between them
_WITH_POINT = r"[-+]?((\d+|" + _GROUPED % "," + r")(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
_WITH_COMMA = r"[-+]?((\d+|" + _GROUPED % r"[. \xa0]" + r")(,\d*)?|,\d+)([eE][-+]?\d+)?"
_EITHER = r"[-+]?[1-9]\d{0,2}%s\d{3}"  # 1,234 is about one, or about a thousand
_TRUE = "(?i:true|t|yes|y)"
_FALSE = "(?i:false|f|no|n)"


@dataclass(frozen=True)
class ValueRules:
    decimal: str | None = None  # "point" or "comma", if it is known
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
    return bool(re.fullmatch(_WITH_POINT, text) or re.fullmatch(_WITH_COMMA, text))


def is_ambiguous(text: str) -> bool:
    return bool(re.fullmatch(_EITHER % "[.,]", text))


def are_booleans(cells: list[str]) -> bool:
    return sum(bool(re.fullmatch(f"{_TRUE}|{_FALSE}", cell)) for cell in cells) > len(cells) / 2


def decimal_mark(cells: list[str]) -> str | None:
    """The mark that the cells show, if any of them can be read in only one way."""
    has_point = any(re.fullmatch(_WITH_POINT, cell) and not re.fullmatch(_WITH_COMMA, cell) for cell in cells)
    has_comma = any(re.fullmatch(_WITH_COMMA, cell) and not re.fullmatch(_WITH_POINT, cell) for cell in cells)
    if has_comma:
        return None if has_point else "comma"
    # If the point marked thousands, the small values would have none.
    if has_point or (cells and all("." in cell for cell in cells)):
        return "point"
    return None


def parse(column: pa.ChunkedArray, rules: ValueRules) -> Array:
    """A float64 for each cell: NaN where it is no number, and 1 where it is empty."""
    if column.type != pa.string():
        return column.cast(pa.float64(), safe=False).fill_null(1.0).to_numpy()
    if rules.is_plain and not rules.is_boolean:
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.float64()).fill_null(1.0).to_numpy()
    encoded = column.fill_null("").dictionary_encode().combine_chunks()
    return _parse_texts(pc.utf8_trim_whitespace(encoded.dictionary), rules).take(encoded.indices.to_numpy())


def _parse_texts(texts: pa.Array, rules: ValueRules) -> Array:
    without_commas = pc.replace_substring(texts, ",", "")
    with_point = _read(texts, _WITH_POINT, without_commas)
    without_grouping = pc.replace_substring_regex(texts, r"[. \xa0]", "")
    with_comma = _read(texts, _WITH_COMMA, pc.replace_substring(without_grouping, ",", "."))
    if rules.decimal == "comma":
        values = np.where(np.isnan(with_comma), with_point, with_comma)
    else:
        values = np.where(np.isnan(with_point), with_comma, with_point)

    if rules.decimal is None:
        values[_matching(texts, _EITHER % ",")] = np.nan
    shows_decimal_point = (np.isnan(with_comma) & ~np.isnan(with_point)).any()
    if rules.doubts_points and not shows_decimal_point:
        values[_matching(texts, _EITHER % r"\.")] = np.nan
    if rules.is_boolean:
        values[_matching(texts, _TRUE)] = 1.0
        values[_matching(texts, _FALSE)] = 0.0
    values[_matching(texts, "")] = 1.0
    return values


def _matching(texts: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(texts, f"^({pattern})$").to_numpy(zero_copy_only=False)


def _read(texts: pa.Array, pattern: str, plain: pa.Array) -> Array:
    """The floats of `plain`, which holds the texts as Arrow takes them, and NaN where a text does not match."""
    return pc.if_else(_matching(texts, pattern), plain, "nan").cast(pa.float64()).to_numpy()
