"""Ratings in tables: Delta, Spark's catalogue, PostgreSQL and SQLite."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import urlsplit

import deltalake
import psycopg
import pyarrow as pa
import pytest

from itemcf_tasks.engines import open_engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.orchestration.processes import free_port
from itemcf_tasks.orchestration.stack import AIRFLOW, Stack
from itemcf_tasks.pipeline.plan import Request, make_plan
from itemcf_tasks.pipeline.runner import run_job
from itemcf_tasks.settings import make_settings
from itemcf_tasks.settings.config import Deployment
from tests import servers
from tests.forms import events, read_rows
from tests.support import ITEMCF, assert_same, itemcf, random_events, run, table, write

EVENTS = random_events(count=1500, days=30)
COLUMNS = ("user_id", "item_id", "rating", "created_at")
RECORDS = [(user, item, value, datetime.fromtimestamp(time, UTC)) for user, item, value, time in EVENTS]
MID_JANUARY = ("--as-of", "2026-01-15", "--window", 7)


def as_arrow(records):
    return pa.table(list(zip(*records, strict=True)), COLUMNS)


@pytest.fixture(scope="module")
def from_csv(tmp_path_factory):
    """Stores from the same events as CSV: all of them, and one week."""
    folder = tmp_path_factory.mktemp("csv")
    return {(): run(folder, EVENTS), MID_JANUARY: run(folder, EVENTS, *MID_JANUARY, name="week")}


@pytest.fixture
def assert_like_csv(from_csv, tmp_path):
    def check(name, *flags, is_cut_at_source=True):
        for dates, expected in from_csv.items():
            store = tmp_path / f"store{len(dates)}"
            said = itemcf("run", name, "-o", store, *flags, *dates).err
            assert events(store) == events(expected)
            assert_same(table(store), table(expected))
            assert (" of 1,500 rows" in said) != (bool(dates) and is_cut_at_source)
            assert not list(store.glob("work/**/table-*"))

    return check


@pytest.fixture
def delta(tmp_path):
    """The events, after a delete, an update and a compaction."""
    folder = tmp_path / "lake/events"
    erased = [(999, item, 5.0, RECORDS[0][3]) for item in range(20)]
    misrated = [(user, item, value + 100, time) for user, item, value, time in RECORDS[:500]]
    for records in (misrated + erased, RECORDS[500:1000], RECORDS[1000:]):
        deltalake.write_deltalake(folder, as_arrow(records), mode="append")
    changed = deltalake.DeltaTable(folder)
    changed.delete("user_id = 999")
    changed.update({"rating": "rating - 100"}, predicate="rating > 100")
    changed.optimize.compact()
    return folder


def test_a_delta_table_gives_its_current_rows(delta, assert_like_csv):
    assert_like_csv(delta)


@pytest.mark.slow
def test_a_delta_table_is_read_on_spark_too(delta, from_csv, spark, tmp_path):
    itemcf("run", delta, "-o", tmp_path / "store", "--engine", "spark", "--end-phase", 0)
    assert events(tmp_path / "store") == events(from_csv[()])


def test_a_delta_table_is_found_in_a_folder_and_a_part_of_one_is_refused(delta, tmp_path):
    assert "1 table: Delta table; user = user_id" in itemcf("run", delta.parent, "-o", tmp_path / "store").err
    assert len(read_rows(tmp_path / "store")) == len(EVENTS)
    for part in (delta / "*.parquet", delta.parent / "*/*.parquet", next(delta.glob("*.parquet"))):
        assert f"name the whole table, {delta}" in itemcf("run", part, "-o", tmp_path / "store", ok=False).err


def test_a_partitioned_delta_table_keeps_its_text_ids_and_takes_its_dates_from_the_partitions(tmp_path):
    days = [date(2026, 1, day) for day in (1, 2, 3, 20)]
    rows = pa.table({"user": ["007", "007", "8", "8"], "sku": ["a", "b", "a", "c"], "date": days})
    deltalake.write_deltalake(tmp_path / "events", rows, partition_by=["date"])
    ran = itemcf("run", tmp_path / "events", "-o", tmp_path / "store", "--as-of", "2026-01-03", "--end-phase", 0)
    assert "Used 2 of 3 rows" in ran.err
    assert sorted((row["user"], row["item"], row["time"][:10]) for row in read_rows(tmp_path / "store")) == [
        ("007", "a", "2026-01-01"),
        ("007", "b", "2026-01-02"),
    ]


def test_a_run_is_pinned_to_one_version_of_a_delta_table(delta, tmp_path):
    request = Request(input=[str(delta)], store=str(tmp_path / "store"), settings=make_settings())
    with open_engine("embedded") as engine:
        earlier = make_plan(request, engine)
        assert make_plan(request, engine).run_id == earlier.run_id
        deltalake.write_deltalake(delta, as_arrow(RECORDS[:7]), mode="append")
        plans = (earlier, make_plan(request, engine))
        assert [run_job(plan, "readRatings", engine).output.artifact.rows_used for plan in plans] == [1500, 1507]


def test_without_its_extra_a_delta_table_is_refused(delta, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "'itemcf[delta]'" in itemcf("run", delta, "-o", tmp_path / "store", ok=False).err


@pytest.mark.parametrize("named", ["table", "table/data", "."])
@pytest.mark.parametrize(
    ("kind", "log"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
def test_iceberg_and_hudi_are_refused_by_name(tmp_path, kind, log, named):
    write(tmp_path / "table/data/part-0.csv", EVENTS)
    write(tmp_path / "table" / log, [["{}"]])
    said = itemcf("run", tmp_path / named, "-o", tmp_path / "store", ok=False).err
    assert f"{kind}'s format" in said
    assert "spark:TABLE" in said


@pytest.mark.slow
def test_spark_reads_a_table_of_its_catalogue_and_a_query(spark, assert_like_csv, tmp_path):
    session = spark.session
    session.sql(f"CREATE DATABASE shop LOCATION '{tmp_path}/warehouse'")
    try:
        session.createDataFrame(as_arrow(RECORDS)).repartition(3).write.saveAsTable("shop.events")
        assert_like_csv("spark:shop.events", "--engine", "spark")
        flags = ["-o", tmp_path / "store", "--end-phase", 0]
        query = "spark:SELECT user_id, item_id FROM shop.events WHERE rating = 5;"
        itemcf("run", query, *flags, "--engine", "spark")
        assert len(read_rows(tmp_path / "store")) == sum(value == 5 for _, _, value, _ in EVENTS)
        assert "cannot be found" in itemcf("run", "spark:shop.evnts", *flags, "--engine", "spark", ok=False).err
        assert "--engine spark" in itemcf("run", "spark:shop.events", *flags, ok=False).err
    finally:
        session.sql("DROP DATABASE shop CASCADE")


@pytest.mark.slow
def test_spark_reads_a_table_that_another_program_left_in_a_hive_metastore(java, from_csv, tmp_path):
    write(tmp_path / "files/part-0", EVENTS)
    hive = ["--conf", "spark.sql.catalogImplementation=hive"]
    create = (
        "from pyspark.sql import SparkSession\n"
        "builder = SparkSession.builder.master('local').config('spark.ui.enabled', 'false')\n"
        "builder = builder.config('spark.driver.host', '127.0.0.1').config('spark.driver.bindAddress', '127.0.0.1')\n"
        "builder.enableHiveSupport().getOrCreate().sql('''CREATE EXTERNAL TABLE events (user_id int, item_id int, "
        f"rating float, ts bigint) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '{tmp_path}/files' ''')"
    )
    subprocess.run([sys.executable, "-c", create], cwd=tmp_path, check=True)
    command = [*ITEMCF, "run", "spark:events", "-o", "store", "--master", "local[2]", *hive, "--end-phase", "0"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert events(tmp_path / "store") == events(from_csv[()])


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("CREATE TABLE events (user_id INTEGER, item_id INTEGER, rating NUMERIC, created_at TEXT)")
        connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", [(*r[:3], str(r[3])) for r in RECORDS])
        yield connection


def test_sqlite_gives_a_table_or_a_query(sqlite, assert_like_csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_like_csv("sqlite:///shop.db#events", is_cut_at_source=False)
    query = "sqlite:///shop.db#WITH good AS (SELECT * FROM events WHERE rating = 5) SELECT * FROM good -- the best"
    itemcf("run", f"purchase={query}", "-o", "store", "--end-phase", 0)
    assert {(float(row["value"]), row["event"]) for row in read_rows("store")} == {(5, "purchase")}


def test_a_later_run_sees_new_rows_whatever_their_type(sqlite, tmp_path):
    arguments = ["run", f"sqlite:///{tmp_path}/shop.db#events", "-o", tmp_path / "store"]
    itemcf(*arguments)
    sqlite.execute("INSERT INTO events VALUES ('guest-1', 1, NULL, '2026-02-01'), (NULL, 1, 2, '2026-02-01')")
    assert "Used 1,501 of 1,502 rows; 1 have no user or item" in itemcf(*arguments).err


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sqlite:///shop.db", "name a table or a SELECT query after #"),
        ("sqlite:///shop.db#evnts", "no such table: evnts"),
        ("sqlite:///typo.db#events", "there is no SQLite database at"),
        ("sqlite:///shop.db#DELETE FROM events", "syntax error"),
        ("airflow:shop#events", "only the DAG can use an Airflow connection"),
        ("mysql://ann:secret-93@127.0.0.1/shop#events", "spark:TABLE"),
        ("postgresql://ann:a#secret-93@127.0.0.1/shop#events", "write # as %23"),
        ("postgresql://ann:a@secret-93@127.0.0.1/shop#events", "%40"),
    ],
)
def test_a_wrong_name_of_a_table_gets_a_message(sqlite, tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    said = itemcf("run", name, "-o", "store", ok=False).err
    assert message in said
    assert "secret-93" not in said
    assert sqlite.execute("SELECT count(*) FROM events").fetchone() == (len(EVENTS),)


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    """The URL of a database with the events, for a role that needs its password."""
    with servers.postgres(tmp_path_factory.mktemp("postgres")) as port:
        with psycopg.connect(f"postgresql://airflow@127.0.0.1:{port}/postgres", autocommit=True) as connection:
            connection.execute(
                "CREATE TABLE events (id uuid DEFAULT gen_random_uuid(), user_id numeric(12, 2), item_id integer, "
                "rating real, created_at timestamptz, details jsonb)"
            )
            with connection.cursor().copy(f"COPY events ({', '.join(COLUMNS)}) FROM STDIN") as copy:
                for record in RECORDS:
                    copy.write_row(record)
            connection.execute("CREATE ROLE reader LOGIN PASSWORD 'secret-93'; GRANT ALL ON events TO reader")
            connection.execute("CREATE SEQUENCE counter; GRANT ALL ON counter TO reader")
            rules = Path(connection.execute("SHOW hba_file").fetchone()[0])
            rules.write_text("host all reader 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
            connection.execute("SELECT pg_reload_conf(), pg_sleep(0.5)")
        yield f"postgresql://reader:secret-93@127.0.0.1:{port}/postgres"


@pytest.mark.slow
def test_postgresql_gives_a_table_and_its_password_is_kept_nowhere(postgres, assert_like_csv, tmp_path):
    assert_like_csv(f"{postgres}#public.events")
    as_option = postgres.replace(":secret-93", "") + "?password=secret-93"
    good = itemcf(
        "run", f"{as_option}#SELECT id AS user_id, item_id FROM events", "-o", tmp_path / "s", "--end-phase", 0
    )
    assert len(read_rows(tmp_path / "s")[0]["user"]) == 36
    wrong = itemcf("run", f"{postgres.replace('-93', '-94')}#events", "-o", tmp_path / "s", ok=False)
    assert "password authentication failed" in wrong.err
    assert "secret-9" not in good.out + good.err + wrong.out + wrong.err
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"secret-9" in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("evnts", 'relation "evnts" does not exist'),
        ("SELECT nextval('counter') AS user_id, item_id FROM events", "read-only transaction"),
        ("SELECT user_id, item_id, 1 / (row_number() OVER () - 1400) AS rating FROM events", "division by zero"),
    ],
)
def test_postgresqls_own_errors_are_passed_on(postgres, tmp_path, query, message):
    assert message in itemcf("run", f"{postgres}#{query}", "-o", tmp_path / "store", ok=False).err


@pytest.mark.slow
def test_the_dag_reads_through_an_airflow_connection_on_spark_submit(postgres, java, from_csv, tmp_path):
    (tmp_path / "itemcf.toml").write_text('input = "airflow:shop#events"\nstore = "store"\n')
    shop = {"conn_type": "postgres", "host": "127.0.0.1", "port": urlsplit(postgres).port, "schema": "postgres"}
    env = {
        "AIRFLOW_CONN_SHOP": json.dumps(shop | {"login": "reader", "password": "secret-93"}),
        "AIRFLOW_CONN_ITEMCF_SPARK": json.dumps({"conn_type": "spark", "host": "local[2]"}),
    }
    with Stack(tmp_path / "airflow", tmp_path / "itemcf.toml", free_port(), env) as stack:
        stack.prepare()
        stack.run("task", [*AIRFLOW, "tasks", "test", "itemcf", "readRatings"], stack.env)
    assert "Spark-Submit cmd" in (stack.logs / "task.log").read_text()
    assert events(tmp_path / "store") == events(from_csv[()])
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"secret-93" in path.read_bytes()]


@pytest.mark.parametrize(
    "name", ["spark:SELECT 1", "airflow:shop#events", "sqlite:///{}/shop.db#events", "view=spark:events"]
)
def test_the_form_cannot_name_a_table(sqlite, tmp_path, name):
    from itemcf_tasks.orchestration.form import read_form

    deployment = Deployment(input=["spark:events"], store=f"{tmp_path}/store", data_folder=str(tmp_path))
    with pytest.raises(ItemcfError, match=r"no input file at|must lie under the data folder"):
        read_form(deployment, {"input": name.format(tmp_path)})
