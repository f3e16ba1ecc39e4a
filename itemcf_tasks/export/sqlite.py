"""Export to SQLite. It has no table comments, so the mark is an SQL comment in the table's definition."""

import sqlite3
from contextlib import closing

import pyarrow as pa

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.export.table import NUMBER_TYPES, Content, Export, quoted
from itemcf_tasks.export.text import json_texts


def write(path: str, export: Export) -> int | None:
    if not path:
        raise ItemcfError("name the database file, as in sqlite:///results.db")
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            return _replace(connection, export)
    except sqlite3.DatabaseError as error:
        if "locked" in str(error):
            raise OSError(f"SQLite: {error}") from None
        raise ItemcfError(f"SQLite: {error}") from None


def _replace(connection: sqlite3.Connection, export: Export) -> int | None:
    """The table is created anew, because that is the only way to change its mark."""
    table = quoted(export.table)
    our_index = f"itemcf_{export.table}_key"
    connection.execute("PRAGMA cache_spill = OFF")  # A spill would lock readers out until the commit.
    connection.execute("BEGIN IMMEDIATE")

    query = "SELECT sql FROM sqlite_master WHERE name = ? COLLATE NOCASE"
    found = connection.execute(query, [export.table]).fetchone()
    content = export.content(found[0] if found else None)
    if content is None:
        return None
    for (column,) in connection.execute("SELECT name FROM pragma_table_xinfo(?)", [export.table]).fetchall():
        if column not in content.schema.names:
            raise export.refusal(f"the export has no values for its column {column}")
    owners_statements = _indexes_and_triggers(connection, export.table, except_for=our_index)

    connection.execute(f"DROP TABLE IF EXISTS {table}")
    connection.execute(f"CREATE TABLE {table} ({content.definition} /* {content.mark} */)")
    count = _insert(connection, table, content)
    connection.execute(f"CREATE INDEX {quoted(our_index)} ON {table} ({content.key})")
    for statement in owners_statements:
        connection.execute(statement)
    connection.execute("COMMIT")
    return count


def _indexes_and_triggers(connection: sqlite3.Connection, table: str, except_for: str) -> list[str]:
    """The statements that create them."""
    query = """
        SELECT sql FROM sqlite_master
        WHERE type IN ('index', 'trigger') AND sql IS NOT NULL
            AND tbl_name = ? COLLATE NOCASE AND name != ? COLLATE NOCASE
    """
    return [statement for (statement,) in connection.execute(query, [table, except_for])]


def _insert(connection: sqlite3.Connection, table: str, content: Content) -> int:
    placeholders = ", ".join("?" for _ in content.schema)
    count = 0
    for rows in content.tables:
        columns = [_python_values(column) for column in rows.columns]
        connection.executemany(f"INSERT INTO {table} VALUES ({placeholders})", zip(*columns, strict=True))
        count += len(rows)
    return count


def _python_values(column: pa.ChunkedArray) -> list[object]:
    if pa.types.is_nested(column.type):
        column = json_texts(column)
    elif str(column.type) not in NUMBER_TYPES:
        column = column.cast(pa.string())
    if column.null_count:
        return list(column.to_pylist())
    return list(column.to_numpy(zero_copy_only=False).tolist())  # This is several times quicker than `to_pylist`.
