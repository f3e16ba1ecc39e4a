"""Replaces the rows of a database table in one transaction, so that a reader sees either the old rows or the new."""

import re
from importlib.util import find_spec

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.export import sqlite
from itemcf_tasks.export.table import Export

__all__ = ["Export", "is_database", "write"]


def is_database(target: str) -> bool:
    return bool(re.match(r"(postgres(ql)?|sqlite)(\+\w+)?://", target))


def write(url: str, export: Export) -> int | None:
    """Return the number of rows written, or None if the table already held this run or a newer one.

    A fault that may pass, such as a lock or a lost connection, is an OSError, so that Airflow retries it.
    """
    scheme, _, address = url.partition("://")
    if scheme.startswith("sqlite"):
        return sqlite.write(address.removeprefix("/"), export)
    if not find_spec("psycopg"):
        raise ItemcfError("export to PostgreSQL needs the postgres extra: install itemcf again as 'itemcf[postgres]'")

    from itemcf_tasks.export import postgres

    return postgres.write(f"postgresql://{address}", export)
