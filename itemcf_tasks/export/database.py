"""Replaces a database table in one transaction. A mark on the table says that it is ours, and which run it holds."""

import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from importlib.util import find_spec
from itertools import chain
from typing import Any

import pyarrow as pa

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.export.text import csv_lines
from itemcf_tasks.store.ledger import Entry

_MARK = re.compile(r"Exported by itemcf: run \w+, cut-off (\S+);")
_DROP_TRIES = 30
_TYPES = {"int64": "bigint", "int32": "integer", "float": "real", "double": "double precision"}


@dataclass(frozen=True)
class Export:
    table: str  # may be `schema.table` on PostgreSQL
    # Called once the table is locked, so that of two exports the later one also has the later run.
    source: Callable[[], tuple[Entry, Iterator[pa.Table]]]
    keep_newer: bool = False

    def rows(self, mark: str | None) -> tuple[str, pa.Schema, Iterator[pa.Table]] | None:
        """The new mark and content, given the existing table's mark; None leaves the table as it is."""
        found = _MARK.search(mark or "")
        if mark is not None and not found:
            raise ItemcfError(
                f"the table {self.table} was not created by itemcf, so it is not replaced: choose another"
            )
        entry, tables = self.source()
        new = f"Exported by itemcf: run {entry.run}, cut-off {entry.cutoff.isoformat()};"
        if found and self.keep_newer:
            is_newer = datetime.fromisoformat(found[1]) > (entry.until or entry.cutoff)
            if is_newer or found[0] == new:
                return None
        if (first := next(tables, None)) is None:
            raise ItemcfError("there are no rows to export")
        return new, first.schema, chain([first], tables)


def is_database(target: str) -> bool:
    return bool(re.match(r"(postgres(ql)?|sqlite)(\+\w+)?://", target))


def write(url: str, export: Export) -> int | None:
    """The rows written, or None where the table was left as it was."""
    if url.startswith("sqlite"):
        try:
            return _to_sqlite(url.partition("://")[2].removeprefix("/"), export)
        except sqlite3.DatabaseError as error:
            raise (OSError if "locked" in str(error) else ItemcfError)(f"SQLite: {error}") from None
    if not find_spec("psycopg"):
        raise ItemcfError("export to PostgreSQL needs the postgres extra: install itemcf again as 'itemcf[postgres]'")
    import psycopg

    url = "postgresql://" + url.partition("://")[2]
    if url.count("@") > 1 or re.match(
        r"postgresql://[^@]*/[^@]*@", url
    ):  # libpq would take part of it for a host, and print it
        raise ItemcfError("write @ and / in the password as %40 and %2F, or set PGPASSWORD")
    try:
        psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:  # its message quotes the password
        raise ItemcfError("the URL is not postgresql://user:password@host:port/database, percent-encoded") from None
    try:
        return _to_postgres(url, export)
    except psycopg.Error as error:
        raise (OSError if isinstance(error, psycopg.OperationalError) else ItemcfError)(
            f"PostgreSQL: {error}"
        ) from None


def _quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _definition(schema: pa.Schema) -> str:
    return ", ".join(f"{_quoted(field.name)} {_TYPES.get(str(field.type), 'text')}" for field in schema)


def _key(schema: pa.Schema) -> str:
    return ", ".join(_quoted(name) for name in (schema.names[0], "rank") if name in schema.names)


def _to_postgres(url: str, export: Export) -> int | None:
    import psycopg

    *space, name = export.table.split(".", 1)
    table, staging = _quoted(*space, name), _quoted(*space, f"itemcf_new_{name}"[:63])
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"itemcf {name}"])
        query = "SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class WHERE oid = to_regclass(%s)"
        (mark,) = cursor.execute(query, [table]).fetchone() or (None,)
        if (content := export.rows(mark)) is None:
            return None
        new_mark, schema, tables = content
        cursor.execute(f"CREATE TABLE {staging} ({_definition(schema)})")
        # Frozen rows are visible to a reader whose snapshot is older, who would else find the new table empty.
        with cursor.copy(f"COPY {staging} FROM STDIN (FORMAT csv, FREEZE, ENCODING 'UTF8')") as copy:
            for rows in tables:
                copy.write(memoryview(csv_lines(rows, for_spreadsheets=False)).cast("B"))
        count = cursor.rowcount
        cursor.execute(f"CREATE INDEX ON {staging} ({_key(schema)})")
        cursor.execute(f"ANALYZE {staging}")
        cursor.execute(f"COMMENT ON TABLE {staging} IS '{new_mark}'")
        grants = (
            "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
            "FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass(%s)"
        )
        for privilege, role in cursor.execute(grants, [table]).fetchall():
            cursor.execute(f"GRANT {privilege} ON {staging} TO {role}")
        _drop_between_readers(connection, table)
        cursor.execute(f"ALTER TABLE {staging} RENAME TO {_quoted(name)}")
    return count


def _drop_between_readers(connection: Any, table: str) -> None:
    """New readers queue behind a waiting DROP, so it waits only briefly for an open transaction, and tries again."""
    from psycopg.errors import LockNotAvailable

    connection.execute("SET LOCAL lock_timeout = '1s'")
    for _ in range(_DROP_TRIES):
        with suppress(LockNotAvailable), connection.transaction():
            connection.execute(f"DROP TABLE IF EXISTS {table}")
            return
        time.sleep(1)
    raise OSError(f"PostgreSQL: an open transaction keeps reading {table}, so it was not replaced")


def _to_sqlite(path: str, export: Export) -> int | None:
    if not path:
        raise ItemcfError("name the database file, as in sqlite:///results.db")
    table, count = _quoted(export.table), 0
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
        connection.execute("PRAGMA cache_spill = OFF")  # a spill would lock readers out until the commit
        connection.execute("BEGIN IMMEDIATE")
        query = "SELECT sql FROM sqlite_master WHERE name = ? COLLATE NOCASE"
        (mark,) = connection.execute(query, [export.table]).fetchone() or (None,)
        if (content := export.rows(mark)) is None:
            return None
        new_mark, schema, tables = content
        connection.execute(f"DROP TABLE IF EXISTS {table}")
        connection.execute(f"CREATE TABLE {table} ({_definition(schema)} /* {new_mark} */)")
        for rows in tables:
            columns = (column if str(column.type) in _TYPES else column.cast(pa.string()) for column in rows.columns)
            values = zip(*(c.to_pylist() if c.null_count else c.to_numpy().tolist() for c in columns), strict=True)
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(schema))})", values)
            count += len(rows)
        connection.execute(f"CREATE INDEX {_quoted(f'itemcf_{export.table}_key')} ON {table} ({_key(schema)})")
        connection.execute("COMMIT")
    return count
