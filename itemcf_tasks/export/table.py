"""What is to go into a database table, and the mark that says that the table is ours and which run it holds."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

import pyarrow as pa

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store.ledger import Entry

MARK = re.compile(r"Exported by itemcf: run \w+, cut-off (?P<cutoff>\S+);")
NUMBER_TYPES = {"int64": "bigint", "int32": "integer", "float": "real", "double": "double precision"}


@dataclass(frozen=True)
class Content:
    """The new rows of a table."""

    mark: str
    schema: pa.Schema
    tables: Iterator[pa.Table]
    is_result: bool

    @property
    def column_types(self) -> dict[str, str]:
        """The SQL type of each column."""
        return {field.name: NUMBER_TYPES.get(str(field.type), "text") for field in self.schema}

    @property
    def definition(self) -> str:
        """The columns, as CREATE TABLE lists them."""
        return ", ".join(f"{quoted(name)} {kind}" for name, kind in self.column_types.items())

    @property
    def key(self) -> str:
        """The columns by which rows are looked up: the first, such as the user, and the rank if there is one."""
        return ", ".join(quoted(name) for name in (self.schema.names[0], "rank") if name in self.schema.names)


@dataclass(frozen=True)
class Export:
    """A request to bring a table in line with a run.

    `table` may be `schema.table` on PostgreSQL. `source` is called only once the table is locked, so that of two
    exports that overlap, the later one also finds the later run. With `keep_newer`, a table that already holds this
    run or a newer one is left as it is. `is_result` is false for a job's output, whose key may repeat.
    """

    table: str
    source: Callable[[], tuple[Entry, Iterator[pa.Table]]]
    keep_newer: bool = False
    is_result: bool = True

    def content(self, comment: str | None) -> Content | None:
        """What to write, or None to leave the table as it is. `comment` is None if the table does not exist."""
        old_mark = MARK.search(comment or "")
        if comment is not None and not old_mark:
            raise ItemcfError(
                f"the table {self.table} was not created by itemcf, so it is not replaced: choose another"
            )
        entry, tables = self.source()
        new_mark = f"Exported by itemcf: run {entry.run}, cut-off {entry.cutoff.isoformat()};"
        if old_mark and self.keep_newer:
            is_newer = datetime.fromisoformat(old_mark["cutoff"]) > (entry.until or entry.cutoff)
            if is_newer or old_mark[0] == new_mark:
                return None
        first = next(tables, None)
        if first is None:
            raise ItemcfError("there are no rows to export")
        return Content(new_mark, first.schema, chain([first], tables), self.is_result)

    def refusal(self, reason: str) -> ItemcfError:
        return ItemcfError(f"the table {self.table} is left as it is, because {reason}")


def quoted(*names: str) -> str:
    """An SQL identifier, or several joined by dots."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)
