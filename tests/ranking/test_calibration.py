"""calibrate, on made-up data whose right settings are known."""

import random

from itemcf_tasks.lookup import Store
from tests.support import DAY, JANUARY, assert_same, itemcf, random_events, run, table, write


def drifting_tastes(users=500, days=40):
    """Each user walks along a ring of items, so the next item is near the last one, and older ones mislead."""
    draw = random.Random(0)
    rows = []
    for user in range(users):
        item = draw.randrange(300)
        for time in sorted(draw.sample(range(days * DAY), 14)):
            item = (item + draw.randint(1, 4)) % 300 if draw.random() < 0.6 else draw.randrange(300)
            rows.append((user, item, 1, JANUARY + time))
    return rows


def calibration(store):
    return Store(store).run().published.calibration


def test_it_finds_that_only_the_newest_items_matter_and_records_the_evidence(tmp_path):
    store = run(tmp_path, drifting_tastes())
    found = calibration(store)
    assert found.changes["recency"] < 4
    assert found.evidence.ndcg > found.evidence.default_ndcg > found.evidence.trending_ndcg
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in found.changes.items()]
    by_hand = run(tmp_path, drifting_tastes(), "--calibrate", "false", *flags, name="by-hand")
    assert calibration(by_hand) is None
    assert table(store) == table(by_hand)


def test_trials_that_are_run_ahead_do_not_change_the_choice(tmp_path):
    alone, ahead = (run(tmp_path, drifting_tastes(), "--threads", count, name=f"on-{count}") for count in (1, 8))
    assert calibration(ahead) == calibration(alone) and calibration(alone).changes


def test_it_leaves_alone_what_the_user_has_set(tmp_path):
    found = calibration(run(tmp_path, drifting_tastes(), "--recency", 50))
    assert found.values.recency == 50 and "recency" not in found.changes


def test_it_keeps_the_defaults_with_too_few_users(tmp_path):
    said = itemcf("run", write(tmp_path / "few.csv", random_events()), "-o", tmp_path / "store").err
    assert "Calibration kept the defaults: there are only 60 users" in said
    assert calibration(tmp_path / "store").changes == {}


def test_it_does_not_end_below_trending_where_nothing_personal_can_be_learnt(tmp_path):
    draw = random.Random(1)
    rows = []
    for _ in range(9000):
        day = draw.uniform(0, 40)
        item = int(day * 5 + draw.expovariate(0.2)) if draw.random() < 0.5 else draw.randrange(250)
        rows.append((draw.randrange(900), item, 1, JANUARY + int(day * DAY)))
    evidence = calibration(run(tmp_path, rows)).evidence
    assert evidence.ndcg >= 0.97 * max(evidence.trending_ndcg, evidence.popular_ndcg)


def test_it_depends_on_neither_later_events_nor_the_store_nor_blocks_nor_the_engine(tmp_path, engine):
    rows = drifting_tastes()
    before_cutoff = [row for row in rows if row[3] < JANUARY + 30 * DAY]
    plain = run(tmp_path, before_cutoff, "--threads", 1, name="plain")
    random.Random(2).shuffle(rows)
    run(tmp_path, rows, "--as-of", "2026-01-20")
    other = run(tmp_path, rows, "--as-of", "2026-01-31", *engine, "--memory", "1MB")
    assert calibration(other) == calibration(plain) and calibration(plain).changes
    assert_same(table(other), table(plain))
