"""The formats of files. Each parses rows into columns by role, and leaves what the cells mean to `cleaning`."""

from itemcf_tasks.ratings.formats.base import Format
from itemcf_tasks.ratings.formats.delimited import Delimited
from itemcf_tasks.ratings.formats.json_lines import JsonLines
from itemcf_tasks.ratings.formats.parquet import Parquet

# A file has the first format that recognises it. Delimited text takes whatever is left.
FORMATS: list[type[Format]] = [Parquet, JsonLines, Delimited]
