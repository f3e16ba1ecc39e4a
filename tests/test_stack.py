"""What `itemcf up` is made of: its configuration file, its services, and its use of SQLite."""

import os
import sqlite3
import threading
from contextlib import closing, suppress

import pytest

from itemcf_tasks.cli import airflow as commands
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.orchestration.processes import MAX_RESTARTS, Services, free_port
from itemcf_tasks.orchestration.stack import AIRFLOW, Stack
from itemcf_tasks.settings import config
from tests.support import itemcf, random_events, write


def test_up_refuses_a_missing_input_and_saves_nothing(tmp_path):
    refused = itemcf("up", tmp_path / "typo.csv", "--home", tmp_path / "home", ok=False)
    assert "typo.csv" in refused.err
    assert not (tmp_path / "home").exists()


def test_up_takes_a_corrected_input_until_something_is_served(tmp_path):
    def configured(path):
        return config.load(commands._home_config(tmp_path, [f"{tmp_path}/{path}"]))["itemcf"]

    write(tmp_path / "shop/right.csv", random_events())
    assert configured("logs/*/a.csv").data_folder == f"{tmp_path}/logs"
    corrected = configured("shop/right.csv")
    assert corrected.input == [f"{tmp_path}/shop/right.csv"]
    assert corrected.data_folder == f"{tmp_path}/shop"
    (backup,) = tmp_path.glob("itemcf-*.toml")
    assert "logs/*/a.csv" in backup.read_text()

    itemcf("run", "--config", tmp_path / "itemcf.toml", "--engine", "embedded")
    assert configured("shop/right.csv") == corrected
    with pytest.raises(ItemcfError, match="already serves results from another input"):
        configured("shop/other.csv")


@pytest.mark.parametrize("status", [0, 1])
def test_a_service_that_stops_is_restarted_but_not_for_ever(tmp_path, status):
    with Services(tmp_path) as services:
        services.start("brief", ["sh", "-c", f"echo started; exit {status}"], os.environ).wait()
        for _ in range(MAX_RESTARTS):
            services.restart_stopped()
            services.running["brief"].wait()
        assert (tmp_path / "brief.log").read_text().count("started") == 1 + MAX_RESTARTS
        with pytest.raises(ItemcfError, match="brief keeps stopping"):
            services.restart_stopped()


@pytest.mark.slow
def test_a_backfill_is_created_while_another_process_keeps_writing(tmp_path):
    (tmp_path / "itemcf.toml").write_text('input = "a.csv"\nstore = "store"\nschedule = "0 2 * * *"')
    is_done = threading.Event()

    def keep_writing():
        with closing(sqlite3.connect(tmp_path / "home/airflow.db", isolation_level=None)) as database:
            database.execute("CREATE TABLE noise (n)")
            while not is_done.wait(0.002):
                with suppress(sqlite3.OperationalError):
                    database.execute("INSERT INTO noise VALUES (1)")

    with Stack(tmp_path / "home", tmp_path / "itemcf.toml", free_port()) as stack:
        stack.prepare()
        stack.run("parse", [*AIRFLOW, "dags", "reserialize"], stack.env)
        writer = threading.Thread(target=keep_writing)
        writer.start()
        try:
            dates = ["--from-date", "2026-01-01", "--to-date", "2026-01-31"]
            stack.run("backfill", [*AIRFLOW, "backfill", "create", "--dag-id", "itemcf", *dates], stack.env)
        finally:
            is_done.set()
            writer.join()
        assert stack.query("SELECT count(*) FROM dag_run") == [(30,)]
