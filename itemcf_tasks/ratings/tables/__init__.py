"""Tables and queries as input. Each is copied into the run once, as Parquet, and then read like any file."""

from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.ratings.tables.base import Table
from itemcf_tasks.ratings.tables.database import PostgresTable, SqliteTable
from itemcf_tasks.ratings.tables.delta import DeltaTable
from itemcf_tasks.ratings.tables.spark import SparkTable
from itemcf_tasks.settings.inputs import url_of


def open_table(source: Source, engine: Engine) -> Table:
    scheme, _, rest = source.uri.partition(":")
    if scheme == "delta":
        return DeltaTable(rest, source.version)
    if scheme == "spark":
        return SparkTable(rest, engine)
    address, _, table_or_query = source.uri.partition("#")
    url = url_of(address)
    if url.startswith("airflow:"):
        raise ItemcfError("only the DAG can use an Airflow connection: give the database's URL here")
    if not table_or_query:
        raise ItemcfError("name a table or a SELECT query after #, as in sqlite:///shop.db#orders")
    return SqliteTable(url, table_or_query) if url.startswith("sqlite:") else PostgresTable(url, table_or_query)
