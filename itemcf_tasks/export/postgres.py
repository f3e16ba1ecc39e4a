"""Export to PostgreSQL.

The rows are replaced inside the existing table. So all that its owner has set stays in force (grants, row-level
security, indexes, views, triggers and publications), and readers do not wait. The mark is in the table's comment.
"""

import re
import time
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import sql
from psycopg.errors import LockNotAvailable

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.export.table import MARK, Content, Export, quoted
from itemcf_tasks.export.text import csv_lines

Connection = psycopg.Connection[Any]

_LOCK_TRIES = 30


def write(url: str, export: Export) -> int | None:
    _check_url(url)
    try:
        with psycopg.connect(url) as connection:
            return _replace(connection, export)
    except psycopg.OperationalError as error:
        raise OSError(f"PostgreSQL: {error}") from None
    except psycopg.Error as error:
        raise export.refusal(f"PostgreSQL says: {error}") from None


def _check_url(url: str) -> None:
    """libpq's own complaints about a URL would print the password, or the part of it that it takes for a host."""
    if url.count("@") > 1 or re.match(r"postgresql://[^@]*/[^@]*@", url):
        raise ItemcfError("write @ and / in the password as %40 and %2F, or set PGPASSWORD")
    try:
        psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:
        raise ItemcfError("the URL is not postgresql://user:password@host:port/database, percent-encoded") from None


def _replace(connection: Connection, export: Export) -> int | None:
    names = export.table.split(".", 1)
    table = quoted(*names)
    # Whatever the server's default is, the DELETE must see the rows of an export that this one has waited for.
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"itemcf {names[-1]}"])
    # If a policy applies to this role, fail. The DELETE would otherwise leave behind the rows that it cannot see.
    connection.execute("SET LOCAL row_security = off")

    comment = _comment(connection, table)
    content = export.content(comment)
    if content is None:
        return None
    if comment is None:
        connection.execute(f"CREATE TABLE {table} ({content.definition})")
        count = _copy(connection, table, content, freeze=True)
        _add_key(connection, table, content)
    else:
        _refuse_if_referenced(connection, table, export)
        changes = _column_changes(connection, table, export, content)
        if changes:
            _lock_between_readers(connection, table)
        connection.execute(f"DELETE FROM ONLY {table}")
        for change in changes:
            connection.execute(f"ALTER TABLE {table} {change}")
        count = _copy(connection, table, content, freeze=False)

    new_comment = MARK.sub(content.mark, comment) if comment else content.mark
    connection.execute(f"COMMENT ON TABLE {table} IS {sql.quote(new_comment, connection)}")
    connection.execute(f"ANALYZE {table}")
    return count


def _comment(connection: Connection, table: str) -> str | None:
    """The table's comment, which may be empty, or None if there is no such table."""
    query = "SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class WHERE oid = to_regclass(%s)"
    found = connection.execute(query, [table]).fetchone()
    return found[0] if found else None


def _copy(connection: Connection, table: str, content: Content, freeze: bool) -> int:
    """Frozen rows are visible even to a reader whose snapshot is older. Only a new table can be loaded that way."""
    columns = ", ".join(map(quoted, content.schema.names))
    statement = f"COPY {table} ({columns}) FROM STDIN (FORMAT csv, FREEZE {freeze}, ENCODING 'UTF8')"
    with connection.cursor() as cursor:
        with cursor.copy(statement) as copy:
            for rows in content.tables:
                copy.write(memoryview(csv_lines(rows, reader="program")).cast("B"))
        return cursor.rowcount


def _add_key(connection: Connection, table: str, content: Content) -> None:
    """Logical replication needs a primary key, or else whole rows, to say which rows an export has deleted."""
    if content.is_result:
        connection.execute(f"ALTER TABLE {table} ADD PRIMARY KEY ({content.key})")
    else:
        connection.execute(f"CREATE INDEX ON {table} ({content.key})")
        connection.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")


def _refuse_if_referenced(connection: Connection, table: str, export: Export) -> None:
    """A foreign key could carry the DELETE on into another table."""
    query = "SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'f' AND confrelid = to_regclass(%s)"
    found = connection.execute(query, [table]).fetchone()
    if found:
        raise export.refusal(f"the table {found[0]} has a foreign key to its rows")


def _column_changes(connection: Connection, table: str, export: Export, content: Content) -> list[str]:
    """The ALTER TABLE actions that the new rows need, as when ids that were all numbers have become text."""
    query = """
        SELECT attname, atttypid::regtype::text, typcategory = 'N', atthasdef OR attidentity != ''
        FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
        WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped
    """
    wanted = content.column_types
    changes = []
    for name, kind, is_number, fills_itself in connection.execute(query, [table]).fetchall():
        wanted_kind = wanted.pop(name, None)
        if wanted_kind is None and not fills_itself:
            raise export.refusal(f"the export has no values for its column {name}")
        if wanted_kind == "text" and is_number:
            if kind != "bigint":  # The owner has chosen this type.
                raise export.refusal(f"its column {name} is of type {kind}, and the new values are text")
            changes.append(f"ALTER COLUMN {quoted(name)} TYPE text")
    return changes + [f"ADD COLUMN {quoted(name)} {kind}" for name, kind in wanted.items()]


def _lock_between_readers(connection: Connection, table: str) -> None:
    """New readers queue behind a waiting lock, so wait only briefly for an open transaction, and then try again."""
    connection.execute("SET LOCAL lock_timeout = '1s'")
    for _ in range(_LOCK_TRIES):
        with suppress(LockNotAvailable), connection.transaction():
            connection.execute(f"LOCK TABLE ONLY {table} IN ACCESS EXCLUSIVE MODE")
            return
        time.sleep(1)
    raise OSError(f"PostgreSQL: the columns of {table} must change, but an open transaction keeps reading it")
