"""Tables and queries in PostgreSQL and SQLite, streamed through Arrow's ADBC drivers."""

import os
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import quote

import pyarrow as pa

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings.tables.base import Table, import_extra, select
from itemcf_tasks.store.copies import write_copy


@dataclass
class DatabaseTable(Table):
    driver: ClassVar[str]
    extra: ClassVar[str]

    url: str = field(repr=False)  # it may hold a password
    table_or_query: str

    @abstractmethod
    def _connect(self, dbapi: Any) -> Any:
        """A connection that cannot write."""

    @abstractmethod
    def _expression(self, column: str) -> str:
        """The column in a type that the driver can stream."""

    def copy(self, columns: list[str], condition: str | None, prefix: str) -> list[str]:
        with self._run(
            select([self._expression(column) for column in columns], self.table_or_query, condition)
        ) as rows:
            return write_copy(rows, prefix)

    def _as_text(self, expression: str, column: str) -> str:
        return f"CAST({expression} AS text) AS {self.quoted(column)}"

    @contextmanager
    def _run(self, query: str) -> Iterator[pa.RecordBatchReader]:
        dbapi = import_extra(f"{self.driver}.dbapi", self.extra, what=f"a {self.kind}")
        try:
            with self._connect(dbapi) as connection, connection.cursor() as cursor:
                cursor.adbc_statement.set_options(**self._statement_options())
                cursor.execute(query)
                yield cursor.fetch_record_batch()
        except (dbapi.Error, pa.ArrowInvalid) as error:
            cause = " ".join(str(error).split("Query was:")[0].split())
            # A server that is down or busy deserves a retry, and a wrong query or password does not.
            is_passing = any(words in cause for words in _PASSING_FAULTS)
            raise (OSError if is_passing else ItemcfError)(f"the {self.kind} cannot be read: {cause}") from None

    def _statement_options(self) -> dict[str, str]:
        return {}


_PASSING_FAULTS = (
    "Connection refused",
    "timeout expired",
    "closed the connection",
    "terminating connection",
    "the database system is",
    "too many c",
    "conflict with recovery",
    "database is locked",
)


class PostgresTable(DatabaseTable):
    kind = "PostgreSQL table"
    driver = "adbc_driver_postgresql"
    extra = "postgres"

    def sample(self, rows: int) -> pa.Table:
        expressions = [self._expression(column) for column in self._schema.names]
        with self._run(select(expressions, self.table_or_query, limit=rows)) as batches:
            sample = batches.read_all()
        # NUMERIC arrives as text, but an id in it is no more text than one in BIGINT is.
        for position, column in enumerate(sample.column_names):
            if self._type_name(column) == "numeric":
                sample = sample.set_column(position, column, sample[position].cast(pa.binary()))
        return sample

    @cached_property
    def _schema(self) -> pa.Schema:
        with self._run(select(["*"], self.table_or_query, limit=0)) as batches:
            schema = batches.schema
        if len(set(schema.names)) < len(schema):
            raise ItemcfError(f"the query's columns {', '.join(schema.names)} need different names")
        return schema

    def _type_name(self, column: str) -> str | None:
        """PostgreSQL's name of a type that Arrow does not have."""
        return getattr(self._schema.field(column).type, "type_name", None)

    def _expression(self, column: str) -> str:
        kind = self._schema.field(column).type
        if self._type_name(column) == "numeric":
            return self._as_text(f"trim_scale({self.quoted(column)})", column)
        if pa.types.is_primitive(kind) and not pa.types.is_interval(kind):
            return self.quoted(column)
        return self._as_text(self.quoted(column), column)

    def _connect(self, dbapi: Any) -> Any:
        connection = dbapi.connect(self.url)
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
        return connection


class SqliteTable(DatabaseTable):
    kind = "SQLite table"
    driver = "adbc_driver_sqlite"
    extra = "sqlite"

    def sample(self, rows: int) -> pa.Table:
        with self._run(select(["*"], self.table_or_query, limit=rows)) as batches:
            return batches.read_all()

    def _expression(self, column: str) -> str:
        # Each of SQLite's cells has a type of its own, and the driver fails at one that its first batch did not show.
        return f"COALESCE(CAST({self.quoted(column)} AS text), '') AS {self.quoted(column)}"

    def _statement_options(self) -> dict[str, str]:
        return {"adbc.sqlite.query.batch_rows": str(1 << 17)}

    def _connect(self, dbapi: Any) -> Any:
        path = self.url.removeprefix("sqlite:///")
        if not os.path.isfile(path):
            raise ItemcfError(f"there is no SQLite database at {path}")
        return dbapi.connect(f"file:{quote(path)}?mode=ro")
