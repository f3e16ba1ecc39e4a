"""Runs that are held back, because their input seems to be partial."""

import pytest

from itemcf_tasks.pipeline import publishing
from tests.publishing.helpers import EVENTS, latest
from tests.stores.archives import ARCHIVES, unpack
from tests.support import DAY, JANUARY, itemcf, runs, table, write


def test_a_run_that_shrank_is_held_back(go, store, tmp_path, clock):
    go("--as-of", "2026-01-09")
    few = write(tmp_path / "few.txt", [(1,), (2,)])
    assert "2 users served are under half" in go("--usersFile", few, ok=False).err
    assert "ratings are under half" in go("--window", 1, ok=False).err
    assert latest(store) == "2026-01-09" and [entry["status"] for entry in runs(store)] == ["published", "held", "held"]
    go("--as-of", "2026-01-02")  # small, but nothing before it is larger
    assert go("--window", 1, "--force").jobs(reused=False) == []
    assert latest(store) == "2026-01-11"


BY_TIME = sorted(EVENTS, key=lambda event: event[3])
BY_USER = sorted(EVENTS)


@pytest.mark.parametrize("rows", [BY_USER, BY_TIME, [event[:3] for event in BY_USER]], ids=["user", "time", "no times"])
def test_a_file_that_was_cut_off_is_held_back(go, store, tmp_path, rows):
    write(tmp_path / "ratings.csv", rows)
    go()
    whole = table(store)
    write(tmp_path / "ratings.csv", rows[:810])
    assert "810 events of a period in which" in go(ok=False).err
    assert "10.0% fewer" in publishing.why_not_served(str(store), runs(store)[-1]["run"])
    assert table(store) == whole
    go("--max-shrink", 0.11)
    assert table(store) != whole


def test_new_events_do_not_hide_the_loss_of_old_ones(go, tmp_path):
    go("--as-of", "2026-01-06")
    write(tmp_path / "ratings.csv", BY_TIME[100:])
    assert "seems to be partial" in go("--as-of", "2026-01-11", ok=False).err


def test_events_may_leave_a_window_but_not_vanish_from_it(go, tmp_path):
    busy_first_day = [(user, item, value, time % DAY + JANUARY) for user, item, value, time in EVENTS[:150]]
    write(tmp_path / "ratings.csv", BY_TIME + busy_first_day)
    go("--as-of", "2026-01-08")
    go("--as-of", "2026-01-08", "--window", 7)
    go("--as-of", "2026-01-09", "--window", 7)
    write(tmp_path / "ratings.csv", [event for event in EVENTS if (event[3] - JANUARY) // DAY != 5])
    assert "seems to be partial" in go("--as-of", "2026-01-10", "--window", 8, ok=False).err


def test_a_setting_that_moves_the_events_is_not_taken_for_a_loss(go, tmp_path):
    rows = [(*event, event[3] + 3 * DAY) for event in EVENTS]
    write(tmp_path / "ratings.csv", rows, header="user,item,rating,ordered,delivered")
    go("--time-column", "ordered")
    go("--time-column", "delivered")


def test_a_run_of_format_1_is_compared_by_its_total(tmp_path):
    unpack(ARCHIVES[0], tmp_path)
    lines = (tmp_path / "ratings.csv").read_text().splitlines(keepends=True)
    (tmp_path / "ratings.csv").write_text("".join(lines[: len(lines) * 8 // 10]))
    flags = ["-o", tmp_path / "store", "--as-of", "2026-01-08", "--max-bad-rows", 1]
    assert "seems to be partial" in itemcf("run", tmp_path / "ratings.csv", *flags, ok=False).err
