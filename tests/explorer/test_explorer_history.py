"""The charts of overlap and accuracy, against a plain computation from the published tables."""

import math
import shutil
from collections import defaultdict
from datetime import date
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from itemcf_tasks.explorer import history
from itemcf_tasks.explorer.recommender import Recommender
from itemcf_tasks.store import ledger
from tests.explorer.stores import typed_events
from tests.support import DAY, JANUARY, itemcf, random_events, table, write

EVENTS = [(user, item, 1, time) for user, item, _, time in random_events()]


def publish(folder, day, *flags):
    ratings = folder / "ratings.csv"
    if not ratings.exists():
        write(ratings, EVENTS, "user,item,count,time")
    itemcf("run", ratings, "--output", folder / "store", "--as-of", date(2026, 1, day), *flags)


def recommender(folder):
    store = str(folder / "store")
    return Recommender(name="shop", store=store, entries=ledger.read(store), zone=ZoneInfo("UTC"))


def run_folder(folder, day):
    return folder / "store" / ledger.choose(str(folder / "store"), date(2026, 1, day)).folder


def lists_of(folder, day):
    lists = defaultdict(list)
    for user, item, *_ in table(run_folder(folder, day)):
        lists[user].append(item)
    return lists


def items_before(day, events):
    items = defaultdict(set)
    for user, item, _, time in events:
        if time < JANUARY + (day - 1) * DAY:
            items[user].add(item)
    return items


def true_overlap(folder, earlier, later):
    old = lists_of(folder, earlier)
    shared = [item in old[user] for user, items in lists_of(folder, later).items() for item in items]
    return sum(shared) / len(shared)


def true_ndcg(folder, earlier, later, events=EVENTS):
    lists = lists_of(folder, earlier)
    earlier_items = items_before(earlier, events)
    later_items = items_before(later, events)
    scores = []
    for user in lists:
        new = later_items[user] - earlier_items[user]
        if new:
            gain = sum(1 / math.log2(rank + 2) for rank, item in enumerate(lists[user]) if item in new)
            scores.append(gain / sum(1 / math.log2(rank + 2) for rank in range(min(len(new), 10))))
    return sum(scores) / len(scores)


def assert_charts_are_true(folder, days):
    course = history.course(recommender(folder), seconds=math.inf)
    assert [run.entry.day.day for run in course.runs] == days
    overlap, accuracy = history.charts(course)[-2:]
    assert [point.day.day for point in overlap.points] == days[1:]
    assert [point.day.day for point in accuracy.points] == days[:-1]
    for earlier, later in pairwise(days):
        measured = course.backtests[date(2026, 1, later)]
        assert measured.overlap == pytest.approx(true_overlap(folder, earlier, later), abs=1e-5)
        assert measured.ndcg == pytest.approx(true_ndcg(folder, earlier, later), abs=1e-5)


def test_each_point_is_measured_between_the_runs_shown(tmp_path):
    for day in (4, 9, 7, 5):  # as a parallel backfill may end
        publish(tmp_path, day)
    assert_charts_are_true(tmp_path, [4, 5, 7, 9])
    publish(tmp_path, 6)  # a filled gap
    assert_charts_are_true(tmp_path, [4, 5, 6, 7, 9])
    publish(tmp_path, 6, "--num-recommendations", 3)  # a re-run
    publish(tmp_path, 8, "--trial")
    assert_charts_are_true(tmp_path, [4, 5, 6, 7, 9])


def test_a_request_measures_only_for_so_long_and_the_next_goes_on(tmp_path):
    for day in (7, 8, 6, 5, 4):
        publish(tmp_path, day)
    courses = [history.course(recommender(tmp_path), seconds=0) for _ in range(3)]
    assert [course.waiting for course in courses] == [2, 1, 0]
    # The run of the 8th had stored its own point, and the newest of the others comes first.
    assert [day.day for day in courses[0].backtests] == [8, 7]


def test_a_damaged_run_costs_only_its_own_points(tmp_path):
    for day in (7, 6, 5, 4):
        publish(tmp_path, day)
    shutil.rmtree(run_folder(tmp_path, 4) / "recommendations")
    course = history.course(recommender(tmp_path), seconds=math.inf)
    assert [day.day for day in course.backtests] == [7, 6]
    assert course.unreadable == [date(2026, 1, 5)]


def test_accuracy_is_measured_on_the_target_events(tmp_path):
    events = list(typed_events())
    write(tmp_path / "ratings.csv", events, "user,item,event,time")
    for day in (9, 7):
        publish(tmp_path, day, "--target-event", "purchase")
    [measured] = history.course(recommender(tmp_path)).backtests.values()
    purchases = [event for event in events if event[2] == "purchase"]
    assert measured.ndcg == pytest.approx(true_ndcg(tmp_path, 7, 9, purchases), abs=1e-5)
