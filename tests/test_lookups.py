"""The default ranking's lists and reasons, and the Python API."""

import json

import pytest

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.lookup import Store
from tests.support import DAY, JANUARY, MAHOUT_SUM, itemcf, random_events, run, scores, table, write

EVENTS = random_events()


@pytest.mark.parametrize("flags", [[], ["--profile", "mahout"], MAHOUT_SUM], ids=["default", "mean", "sum"])
def test_lookups_give_the_published_rows_and_the_breakdown_adds_up(tmp_path, flags):
    folder = run(tmp_path, EVENTS, *flags, "--memory", "64KB", "-m", 8)
    store, rows = Store(folder), table(folder)
    found = [(user, r.item, r.score, r.rank, r.because, r.source) for user in range(60) for r in store.recommend(user)]
    assert found == rows
    for user, item, score, _, because, source in rows[::7]:
        parts = store.explain(str(user), item)
        assert sum(part.share for part in parts) == pytest.approx(score, rel=1e-5)
        prior = sum(part.share for part in parts if part.item is None)
        if score == 0 or prior > score / 2:
            assert (because, source) == (None, "trending")
        else:
            assert because == next(part.item for part in parts if part.item is not None)
    neighbours = [(item, n.item, n.score, n.rank) for item in range(40) for n in store.similar(item)]
    assert neighbours == table(folder, "similarities")


def test_a_user_is_found_in_any_row_group(tmp_path):
    folder = run(tmp_path, random_events(users=5000, items=80, count=12000), "-n", 50)
    rows, store = table(folder), Store(folder)
    for user in {row[0] for row in rows[::9001]}:
        assert [found.item for found in store.recommend(user)] == [row[1] for row in rows if row[0] == user]


def test_a_basket_scores_as_a_user_with_those_items(tmp_path):
    store = Store(run(tmp_path, [*(event[:2] for event in EVENTS), (100, 3), (100, 9)]))
    assert store.for_basket([9, "3", 3, "unknown"]) == store.recommend(100) != []


def test_a_basket_of_one_text_and_a_negative_count_are_refused(tmp_path):
    store = Store(run(tmp_path, EVENTS))
    for call in (lambda: store.for_basket("12"), lambda: store.recommend(1, -1), lambda: store.similar(1, -1)):
        with pytest.raises(ItemcfError):
            call()


def test_a_store_picks_up_a_new_run(tmp_path):
    store = Store(run(tmp_path, EVENTS, "-n", 2))
    held = store.run()
    run(tmp_path, EVENTS, "-n", 3)
    assert (len(held.recommend(1)), len(store.recommend(1))) == (2, 3)


SPARSE = [(1, 1, 5, JANUARY), (1, 2, 5, JANUARY), (2, 1, 5, JANUARY)]
SPARSE += [(user, "old", 5, JANUARY) for user in range(10, 15)] + [
    (u, "new", 5, JANUARY + 60 * DAY) for u in (20, 21, 22)
]


def test_short_lists_and_unknown_users_get_trending_items_marked_as_such(tmp_path):
    store = Store(run(tmp_path, SPARSE, "--trend-prior", 0, "--shrinkage", 0))
    found = [(r.item, r.because, r.source) for r in store.recommend(2)]
    assert found == [("2", "1", "similar"), ("new", None, "trending"), ("old", None, "trending")]
    assert [(r.item, r.source) for r in store.recommend("nobody", 2)] == [("new", "trending"), ("old", "trending")]
    assert Store(run(tmp_path, SPARSE, *MAHOUT_SUM, name="mahout")).recommend("nobody") == []


@pytest.mark.parametrize("prior", [0, 1])
def test_trending_items_obey_every_filter(tmp_path, prior):
    pairs, items = (
        write(tmp_path / "pairs", [(2, "new"), (99, "old"), (2, "1")]),
        write(tmp_path / "items", [["new"], ["old"]]),
    )
    flags = ["--trend-prior", prior]
    store = Store(run(tmp_path, SPARSE, *flags, "--filterFile", pairs, "--itemsFile", items, name="a"))
    assert [[r.item for r in store.recommend(user)] for user in (2, 99, 10)] == [["old"], ["new"], ["new"]]
    assert scores(run(tmp_path, SPARSE, *flags, "--userItemFile", pairs, name="b")).keys() == {(2, "new"), (99, "old")}
    users = write(tmp_path / "users", [[2], ["guest"]])
    listed = run(tmp_path, SPARSE, *flags, "--usersFile", users, "-n", 1, name="c")
    assert [row[0] for row in table(listed)] == ["2", "guest"] and Store(listed).recommend(20) == []


@pytest.mark.parametrize(("value", "flags"), [(-1, []), (0, []), (2, ["--min-rating", 3]), (-1, ["-b"])])
def test_a_dislike_is_seen_but_never_liked(tmp_path, value, flags):
    rows = [(1, "a", 5), (1, "b", 5), (2, "a", value), (2, "c", 5), (3, "c", 5)]
    store = Store(run(tmp_path, rows, *flags, "--shrinkage", 0))
    assert [(r.item, r.source) for r in store.recommend(2)] == [("b", "trending")]
    assert store.similar("c") == [] != store.similar("a")


def test_allow_seen_recommends_what_was_bought_before(tmp_path):
    assert scores(run(tmp_path, EVENTS, "--allow-seen")).keys() & {event[:2] for event in EVENTS}


def test_age_is_measured_from_the_events_and_not_from_today(tmp_path):
    earlier = [(*event[:3], event[3] - 3000 * DAY) for event in EVENTS]
    assert table(run(tmp_path, earlier, name="earlier")) == table(run(tmp_path, EVENTS, "--as-of", "2026-06-01"))


@pytest.mark.parametrize("length", [5, 400])
def test_recent_items_weigh_more_and_a_basket_weighs_alike(tmp_path, length):
    rows = [(1, item, 1, JANUARY + item // 2) for item in range(length)]
    weights = {
        seen.item: seen.weight for seen in Store(run(tmp_path, rows, "--recency", 20, "--force")).run().history(1)
    }
    newer = {item: sum(other // 2 > item // 2 for other in range(length)) for item in range(length)}
    assert weights == pytest.approx({item: 0.5 ** (count / 20) + 0.12 for item, count in newer.items()}, rel=1e-5)


def test_the_commands_show_titles(tmp_path):
    titles = write(tmp_path / "titles.csv", [(f"Film \x1b[31m{item}", item) for item in range(40)], "Title,movieId")
    store = run(tmp_path, EVENTS, "--catalog", titles)
    first = json.loads(itemcf("recommend", store, "1.0", "--json").out)[0]
    assert (first["item"], first["title"]) == (table(store)[10][1], f"Film \x1b[31m{first['item']}")
    for command in (
        ["similar", store, 3],
        ["recommend", store, "--basket", 3, 4],
        ["recommend", store, 1, "--explain", first["item"]],
    ):
        shown = itemcf(*command).out
        assert "Film" in shown and "\x1b" not in shown
    assert [found.item for found in Store(store).run().search("FILM m39")] == [39]
    assert "not in this run" in itemcf("similar", store, "007", ok=False).err
