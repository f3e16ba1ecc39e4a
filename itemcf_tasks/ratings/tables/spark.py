"""A table of Spark's catalogue, or a query, which Spark reads itself."""

from dataclasses import dataclass

import pyarrow as pa

from itemcf_tasks.engines import Engine
from itemcf_tasks.ratings.tables.base import Table, select


@dataclass(frozen=True)
class SparkTable(Table):
    kind = "Spark table"

    table_or_query: str
    engine: Engine

    def sample(self, rows: int) -> pa.Table:
        return self.engine.query(select(["*"], self.table_or_query, limit=rows))

    def copy(self, columns: list[str], condition: str | None, prefix: str) -> list[str]:
        query = select([self.quoted(column) for column in columns], self.table_or_query, condition)
        return self.engine.save_query(query, prefix)

    def quoted(self, column: str) -> str:
        return "`" + column.replace("`", "``") + "`"
