import csv
import gzip
import io
import json
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import psycopg
import pyarrow.parquet as pq
import pytest

from itemcf_tasks.export import database
from itemcf_tasks.store import ledger, outputs, tables
from tests import servers
from tests.support import ITEMCF, MAHOUT_SUM, assert_same, itemcf, random_events, run, table

ODD = ["=1+1", "@sum", "+a", "-a", "-7", "007", 'a,"b"', "é\\"]


@pytest.fixture
def odd(tmp_path):
    quoted = ['"' + item.replace('"', '""') + '"' for item in ODD]
    return run(tmp_path, [*((-7, item) for item in quoted), (-7, "x"), (2, "x"), (-3, "x")], header="user,item")


def test_csv_keeps_formulas_as_text_and_numbers_as_they_are(odd):
    header, *rows = csv.reader(io.StringIO(itemcf("export", odd, "--to", "-").out))
    assert header[:4] == ["user", "item", "score", "rank"]
    assert {row[1] for row in rows if row[0] == "-3"} == {"'=1+1", "'@sum", "'+a", "'-a", *ODD[4:]}


def test_parquet_json_lines_and_sqlite_hold_the_ids_unaltered(odd, tmp_path):
    for target in (tmp_path / "a.parquet", tmp_path / "a.jsonl.gz", f"sqlite:///{tmp_path}/a.db"):
        itemcf("export", odd, "--to", target)
    assert_same([tuple(row.values()) for row in pq.read_table(tmp_path / "a.parquet").to_pylist()], table(odd))
    lines = gzip.decompress((tmp_path / "a.jsonl.gz").read_bytes()).splitlines()
    assert_same([tuple(json.loads(line).values()) for line in lines], table(odd))
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        assert_same(connection.execute("SELECT * FROM recommendations").fetchall(), table(odd))
    assert "cannot hold the id" in itemcf("export", odd, "--to", tmp_path / "a.txt", ok=False).err
    assert not (tmp_path / "a.txt").exists()
    assert "drop the .gz" in itemcf("export", odd, "--to", tmp_path / "a.parquet.gz", ok=False).err


def test_mahouts_text_equals_mahouts_commands(tmp_path):
    store = run(tmp_path, random_events(), "--profile", "mahout")
    for command, name in (("recommenditembased", "recommendations"), ("itemsimilarity", "similarities")):
        itemcf(command, "-i", tmp_path / "store.csv", "-o", tmp_path / name)
        assert (
            itemcf("export", store, "--table", name, "--format", "mahout").out
            == (tmp_path / name / "part-r-00000").read_text()
        )


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    with servers.postgres(tmp_path_factory.mktemp("postgres")) as port:
        yield f"postgresql://airflow:secret-93@127.0.0.1:{port}/postgres"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def target(request, tmp_path):
    """A database's URL, and a way to connect to it."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/a.db", lambda: closing(
            sqlite3.connect(tmp_path / "a.db", timeout=30, isolation_level=None)
        )
    url = request.getfixturevalue("postgres")
    return url, lambda: psycopg.connect(url, autocommit=True)


def test_a_reader_sees_the_old_rows_or_the_new(target, tmp_path):
    url, connect = target
    events = random_events(users=4000, items=100, count=30000)
    stores = [run(tmp_path, events, "-n", count, name=f"n{count}") for count in (5, 9)]
    itemcf("export", stores[0], "--to", url, "--into", "polled")
    seen, is_done = [], threading.Event()

    def poll():
        with connect() as connection:
            while not is_done.wait(0.001):
                try:
                    seen.append(connection.execute("SELECT count(*), max(rank) FROM polled").fetchone())
                except Exception as error:
                    seen.append(error)

    reader = threading.Thread(target=poll)
    reader.start()
    try:
        for store in stores[::-1] * 4:
            itemcf("export", store, "--to", url, "--into", "polled")
    finally:
        is_done.set()
        reader.join()
    assert set(seen) == {(len(table(stores[0])), 5), (len(table(stores[1])), 9)}


def test_a_table_that_is_not_ours_is_never_replaced(target, odd):
    url, connect = target
    with connect() as connection:
        connection.execute("CREATE TABLE theirs AS SELECT 1 AS precious")
        assert "was not created by itemcf" in itemcf("export", odd, "--to", url, "--into", "theirs", ok=False).err
        itemcf("export", odd, "--to", url, "--into", 'x"; DROP TABLE theirs; --%s')
        assert connection.execute("SELECT * FROM theirs").fetchall() == [(1,)]
        assert_same(connection.execute('SELECT * FROM "x""; DROP TABLE theirs; --%s"').fetchall(), table(odd))


def test_an_older_date_does_not_replace_newer_rows_unless_rolled_back_to(target, tmp_path):
    def export(store):
        entry = ledger.choose(str(store))
        rows = tables.read(outputs.read(f"{store}/{entry.folder}").files["recommendations"])
        return database.write(target[0], database.Export("nightly", lambda: (entry, rows), keep_newer=True))

    for day in (7, 9):
        store = run(tmp_path, random_events(), *MAHOUT_SUM, "--as-of", f"2026-01-0{day}")
        assert export(store) > 0
    assert export(run(tmp_path, random_events(), "--as-of", "2026-01-08", name="backfilled")) is None
    itemcf("rollback", store)
    assert export(store) == len(table(store))


@pytest.mark.slow
def test_postgres_keeps_grants_and_an_old_snapshot_sees_rows(postgres, odd):
    itemcf("export", odd, "--to", postgres)
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE ROLE shop; GRANT SELECT ON recommendations TO shop; SET ROLE shop")
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        itemcf("export", odd, "--to", postgres)
        assert connection.execute("SELECT count(*) FROM recommendations").fetchone() == (len(table(odd)),)
        assert connection.execute("SELECT 1 FROM pg_indexes WHERE tablename = 'recommendations'").fetchall() == [(1,)]


@pytest.mark.slow
def test_an_open_transaction_delays_the_export_but_not_other_readers(postgres, odd):
    export, query = [*ITEMCF, "export", odd, "--to", postgres, "--into", "held"], "SELECT count(*) FROM held"
    subprocess.run(export, check=True)
    with psycopg.connect(postgres) as idle, psycopg.connect(postgres, autocommit=True) as reader:
        idle.execute(query)
        with subprocess.Popen(export) as waiting:
            try:
                while (
                    waiting.poll() is None and not reader.execute("SELECT 1 FROM pg_locks WHERE NOT granted").rowcount
                ):
                    time.sleep(0.02)
                reader.execute("SET statement_timeout = '20s'")
                assert reader.execute(query).fetchone() == (len(table(odd)),)
                assert waiting.poll() is None
            finally:
                idle.commit()
    assert waiting.returncode == 0


@pytest.mark.parametrize("password", ["secret-93", "a@secret-93", "secret-93%zz", "secret-93/x"])
@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_a_password_is_never_echoed(odd, scheme, password):
    url = f"{scheme}://me:{password}@127.0.0.1:{servers.free_port()}/db"
    assert "secret-93" not in itemcf("export", odd, "--to", url, ok=False).err
