"""Keeps users' text from becoming a formula when a CSV is opened in a spreadsheet."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"


def as_text(cell: str) -> str:
    return f"'{cell}" if re.search(_FORMULA, cell) and not re.search(_NUMBER, cell) else cell


def column_as_text(cells: pa.Array) -> pa.Array:
    is_risky = pc.match_substring_regex(cells, _FORMULA)
    if not pc.any(is_risky).as_py():
        return cells
    is_risky = pc.and_not(is_risky, pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(is_risky, pc.binary_join_element_wise("'", cells, ""), cells)
