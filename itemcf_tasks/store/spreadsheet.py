"""Keeps users' text from becoming a formula when a CSV file is opened in a spreadsheet."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
# A number such as -7 starts like a formula, but is harmless.
_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"


def as_text(cell: str) -> str:
    """The cell, with a leading apostrophe if a spreadsheet would take it for a formula."""
    is_formula = re.search(_FORMULA, cell) and not re.search(_NUMBER, cell)
    return f"'{cell}" if is_formula else cell


def formulas(cells: pa.Array) -> pa.Array:
    """For each cell of text, whether a spreadsheet would take it for a formula."""
    starts_like_one = pc.match_substring_regex(cells, _FORMULA)
    if not pc.any(starts_like_one).as_py():
        return starts_like_one
    return pc.and_not(starts_like_one, pc.match_substring_regex(cells, _NUMBER))


def column_as_text(cells: pa.Array) -> pa.Array:
    """`as_text` for a whole column."""
    is_formula = formulas(cells)
    if not pc.any(is_formula).as_py():
        return cells
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
