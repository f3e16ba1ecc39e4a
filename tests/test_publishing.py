"""Dates, what is served, what is redone, and what is cleaned up."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from itemcf_tasks.engines import open_engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.lookup import Store
from itemcf_tasks.pipeline import cleanup, publishing
from itemcf_tasks.pipeline.graph import JOBS
from itemcf_tasks.pipeline.plan import Request, make_plan
from itemcf_tasks.pipeline.runner import run_job, run_jobs
from itemcf_tasks.settings import make_settings
from tests.support import DAY, JANUARY, assert_same, itemcf, manifest, random_events, run, runs, table, write

EVENTS = random_events()


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def go(tmp_path, store):
    ratings = write(tmp_path / "ratings.csv", EVENTS)
    return lambda *flags, ok=True: itemcf("run", ratings, "-o", store, *flags, ok=ok)


def latest(store):
    (day,) = [entry["day"] for entry in runs(store) if entry["latest"]]
    assert json.loads((store / "latest.json").read_text())["day"] == day
    return day


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*") if not path.is_dir()}


def test_a_date_equals_the_input_cut_by_hand(go, store, tmp_path):
    go("--as-of", "2026-01-08", "--window", "3d")
    cut = [event for event in EVENTS if JANUARY + 4 * DAY <= event[3] < JANUARY + 7 * DAY]
    assert_same(table(store), table(run(tmp_path, cut, name="by-hand")))


@pytest.mark.parametrize(("zone", "midnight"), [("UTC", JANUARY + DAY), ("Asia/Tokyo", JANUARY + DAY - 9 * 3600)])
def test_an_event_at_midnight_belongs_to_the_day_that_it_starts(tmp_path, zone, midnight):
    rows = [(1, 1, midnight - 1), (2, 2, midnight), (3, 3, midnight + DAY - 1), (4, 4, midnight + DAY)]
    for day, users in (("2026-01-02", [1]), ("2026-01-03", [2, 3])):
        store = run(tmp_path, rows, "--as-of", day, "--timezone", zone, "--window", 1, "--force", name=day)
        assert Store(store).run().some_users() == users


def test_a_window_without_a_date_ends_at_the_newest_event(go, store):
    go("--window", 2)
    newest = max(event[3] for event in EVENTS)
    assert manifest(store)["counters"]["ROWS_USED"] == sum(event[3] > newest - 2 * DAY for event in EVENTS)


@pytest.mark.parametrize("columns", [("user", "item", "rating", "time"), ("user", "item", "rating")])
def test_partitions_outside_the_range_are_not_read(tmp_path, store, columns):
    for day in range(10):
        (folder := tmp_path / f"events/date=2026-01-{day + 1:02}").mkdir(parents=True)
        rows = [dict(zip(columns, event, strict=False)) for event in EVENTS if (event[3] - JANUARY) // DAY == day]
        pq.write_table(pa.Table.from_pylist(rows), folder / "part-0.parquet")
    for day in (4, 8):
        (tmp_path / f"events/date=2026-01-{day:02}/part-0.parquet").write_bytes(b"PAR1 broken")
    itemcf("run", tmp_path / "events", "-o", store, "--as-of", "2026-01-08", "--window", 3)
    assert manifest(store)["counters"]["ROWS_READ"] == sum(4 <= (event[3] - JANUARY) // DAY < 7 for event in EVENTS)


def test_dates_that_cannot_be_honoured_are_refused(go, tmp_path, store):
    untimed = write(tmp_path / "untimed.csv", [event[:3] for event in EVENTS])
    assert "has no times" in itemcf("run", untimed, "-o", store, "--as-of", "2026-01-05", ok=False).err
    assert "in the future" in go("--as-of", "2199-01-01", ok=False).err
    assert "before any event" in go("--as-of", "0001-01-01", "--window", 3, ok=False).err
    assert "outside the run's dates" in go("--as-of", "2020-01-01", ok=False).err


def test_latest_is_the_newest_cutoff_and_every_date_stays_readable(go, store):
    go("--as-of", "2026-01-06")
    sixth = itemcf("export", store).out
    go("--as-of", "2026-01-09")
    assert "is still served" in go("--as-of", "2026-01-07").out
    assert latest(store) == "2026-01-09"
    assert itemcf("export", store, "--as-of", "2026-01-06").out == sixth != itemcf("export", store).out
    assert "no run is published for" in itemcf("export", store, "--as-of", "2026-01-08", ok=False).err


def test_repeating_a_run_changes_nothing_even_without_its_work(go, store):
    go()
    shutil.rmtree(store / "work")
    before = snapshot(store)
    assert go().jobs(reused=False) == []
    assert snapshot(store) == before


@pytest.mark.parametrize("rows", [EVENTS, [event[:3] for event in EVENTS]], ids=["times", "no times"])
def test_going_back_to_earlier_settings_serves_them(tmp_path, store, rows):
    ratings = write(tmp_path / "ratings.csv", rows)
    for count in (2, 3, 2):
        itemcf("run", ratings, "-o", store, "-n", count)
        assert max(row[3] for row in table(store)) == count


def test_a_run_that_shrank_is_held_back(go, store, tmp_path):
    go("--as-of", "2026-01-09")
    few = write(tmp_path / "few.txt", [(1,), (2,)])
    assert "2 users served are under half" in go("--usersFile", few, ok=False).err
    assert "ratings are under half" in go("--window", 1, ok=False).err
    assert latest(store) == "2026-01-09" and [entry["status"] for entry in runs(store)] == ["published", "held", "held"]
    go("--as-of", "2026-01-02")  # small, but nothing before it is larger
    assert go("--window", 1, "--force").jobs(reused=False) == []
    assert latest(store) == "2026-01-10"


def test_a_trial_can_be_inspected_but_is_not_served(go, store):
    go()
    go("-n", 1, "--trial")
    (trial,) = [entry["run"] for entry in runs(store) if entry["status"] == "trial"]
    assert len(itemcf("export", store, "--run", trial).out.splitlines()) == 61 < len(table(store))
    assert "never published" in itemcf("rollback", store, "--run", trial, ok=False).err


def test_a_rollback_holds_until_a_newer_cutoff(go, store):
    for day in (5, 6, 7):
        go("--as-of", f"2026-01-0{day}")
    for day in ("2026-01-06", "2026-01-05"):
        itemcf("rollback", store)
        assert latest(store) == day
    assert "no run was published before" in itemcf("rollback", store, ok=False).err
    go("--as-of", "2026-01-07", "-n", 4)
    assert latest(store) == "2026-01-05"
    go("--as-of", "2026-01-08")
    assert latest(store) == "2026-01-08"


def test_changed_input_is_noticed_at_the_same_size_and_time(go, tmp_path):
    pairs = write(tmp_path / "pairs.csv", [(1, 30)])
    go("-f", pairs)
    for path, redone in ((pairs, 3), (tmp_path / "ratings.csv", len(JOBS))):
        state = path.stat()
        path.write_text(path.read_text().replace("1,", "2,", 1))
        os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
        assert len(go("-f", pairs).jobs(reused=False)) == redone


def test_any_truncated_intermediate_file_is_redone_and_never_served(go, store, tmp_path):
    clean = table(run(tmp_path, EVENTS, "-n", 1, name="clean"))
    go("--memory", "128KB")
    served = itemcf("export", store).out, Store(store).explain(1, table(store)[10][1])
    for path in sorted((store / "work").glob("*/*/*/*")):
        shutil.copytree(store, copy := tmp_path / "copy", symlinks=True)
        os.truncate(copy / path.relative_to(store), path.stat().st_size // 2)
        assert (itemcf("export", copy).out, Store(copy).explain(1, table(store)[10][1])) == served
        itemcf("run", tmp_path / "ratings.csv", "-o", copy, "--memory", "128KB", "-n", 1)
        assert_same(table(copy), clean)
        shutil.rmtree(copy)


def plan_of(tmp_path, engine, **settings):
    request = Request(input=[f"{tmp_path}/ratings.csv"], store=f"{tmp_path}/store", settings=make_settings(settings))
    plan = make_plan(request, engine)
    plan.save()
    return plan


def test_a_zombie_cannot_overwrite_its_successor(go, store, tmp_path):
    with open_engine("embedded") as engine:
        zombie = plan_of(tmp_path, engine, num_recommendations=1)
        go("-n", 2)
        *_, done = run_jobs(zombie, engine)
    publishing.serve(zombie, done.output)
    assert max(row[3] for row in table(store)) == 2


def test_jobs_of_two_inputs_never_mix(go, tmp_path):
    with open_engine("embedded") as engine:
        old = plan_of(tmp_path, engine, end_phase=0)
        list(run_jobs(old, engine))
        run_job(old, "normsAndTranspose", engine)
        with pytest.raises(ItemcfError, match="numUsers is 59, but this input has 60"):
            run_job(old, "pairwiseSimilarity", engine, {"numUsers": 59})
        write(tmp_path / "ratings.csv", EVENTS[:500])
        new = plan_of(tmp_path, engine)
        run_job(new, "readRatings", engine)
        with pytest.raises(ItemcfError, match="clear itemIDIndex with its downstream"):
            run_job(new, "pairwiseSimilarity", engine)


def test_cleaning_up(go, store, tmp_path, monkeypatch):
    go("--as-of", "2026-01-05")
    old_work = list((store / "work").glob("*/*/*"))
    theirs = [write(folder / "notes.txt", [["mine"]]) for folder in (old_work[0], store / "work", store / "latest")]
    theirs = [path.resolve() for path in theirs]
    go("--as-of", "2026-01-06")
    abandoned = write(store / f"work/asMatrix/{'0' * 16}/20260101T000000000000-abcdef/rows-00000.arrow", [["half"]])
    go("--as-of", "2026-01-04")
    assert all((folder / "manifest.json").exists() for folder in old_work) and not abandoned.exists()

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(UTC) + timedelta(days=10)

    monkeypatch.setattr(cleanup, "datetime", Later)
    go("--as-of", "2026-01-03")
    assert [path for folder in old_work for path in folder.glob("*")] == theirs[:1]
    assert len(runs(store)) == 4 and itemcf("export", store, "--as-of", "2026-01-05").out
    assert go("--as-of", "2026-01-06", "-n", 2).jobs(reused=False) == ["aggregateAndRecommend", "publish"]
    go("--as-of", "2026-01-07", "--retention", 9)
    assert [entry["day"] for entry in runs(store)] == ["2026-01-07"] and len(
        list(store.glob("runs/*/*/manifest.json"))
    ) == 1
    assert all(path.exists() for path in theirs)


def test_a_damaged_run_does_not_block_later_ones(go, store):
    for day in (5, 6):
        go("--as-of", f"2026-01-0{day}")
    shutil.rmtree((store / "latest").resolve())
    go("--as-of", "2026-01-07")
    assert manifest(store)["facts"]["backtest"]["against_day"] == "2026-01-05"
    itemcf("rollback", store)
    assert latest(store) == "2026-01-05"


def test_a_date_is_not_answered_by_a_run_that_saw_that_day(go, store):
    go("--as-of", "2026-01-10")
    dated = itemcf("export", store).out
    go()
    assert itemcf("export", store, "--as-of", "2026-01-10").out == dated != itemcf("export", store).out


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


def test_publishing_again_mends_a_damaged_run(go, store, tmp_path):
    with open_engine("embedded") as engine:
        plan = plan_of(tmp_path, engine)
        for _ in range(8):  # the entries differ only in their folder, and their names are random
            publishing.serve(plan, list(run_jobs(plan, engine))[-1].output)
            assert len(Store(store).recommend(1)) == 10
            os.truncate(next(store.glob("latest/recommendations/*")), 0)
            assert "missing or damaged" in itemcf("recommend", store, 1, ok=False).err
            assert "missing or damaged" in itemcf("export", store, ok=False).err


def test_a_damaged_plan_does_not_stop_a_publish(go, store):
    go("--as-of", "2026-01-07")
    os.truncate(next(store.glob("plans/*")), 10)
    go("--as-of", "2026-01-08")
    assert latest(store) == "2026-01-08"


def test_a_copy_that_followed_the_link_gets_a_link_again(go, store, tmp_path):
    go()
    copy = shutil.copytree(store, tmp_path / "copy")
    itemcf("run", tmp_path / "ratings.csv", "-o", copy, "-n", 1)
    assert {row[3] for row in table(copy)} == {1} and table(next(copy.glob(".latest-copy-*"))) == table(store)


def test_a_measure_that_changes_under_a_run_stops_it(go, tmp_path, monkeypatch):
    code = "from itemcf_tasks.measures import Cosine\nclass Own(Cosine): ...\n"
    (tmp_path / "edited.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    with open_engine("embedded") as engine:
        plan = plan_of(tmp_path, engine, similarity_classname="edited.Own")
        (tmp_path / "edited.py").write_text(code + "Own.weights = lambda self, items: items.values**2\n")
        with pytest.raises(ItemcfError, match="measure has changed"):
            list(run_jobs(plan, engine))


def test_an_old_night_without_times_cannot_be_run_again(tmp_path, store):
    ratings = write(tmp_path / "ratings.csv", [event[:3] for event in EVENTS])

    def night(day):
        request = Request(input=[str(ratings)], store=str(store), settings=make_settings(), as_of=day, nightly=True)
        with open_engine("embedded") as engine:
            plan = make_plan(request, engine)
            plan.save()
            publishing.serve(plan, list(run_jobs(plan, engine))[-1].output)

    night("2026-01-01")
    night("2026-01-08")
    with pytest.raises(ItemcfError, match="has no times"):
        night("2026-01-01")
    assert "has no times" in itemcf("run", ratings, "-o", store, "--as-of", "2026-01-08", ok=False).err
    assert latest(store) == "2026-01-08"


def test_a_filter_file_that_changes_under_a_run_stops_it(go, tmp_path):
    with open_engine("embedded") as engine:
        plan = plan_of(tmp_path, engine, filter_file=str(write(tmp_path / "pairs.csv", [(1, 2)])))
        (tmp_path / "pairs.csv").write_text("")
        with pytest.raises(ItemcfError, match="has changed since the run started"):
            list(run_jobs(plan, engine))


def test_a_store_can_move_and_a_later_format_is_refused(go, store, tmp_path):
    go()
    before = Store(store).recommend(1)
    moved = store.rename(tmp_path / "moved")
    assert Store(moved).recommend(1) == before != []
    (moved / "itemcf.json").write_text('{"format": 3}')
    assert "upgrade itemcf" in itemcf("export", moved, ok=False).err
