"""Which events a date and a window select, and which dates are refused."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from itemcf_tasks.engines import open_engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.lookup import Store
from itemcf_tasks.pipeline import publishing
from itemcf_tasks.pipeline.plan import Request, make_plan
from itemcf_tasks.pipeline.runner import run_jobs
from itemcf_tasks.settings import make_settings
from tests.publishing.helpers import EVENTS, latest
from tests.support import DAY, JANUARY, assert_same, itemcf, manifest, run, table, write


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


def test_a_date_is_not_answered_by_a_run_that_saw_that_day(go, store, clock):
    clock.move_to("2026-01-10T23:00:00+00:00")
    go("--as-of", "2026-01-10")
    dated = itemcf("export", store).out
    go()
    assert itemcf("export", store, "--as-of", "2026-01-10").out == dated != itemcf("export", store).out


def test_tomorrow_is_refused_until_it_has_begun_in_the_runs_zone(go, clock):
    clock.move_to("2026-01-11T23:00:00+00:00")
    assert "in the future" in go("--as-of", "2026-01-12", ok=False).err
    go("--as-of", "2026-01-12", "--timezone", "Asia/Tokyo")
