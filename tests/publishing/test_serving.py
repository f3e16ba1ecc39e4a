"""Which run is served: by its cut-off, after a rollback, and after a withdrawal."""

import shutil
from datetime import date

import pytest

from itemcf_tasks.engines import open_engine
from itemcf_tasks.lookup import Store
from itemcf_tasks.pipeline import publishing
from itemcf_tasks.pipeline.runner import run_jobs
from itemcf_tasks.store import files, ledger
from itemcf_tasks.store.watching import ServedRunWatch
from tests.publishing.helpers import EVENTS, latest, plan_of, served_entry
from tests.support import DAY, JANUARY, itemcf, manifest, random_events, runs, table, write


def test_latest_is_the_newest_cutoff_and_every_date_stays_readable(go, store):
    go("--as-of", "2026-01-06")
    sixth = itemcf("export", store).out
    go("--as-of", "2026-01-09")
    assert go("--as-of", "2026-01-07").out.endswith("of 2026-01-09 has a newer cut-off.\n")
    assert latest(store) == "2026-01-09"
    assert itemcf("export", store, "--as-of", "2026-01-06").out == sixth != itemcf("export", store).out
    assert "no run is published for" in itemcf("export", store, "--as-of", "2026-01-08", ok=False).err


@pytest.mark.parametrize("rows", [EVENTS, [event[:3] for event in EVENTS]], ids=["times", "no times"])
def test_going_back_to_earlier_settings_serves_them(tmp_path, store, rows):
    ratings = write(tmp_path / "ratings.csv", rows)
    for count in (2, 3, 2):
        itemcf("run", ratings, "-o", store, "-n", count)
        assert max(row[3] for row in table(store)) == count


def test_a_trial_can_be_inspected_but_is_not_served(go, store):
    go()
    assert go("-n", 1, "--trial").out.endswith("is not served, because it is a trial.\n")
    (trial,) = [entry["run"] for entry in runs(store) if entry["status"] == "trial"]
    assert len(itemcf("export", store, "--run", trial).out.splitlines()) == 61 < len(table(store))
    assert "never published" in itemcf("rollback", store, "--run", trial, ok=False).err


def test_a_zombie_cannot_overwrite_its_successor(go, store, tmp_path):
    with open_engine("embedded") as engine:
        zombie = plan_of(tmp_path, engine, num_recommendations=1)
        go("-n", 2)
        *_, done = run_jobs(zombie, engine)
    publishing.serve(zombie, done.output)
    assert max(row[3] for row in table(store)) == 2


def test_a_run_that_was_rolled_back_is_neither_returned_to_nor_compared_with(go, store, tmp_path):
    go("--as-of", "2026-01-05")
    inflated = write(tmp_path / "inflated.csv", random_events(users=900, count=9000))
    itemcf("run", inflated, "-o", store, "--as-of", "2026-01-06")
    itemcf("rollback", store)
    go("--as-of", "2026-01-07")
    itemcf("rollback", store)
    assert latest(store) == "2026-01-05"


def test_a_run_that_was_rolled_back_does_not_become_its_dates_result(go, store):
    go("--as-of", "2026-01-08")
    good, good_id = itemcf("export", store).out, manifest(store)["facts"]["run"]
    go("--as-of", "2026-01-08", "-n", 6)
    itemcf("rollback", store)
    go("--as-of", "2026-01-09")
    assert itemcf("export", store, "--as-of", "2026-01-08").out == good
    assert manifest(store)["facts"]["backtest"]["against"] == good_id


def test_a_copy_that_followed_the_link_gets_a_link_again(go, store, tmp_path):
    go()
    copy = shutil.copytree(store, tmp_path / "copy")
    itemcf("run", tmp_path / "ratings.csv", "-o", copy, "-n", 1)
    assert {row[3] for row in table(copy)} == {1} and table(next(copy.glob(".latest-copy-*"))) == table(store)


def test_a_store_can_move_and_a_later_format_is_refused(go, store, tmp_path):
    go()
    before = Store(store).recommend(1)
    moved = store.rename(tmp_path / "moved")
    assert Store(moved).recommend(1) == before != []
    (moved / "itemcf.json").write_text('{"format": 3}')
    assert "upgrade itemcf" in itemcf("export", moved, ok=False).err


def test_a_run_without_a_date_is_served_though_its_newest_event_is_older(go, store, tmp_path):
    go()
    newest_user = max(EVENTS, key=lambda event: event[3])[0]
    write(tmp_path / "ratings.csv", [event for event in EVENTS if event[0] != newest_user])
    assert go().out.splitlines()[-1].startswith("Published")
    assert not Store(store).run().has_user(newest_user)


def test_a_run_without_a_date_is_measured_by_the_next(go, store, tmp_path):
    write(tmp_path / "ratings.csv", [event for event in EVENTS if event[3] < JANUARY + 8 * DAY])
    go()
    first = served_entry(store)["run"]
    write(tmp_path / "ratings.csv", EVENTS)
    go()
    assert served_entry(store)["backtest"]["against"] == first


def test_a_rollback_ends_with_a_new_run_of_the_date_that_it_left(go, store):
    for day in (5, 6, 7):
        go("--as-of", f"2026-01-0{day}")
    assert "until a new run of 2026-01-07 or later" in itemcf("rollback", store).out
    assert "because the store was rolled back" in go("--as-of", "2026-01-06", "-n", 4).out.splitlines()[-1]
    assert max(row[3] for row in table(store)) == 10
    go("--as-of", "2026-01-07", "-n", 4)
    assert latest(store) == "2026-01-07"


def test_each_rollback_goes_one_run_further_back(go, store):
    for day in (5, 6, 7):
        go("--as-of", f"2026-01-0{day}")
    for day in ("2026-01-06", "2026-01-05"):
        itemcf("rollback", store)
        assert latest(store) == day
    assert "no run was published before" in itemcf("rollback", store, ok=False).err


def test_a_run_that_was_under_way_does_not_end_a_rollback(go, store, tmp_path):
    for day in (5, 6):
        go("--as-of", f"2026-01-0{day}")
    with open_engine("embedded") as engine:
        under_way = plan_of(tmp_path, engine, as_of="2026-01-07")
        itemcf("rollback", store)
        *_, done = run_jobs(under_way, engine)
    publishing.serve(under_way, done.output)
    assert latest(store) == "2026-01-05"
    assert "because the store was rolled back" in publishing.why_not_served(str(store), under_way.run_id)


def test_a_run_made_with_a_wrong_clock_can_be_withdrawn(go, store, clock):
    go("--as-of", "2026-01-10")
    clock.move_to("2031-01-01T00:00:00+00:00")
    go()
    wrong = served_entry(store)["run"]
    clock.move_to("2026-01-11T13:00:00+00:00")
    assert f"itemcf withdraw {store} {wrong}" in itemcf("rollback", store, ok=False).err

    itemcf("withdraw", store, wrong)
    assert latest(store) == "2026-01-10"
    assert ledger.choose(str(store)).until.year == 2031  # This lets an export replace the wrong run's rows.
    assert publishing.why_not_served(str(store), wrong).endswith("it was withdrawn.")
    assert "was withdrawn" in itemcf("rollback", store, "--run", wrong, ok=False).err
    assert "no run is published" in itemcf("export", store, "--as-of", "2031-01-01", ok=False).err
    go()
    assert (served_entry(store)["run"], latest(store)) == (wrong, "2026-01-11")


def test_withdrawing_the_only_run_leaves_nothing_served(go, store):
    go()
    assert "No run is served" in itemcf("withdraw", store, served_entry(store)["run"]).out
    assert not list(store.glob("latest*"))
    assert "nothing is published" in itemcf("recommend", store, 1, ok=False).err


def test_a_watch_notices_each_change_at_once_and_otherwise_leaves_the_ledger_alone(go, store, monkeypatch):
    watch = ServedRunWatch(str(store), max_age=3600)
    for day in (5, 6):
        go("--as-of", f"2026-01-0{day}")
        assert watch.entry().day == date(2026, 1, day)
    itemcf("rollback", store)
    assert watch.entry().day == date(2026, 1, 5)
    monkeypatch.delattr(files, "listing")
    assert watch.entry().day == date(2026, 1, 5)
