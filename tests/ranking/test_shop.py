"""Event types, and buying again."""

import random

import pytest

from itemcf_tasks.lookup import Store
from tests.support import DAY, JANUARY, itemcf, random_events, run, scores, table, write

HEADER = "user,item,event,time"


def shop_events(users=700):
    """Carts foretell purchases from the same aisle, and often of the same item. Views are noise."""
    draw = random.Random(0)
    rows = []
    for user in range(users):
        aisle = 10 * draw.randrange(20)
        for _ in range(4):
            time = JANUARY + draw.randrange(30 * DAY)
            item = aisle + draw.randrange(10)
            rows.append((user, item, "cart", time))
            rows.append((user, item if draw.random() < 0.5 else aisle + draw.randrange(10), "buy", time + 3 * DAY))
        rows += [(user, draw.randrange(200), "view", JANUARY + draw.randrange(33 * DAY)) for _ in range(8)]
    return rows


def test_only_the_target_makes_an_item_seen_and_a_reason_names_its_type(tmp_path):
    rows = shop_events(users=100)
    folder = run(tmp_path, rows, "--target-event", "Buy", header=HEADER)
    types = {}
    for user, item, event, _ in rows:
        types.setdefault((user, item), set()).add(event)
    lists = table(folder)
    assert not any("buy" in types.get(row[:2], ()) for row in lists)
    assert {row[5] for row in lists} >= {"own", "similar"}
    store = Store(folder)
    for user, item, score, _, because, source, because_event in lists[::5]:
        assert (source == "own") == (because == item)
        assert because_event is None if source == "trending" else because_event in types[user, because]
        assert sum(part.share for part in store.explain(user, item)) == pytest.approx(score, rel=1e-5)


def test_calibration_learns_that_carts_tell_more_than_views(tmp_path):
    store = Store(run(tmp_path, shop_events(), "--target-event", "buy", header=HEADER))
    values = store.run().published.calibration.values
    assert values.type_weights["cart"] > values.type_weights["view"]
    assert values.own_weights["cart"] > values.own_weights["view"]


def test_given_weights_are_obeyed_and_change_the_lists(tmp_path):
    def with_weights(weights):
        return run(tmp_path, shop_events(), "--event-weights", weights, header=HEADER, name=weights)

    equal = with_weights("view=1,cart=1,buy=1")
    unequal = with_weights("view=1,cart=10,buy=100")
    assert Store(unequal).run().published.calibration.values.type_weights == {"buy": 1, "cart": 0.1, "view": 0.01}
    assert len(scores(equal).keys() & scores(unequal).keys()) < 0.9 * len(scores(equal))


def test_several_types_without_a_target_are_announced_and_a_wrong_target_shows_the_choices(tmp_path):
    events = write(tmp_path / "events.csv", shop_events(users=30), HEADER)
    said = itemcf("run", events, "-o", tmp_path / "store").err
    assert "the types buy, cart, view. All of them are predicted" in said
    refused = itemcf("run", events, "-o", tmp_path / "store", "--target-event", "purchase", ok=False).err
    assert "--target-event can be buy, cart, view" in refused


def regular(*purchases):
    """Other customers, and one whose purchases are (item, days ago)."""
    return [
        *((*event[:2], 1, event[3]) for event in random_events()),
        *((99, item, 1, JANUARY + (9 - ago) * DAY) for item, ago in purchases),
    ]


def test_a_reorder_list_goes_by_how_often_and_how_lately(tmp_path):
    purchases = [(21, 1), (21, 5), (21, 8), (20, 1), (22, 400), (22, 410), (22, 420)]
    folder = run(tmp_path, regular(*purchases), "--only-seen")
    assert [(found.item, found.source) for found in Store(folder).recommend(99)][:2] == [(21, "own"), (20, "own")]
    assert {row[1] for row in table(folder) if row[0] == 99} == {20, 21, 22}
    assert scores(folder).keys() <= {row[:2] for row in regular(*purchases)}
    assert Store(folder).recommend("nobody") == []


def test_own_items_rank_with_new_ones_but_never_in_a_basket(tmp_path):
    store = Store(run(tmp_path, regular((21, 1), (21, 5), (20, 2)), "--allow-seen"))
    listed = [found.item for found in store.recommend(99)]
    assert listed[0] == 21 and len(set(listed) - {20, 21}) == 8
    assert not {0, 1} & {found.item for found in store.for_basket([0, 1], 40)}


@pytest.mark.parametrize(("quantities", "is_kept"), [([12, -2], True), ([12, -12], False), ([3, -3, 1], True)])
def test_only_a_full_return_cancels_a_purchase(tmp_path, quantities, is_kept):
    rows = [*regular(), *((99, 1, quantity, JANUARY + step) for step, quantity in enumerate(quantities))]
    [seen] = Store(run(tmp_path, rows)).run().history(99)
    assert (seen.weight > 0) == is_kept


def test_unit_quantities_with_a_few_returns_are_no_rating_scale(tmp_path):
    returns = [(user, 39, -1, JANUARY) for user in range(30)]
    rows = [*regular((1, 9), (1, 8), (1, 7)), *returns, (99, 1, -1, JANUARY + 9 * DAY)]
    [seen] = Store(run(tmp_path, rows)).run().history(99)
    assert seen.weight > 0


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_view_neither_undoes_nor_renews_a_purchase(tmp_path, order):
    others = [(*event[:2], "buy", 1, event[3]) for event in random_events()]
    kept = [(99, 1, "buy", 2, JANUARY), (99, 1, "cart", 0, JANUARY + DAY)]
    returned = [(99, 2, "buy", 1, JANUARY), (99, 2, "buy", -1, JANUARY + 1), (99, 2, "view", 1, JANUARY + DAY)]
    rows = [*others, *kept, *returned][::order]
    store = Store(run(tmp_path, rows, "--target-event", "buy", "--only-seen", header="user,item,event,quantity,time"))
    assert [found.item for found in store.recommend(99)] == [1]
    assert {seen.item: seen.time.timestamp() for seen in store.run().history(99)} == {1: JANUARY, 2: JANUARY + 1}


def test_ratings_keep_their_dislikes_beside_views(tmp_path):
    ratings = [(user, item, "rate", value) for user, item, value, _ in random_events()]
    views = [(user, item, "view", 1) for user, item, _, _ in random_events(seed=1, count=3000)]
    store = Store(run(tmp_path, ratings + views, "--target-event", "rate", header="user,item,event,rating"))
    history = [seen for user in range(60) for seen in store.run().history(user)]
    assert {seen.event for seen in history} == {"rate", "view"}
    assert all((seen.weight > 0) == (seen.event == "view" or seen.value >= 3) for seen in history)


def test_a_reorder_list_is_calibrated_on_what_is_bought_again(tmp_path):
    draw = random.Random(0)
    regulars = [(user, user % 50) for user in range(600) for _ in range(12)]
    explorers = [(user, 50 + step) for user in range(600, 1200) for step in draw.sample(range(200), 12)]
    rows = [(*pair, 1, JANUARY + draw.randrange(30 * DAY)) for pair in regulars + explorers]
    evidence = Store(run(tmp_path, rows, "--only-seen")).run().published.calibration.evidence
    assert evidence.users <= 600 and evidence.ndcg == 1
