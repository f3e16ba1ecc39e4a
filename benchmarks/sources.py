"""Reading from PostgreSQL against its own COPY, and from many small files against one."""

import sys
import tempfile
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.measuring import STORE, measure, ours, show
from benchmarks.shapes import FOLDER, MOVIES, generate
from tests import servers

SMALL_FILES = 10_000


def small_files() -> None:
    """Whole runs with the default settings, on 100,000 ratings."""
    table = generate(MOVIES.scaled(0.004))
    for ending, write in {"csv": pa.csv.write_csv, "parquet": pq.write_table}.items():
        with tempfile.TemporaryDirectory(dir=FOLDER) as name:
            folder = Path(name)
            write(table, folder / f"one.{ending}")
            (folder / "many").mkdir()
            for number in range(SMALL_FILES):
                start = number * len(table) // SMALL_FILES
                stop = (number + 1) * len(table) // SMALL_FILES
                write(table[start:stop], folder / f"many/{number:05}.{ending}")
            show(f"one {ending} file", ours(folder / f"one.{ending}", work={}, repeats=3))
            show(f"{SMALL_FILES:,} {ending} files", ours(folder / "many", work={}, repeats=3))


def postgresql() -> None:
    """readRatings alone, on 10M rows, against psql copying the same rows into a file."""
    table = generate(MOVIES.scaled(0.4))
    table = table.set_column(3, "timestamp", table["timestamp"].cast(pa.timestamp("s")))
    with tempfile.TemporaryDirectory(dir=FOLDER) as name, servers.postgres(Path(name, "logs")) as port:
        url = f"postgresql://airflow@127.0.0.1:{port}/postgres"
        dump = Path(name, "events.csv")
        pa.csv.write_csv(table, dump)
        with psycopg.connect(url, autocommit=True) as connection, dump.open("rb") as rows:
            connection.execute("CREATE UNLOGGED TABLE events (user_id int, item_id int, rating real, ts timestamp)")
            with connection.cursor().copy("COPY events FROM STDIN (FORMAT csv, HEADER)") as copy:
                while block := rows.read(1 << 20):
                    copy.write(block)
            connection.execute("VACUUM events")
        psql = servers.program("psql", "/usr/lib/postgresql/*/bin")
        show("PostgreSQL's COPY", measure([psql, url, "-c", f"\\copy events TO '{dump}' (FORMAT csv)"], repeats=3))
        read = [sys.executable, "-c", READ_ONLY, f"{url}#events", STORE]
        show("readRatings from PostgreSQL, with start-up", measure(read, fresh=STORE, repeats=3))


READ_ONLY = """
import sys
from itemcf_tasks.engines import open_engine
from itemcf_tasks.pipeline.plan import Request, make_plan
from itemcf_tasks.pipeline.runner import run_job
from itemcf_tasks.settings import Settings

with open_engine("embedded") as engine:
    plan = make_plan(Request(input=[sys.argv[1]], store=sys.argv[2], settings=Settings()), engine)
    run_job(plan, "readRatings", engine)
"""

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    small_files()
    postgresql()
