import csv
import gzip
import io
import json
import os
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import psycopg
import pyarrow.parquet as pq
import pytest

from itemcf_tasks.artifacts.opening import open_run
from itemcf_tasks.export import database
from itemcf_tasks.store import ledger
from tests import servers
from tests.support import ITEMCF, MAHOUT_SUM, assert_same, itemcf, random_events, run, table, write

ODD = ["=1+1", "@sum", "+a", "-a", "-7", "007", 'a,"b"', "é\\"]


@pytest.fixture
def odd(tmp_path):
    quoted = ['"' + item.replace('"', '""') + '"' for item in ODD]
    return run(tmp_path, [*((-7, item) for item in quoted), (-7, "x"), (2, "x"), (-3, "x")], header="user,item")


def items_in_csv(text):
    header, *rows = csv.reader(io.StringIO(text))
    assert header[:4] == ["user", "item", "score", "rank"]
    return {row[1] for row in rows if row[0] == "-3"}


def test_csv_asks_who_will_read_an_id_that_looks_like_a_formula(odd, tmp_path):
    (tmp_path / "a.csv").write_text("yesterday's")
    for target in ("-", tmp_path / "a.csv"):
        asked = itemcf("export", odd, "--to", target, ok=False)
        assert "--for program" in asked.err and "--for spreadsheet" in asked.err
        assert asked.out == ""
    assert (tmp_path / "a.csv").read_text() == "yesterday's"
    assert not list(tmp_path.glob(".*.draft"))

    assert items_in_csv(itemcf("export", odd, "--for", "program").out) == set(ODD)
    assert items_in_csv(itemcf("export", odd, "--for", "spreadsheet").out) == {"'=1+1", "'@sum", "'+a", "'-a", *ODD[4:]}


@pytest.fixture
def plain(tmp_path):
    return run(tmp_path, [(-7, "a-b"), (-7, "-1.5"), (-3, "a-b"), (2, "a-b")], header="user,item", name="plain")


def test_csv_does_not_ask_about_negative_numbers(plain):
    assert items_in_csv(itemcf("export", plain).out) == {"-1.5"}


def test_a_file_keeps_its_mode_and_a_link_stays_a_link(plain, tmp_path):
    private, link = tmp_path / "private.csv", tmp_path / "link.csv"
    private.touch(mode=0o600)
    link.symlink_to(private)
    itemcf("export", plain, "--to", link)
    assert link.is_symlink()
    assert private.stat().st_mode & 0o777 == 0o600
    assert private.read_text() == itemcf("export", plain).out


def test_the_runs_own_input_and_store_are_never_overwritten(tmp_path):
    ratings = write(tmp_path / "in/ratings.csv", random_events())
    items = write(tmp_path / "items.csv", [[item] for item in range(20)])
    (tmp_path / "link.csv").symlink_to(ratings)
    store = tmp_path / "store"
    itemcf("run", tmp_path / "in", "--output", store, "--items-file", items)
    for target in (ratings, items, tmp_path / "link.csv", store / "latest/manifest.json"):
        before = target.read_bytes()
        for table_name in ("recommendations", "itemIDIndex"):
            assert "export to another" in itemcf("export", store, "--table", table_name, "--to", target, ok=False).err
        assert target.read_bytes() == before
    for _ in range(2):  # An earlier export is no input, even in the input's folder.
        itemcf("export", store, "--to", tmp_path / "in/best.csv")


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_pipe_is_written_to_and_stays_a_pipe(plain, tmp_path, format):
    pipe = tmp_path / f"pipe.{format}"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    itemcf("export", plain, "--to", pipe)
    itemcf("export", plain, "--to", tmp_path / f"file.{format}")
    assert os.read(reader, 65536) == (tmp_path / f"file.{format}").read_bytes()
    assert pipe.is_fifo()
    os.close(reader)


@pytest.mark.slow
def test_a_failed_export_leaves_an_object_as_it_was(bucket, plain, odd):
    itemcf("export", plain, "--to", "s3://bucket/a.csv")
    itemcf("export", odd, "--to", "s3://bucket/a.csv", ok=False)
    assert bucket.open_input_file("bucket/a.csv").read().decode() == itemcf("export", plain).out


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
        rows = open_run(f"{store}/{entry.folder}").artifact.rows()
        return database.write(target[0], database.Export("nightly", lambda: (entry, rows), keep_newer=True))

    for day in (7, 9):
        store = run(tmp_path, random_events(), *MAHOUT_SUM, "--as-of", f"2026-01-0{day}")
        assert export(store) > 0
    assert export(run(tmp_path, random_events(), "--as-of", "2026-01-08", name="backfilled")) is None
    itemcf("rollback", store)
    assert export(store) == len(table(store))


def test_the_owners_index_survives_and_an_added_column_is_not_lost(target, plain):
    url, connect = target
    export = ["export", plain, "--to", url, "--into", "extended"]
    itemcf(*export)
    with connect() as connection:
        connection.execute("CREATE INDEX by_item ON extended (item)")
        itemcf(*export)
        connection.execute("DROP INDEX by_item")  # This fails if the index is gone.
        connection.execute("ALTER TABLE extended ADD COLUMN remark text")
        connection.execute("UPDATE extended SET remark = 'mine'")
        assert "no values for its column remark" in itemcf(*export, ok=False).err
        assert connection.execute("SELECT DISTINCT remark FROM extended").fetchall() == [("mine",)]


@pytest.mark.slow
def test_all_that_the_owner_set_on_a_postgres_table_survives(postgres, tmp_path):
    old, new = (run(tmp_path, random_events(), "-n", count, name=f"n{count}") for count in (3, 5))
    with psycopg.connect(postgres, autocommit=True) as owner, psycopg.connect(postgres, autocommit=True) as shop:
        owner.execute("CREATE ROLE shop; CREATE ROLE guest; CREATE SCHEMA results")
        owner.execute("GRANT USAGE ON SCHEMA results TO shop")
        owner.execute("ALTER DEFAULT PRIVILEGES IN SCHEMA results GRANT SELECT ON TABLES TO guest")
        itemcf("export", old, "--to", postgres, "--into", "results.best")
        (mark,) = owner.execute("SELECT obj_description('results.best'::regclass)").fetchone()
        owner.execute(f"""
            REVOKE SELECT ON results.best FROM guest;
            GRANT SELECT ("user", rank) ON results.best TO shop;
            ALTER TABLE results.best ENABLE ROW LEVEL SECURITY;
            CREATE POLICY only_7 ON results.best USING ("user" = 7);
            CREATE PUBLICATION feed FOR TABLE results.best;
            CREATE VIEW firsts AS SELECT * FROM results.best WHERE rank = 1;
            COMMENT ON TABLE results.best IS '{mark} The shop''s front page reads this.'
        """)
        shop.execute("SET ROLE shop")
        shop.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        itemcf("export", new, "--to", postgres, "--into", "results.best")

        visible = 'SELECT "user", count(*) FROM results.best GROUP BY 1'
        assert shop.execute(visible).fetchall() == [(7, 3)]  # Its snapshot is older than the export.
        shop.execute("COMMIT")
        assert shop.execute(visible).fetchall() == [(7, 5)]
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            shop.execute("SELECT item FROM results.best")
        assert owner.execute("SELECT has_table_privilege('guest', 'results.best', 'SELECT')").fetchone() == (False,)
        assert owner.execute("SELECT tablename FROM pg_publication_tables").fetchall() == [("best",)]
        assert owner.execute("SELECT count(*) FROM firsts").fetchone() == (60,)
        (comment,) = owner.execute("SELECT obj_description('results.best'::regclass)").fetchone()
        assert comment.endswith("The shop's front page reads this.") and mark not in comment


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "statement", "message"),
    [
        ("forced", "ALTER TABLE forced ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY", "row-level security"),
        (
            "referenced",
            "CREATE TABLE clicks (u bigint, r integer, FOREIGN KEY (u, r) REFERENCES referenced ON DELETE CASCADE)",
            "clicks has a foreign key",
        ),
    ],
)
def test_postgres_is_left_as_it_is_where_the_owners_rules_forbid_an_export(postgres, plain, name, statement, message):
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {name} LOGIN; GRANT CREATE ON SCHEMA public TO {name}")
        export = ["export", plain, "--to", postgres.replace("airflow:", f"{name}:"), "--into", name]
        itemcf(*export)
        admin.execute(statement)
        versions = admin.execute(f"SELECT xmin FROM {name}").fetchall()
        assert message in itemcf(*export, ok=False).err
        assert admin.execute(f"SELECT xmin FROM {name}").fetchall() == versions


@pytest.mark.slow
def test_an_open_transaction_delays_only_an_export_that_changes_a_type_and_never_a_reader(postgres, odd, tmp_path):
    numbered = run(tmp_path, random_events(), name="numbered")
    query = "SELECT count(*) FROM held"
    itemcf("export", numbered, "--to", postgres, "--into", "held")
    with psycopg.connect(postgres) as idle, psycopg.connect(postgres, autocommit=True) as reader:
        idle.execute(query)
        itemcf("export", numbered, "--to", postgres, "--into", "held")
        with subprocess.Popen([*ITEMCF, "export", odd, "--to", postgres, "--into", "held"]) as waiting:
            try:
                while (
                    waiting.poll() is None and not reader.execute("SELECT 1 FROM pg_locks WHERE NOT granted").rowcount
                ):
                    time.sleep(0.02)
                reader.execute("SET statement_timeout = '20s'")
                assert reader.execute(query).fetchone() == (len(table(numbered)),)
                assert waiting.poll() is None
            finally:
                idle.commit()
        assert waiting.returncode == 0
        assert_same(reader.execute('SELECT * FROM held ORDER BY "user", rank').fetchall(), table(odd))


@pytest.mark.parametrize("password", ["secret-93", "a@secret-93", "secret-93%zz", "secret-93/x"])
@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_a_password_is_never_echoed(odd, scheme, password):
    url = f"{scheme}://me:{password}@127.0.0.1:{servers.free_port()}/db"
    assert "secret-93" not in itemcf("export", odd, "--to", url, ok=False).err
