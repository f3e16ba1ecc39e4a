"""Makes Airflow wait for SQLite's write lock where it would otherwise fail at once.

Airflow creates each run of a backfill inside a savepoint, in which it first reads and then writes. SQLite never lets
a transaction that has already read wait for the lock, so if the scheduler writes in between, the backfill fails with
"database is locked". Taking the lock before the savepoint prevents that. It also makes the backfill one transaction,
as it is on PostgreSQL, so the scheduler never sees a part of one.
"""

from sqlalchemy import Connection, Engine, event


def install() -> None:
    """The local stack calls this in each Airflow process, from its airflow_local_settings.py."""
    event.listen(Engine, "savepoint", _lock_before_savepoint)


def _lock_before_savepoint(connection: Connection, _name: str | None) -> None:
    if connection.dialect.name != "sqlite":
        return
    # Python's driver opens a transaction only for a write, so one that is open already holds the lock.
    driver = connection.connection.driver_connection
    if driver is not None and not driver.in_transaction:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
