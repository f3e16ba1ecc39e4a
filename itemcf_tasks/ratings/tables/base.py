"""What a table is: something that gives a sample, and copies some of its columns into files."""

import importlib
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import pyarrow as pa

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings.inputs import is_query


class Table(ABC):
    kind: ClassVar[str]

    @abstractmethod
    def sample(self, rows: int) -> pa.Table:
        """Some rows, with all the columns."""

    @abstractmethod
    def copy(self, columns: list[str], condition: str | None, prefix: str) -> list[str]:
        """Write these columns of the rows that meet an SQL condition, and return the Parquet files' paths."""

    def quoted(self, column: str) -> str:
        return '"' + column.replace('"', '""') + '"'


def select(expressions: list[str], table_or_query: str, condition: str | None = None, limit: int | None = None) -> str:
    """A user's query is only ever run as a subquery, which cannot be a statement of another kind."""
    relation = table_or_query
    if is_query(table_or_query):
        # The line break ends any comment on the query's last line.
        relation = f"({table_or_query.rstrip().removesuffix(';')}\n) AS input"
    query = f"SELECT {', '.join(expressions)} FROM {relation}"
    if condition:
        query += f" WHERE {condition}"
    if limit is not None:
        query += f" LIMIT {limit}"
    return query


def import_extra(module: str, extra: str, what: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ItemcfError(
            f"reading {what} needs the {extra} extra: install itemcf again as 'itemcf[{extra}]'"
        ) from None
