import json
import math
import random
import shutil
import tomllib
from collections import Counter

import pyarrow as pa
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from scipy import stats

from benchmarks import protocol
from benchmarks.accuracy import judge_of
from itemcf_tasks import ItemcfError, evaluate
from itemcf_tasks.evaluation import events as staged_events
from itemcf_tasks.evaluation.baselines import baselines
from itemcf_tasks.evaluation.events import is_target
from itemcf_tasks.evaluation.splits import LastEvent
from itemcf_tasks.evaluation.summary import estimate
from itemcf_tasks.settings import make_settings
from tests.support import DAY, JANUARY, itemcf, manifest, random_events, run, table, write

CHROMIUM = shutil.which("chromium")
TREC = {
    "ndcg": "ndcg_cut_10",
    "precision": "P_10",
    "recall": "recall_10",
    "map": "map_cut_10",
    "hit_rate": "success_10",
}
EVENTS = [(user, item, 1, time) for user, item, _, time in random_events(users=150, items=120, count=3000)]


def trec_by_user(lists, train, test):
    """An independent library's metrics for each user who counts, with 0 for a user without a list."""
    seen = {row[:2] for row in train}
    known = {row[0] for row in train}
    truth = {}
    for user, item, *_ in test:
        if user in known and (user, item) not in seen:
            truth.setdefault(str(user), {})[str(item)] = 1
    ranked = {}
    for user, item, _, rank, *_ in lists:
        ranked.setdefault(str(user), {})[str(item)] = -float(rank)
    evaluator = pytrec_eval.RelevanceEvaluator(truth, {name.replace("_10", ".10") for name in TREC.values()})
    found = evaluator.evaluate(ranked)
    return {user: {ours: found.get(user, {}).get(theirs, 0) for ours, theirs in TREC.items()} for user in truth}


def trec_eval(lists, train, test):
    by_user = trec_by_user(lists, train, test)
    return {name: sum(user[name] for user in by_user.values()) / len(by_user) for name in TREC}, len(by_user)


def report_of(*arguments):
    return json.loads(itemcf("evaluate", *arguments, "--json").out)


def test_the_metrics_equal_trec_evals(tmp_path):
    train, test = [*EVENTS[:1500], (500, 1, 1, JANUARY)], [*EVENTS[1500:], (500, 2, 1, JANUARY), (1, 9999, 1, JANUARY)]
    test += [(2, item, 1, JANUARY) for item in range(40)]
    files = [write(tmp_path / "train.csv", train), "--test", write(tmp_path / "test.csv", test)]
    report = json.loads(itemcf("evaluate", *files, "--json").out)
    assert list(report["models"]) == ["itemcf", "mahout profile", "trending", "popular"]
    for model, flags in (("itemcf", []), ("mahout profile", ["--profile", "mahout"])):
        lists, found = table(run(tmp_path, train, *flags, name=model)), report["models"][model]
        expected, users = trec_eval(lists, train, test)
        assert {name: found[name]["mean"] for name in TREC} == pytest.approx(expected) and report["users"] == users
        assert found["coverage"] == len({row[1] for row in lists}) / len({row[1] for row in train})
        assert found["ndcg"]["low"] < expected["ndcg"] < found["ndcg"]["high"]


def test_the_split_is_one_cut_in_time_or_a_seeded_draw(tmp_path):
    timed, plain = write(tmp_path / "timed.csv", EVENTS), write(tmp_path / "plain.csv", [e[:3] for e in EVENTS])
    ordered = sorted(EVENTS, key=lambda event: event[3])
    by_hand = [write(tmp_path / "a.csv", ordered[:2700]), "--test", write(tmp_path / "b.csv", ordered[2700:])]
    found, expected = (json.loads(itemcf("evaluate", *files, "--json").out)["models"] for files in ([timed], by_hand))
    assert found == expected
    tables = [itemcf("evaluate", plain, "--random-seed", seed).out for seed in (1, 1, 2)]
    assert tables[0] == tables[1] and tables[0].splitlines()[5] != tables[2].splitlines()[5]


def test_the_lists_figures_equal_their_definitions(tmp_path):
    train, test = EVENTS[:900], EVENTS[900:]
    found = report_of(write(tmp_path / "train.csv", train), "--test", write(tmp_path / "test.csv", test))
    lists = table(run(tmp_path, train))
    users_of = Counter(item for _, item in {row[:2] for row in train})
    user_count = len({row[0] for row in train})
    times = Counter(row[1] for row in lists)
    gaps = sum(abs(times[first] - times[second]) for first in users_of for second in users_of)
    expected = {
        "novelty": sum(-math.log2(users_of[row[1]] / user_count) for row in lists) / len(lists),
        "gini": gaps / (2 * len(users_of) * len(lists)),
        "top_item_share": max(times.values()) / user_count,
        "personal_share": sum(row[5] == "similar" for row in lists) / len(lists),
    }
    assert {name: found["models"]["itemcf"][name] for name in expected} == pytest.approx(expected)


def test_every_held_out_user_is_accounted_for(tmp_path):
    train = write(tmp_path / "train.csv", [(1, 1, 1), (1, 2, 1), (2, 1, 1), (3, 2, 1), (4, 1, 1)])
    test = [(2, 2, 1), (1, 1, 1), (3, 1, -1), (7, 1, 1), (7, 2, 1), (8, 1, 1), (9, 5, 1)]
    test = write(tmp_path / "test.csv", test)
    said = itemcf("evaluate", train, "--test", test).out
    assert "1 users count. Left out are 3 new users, who have no history, and 2 with no relevant item." in said
    assert report_of(train, "--test", test, "--allow-seen")["users"] == 2
    strangers = write(tmp_path / "strangers.csv", [(7, 1), (8, 1)])
    assert "none of the 2 users" in itemcf("evaluate", train, "--test", strangers, ok=False).err


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.sampled_from(["view", "buy"])), max_size=20),
    st.integers(0, 2),
)
def test_the_last_split_holds_out_one_target_event_and_drops_what_follows(rows, later):
    schema = pa.schema({"user": pa.int64(), "time": pa.int64(), "event": pa.string()})
    events = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
    is_train, is_test = LastEvent(later).masks(events, is_target(events, "buy"))
    for user in range(4):
        own = sorted((n for n, row in enumerate(rows) if row[0] == user), key=lambda n: rows[n][1])
        buys = [n for n in own if rows[n][2] == "buy"]
        held = [buys[-1 - later]] if len(buys) > later and buys[-1 - later] != own[0] else []
        assert [n for n in own if is_test[n]] == held
        assert [n for n in own if is_train[n]] == (own[: own.index(held[0])] if held else own)


def test_folds_in_time_follow_each_other_and_a_user_counts_once(tmp_path):
    ordered = sorted(EVENTS, key=lambda event: event[3])
    found = report_of(write(tmp_path / "all.csv", EVENTS), "--folds", 2, "--test-share", 0.125)
    by_user = {}
    for fold, start in zip(found["folds"], (2250, 2625), strict=True):
        train, test = ordered[:start], ordered[start : start + 375]
        scores = trec_by_user(table(run(tmp_path, train, name=f"fold-{start}")), train, test)
        assert fold["ndcg"]["itemcf"] == pytest.approx(sum(user["ndcg"] for user in scores.values()) / len(scores))
        for user, figures in scores.items():
            by_user.setdefault(user, []).append(figures["ndcg"])
    means = [sum(values) / len(values) for values in by_user.values()]
    assert found["users"] == len(means)
    assert found["models"]["itemcf"]["ndcg"]["mean"] == pytest.approx(sum(means) / len(means))


@pytest.mark.parametrize("split", ["random", "last"])
def test_blocks_of_users_change_nothing(tmp_path, monkeypatch, split):
    ratings = write(tmp_path / "ratings.csv", EVENTS)
    options = {"split": split, "compare": [{"scoring": "sum"}, {"profile": "mahout"}]}
    whole = evaluate(ratings, **options)
    monkeypatch.setattr(staged_events, "BLOCK_ROWS", 1000)
    assert str(evaluate(ratings, **options)) == str(whole)


def test_a_comparison_is_paired_by_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, test = EVENTS[:1500], EVENTS[1500:]
    write(tmp_path / "train.csv", train)
    (tmp_path / "a.toml").write_text('input = "train.csv"\nprofile = "mahout"')
    (tmp_path / "b.toml").write_text("max_similarities_per_item = 20")
    arguments = ["--compare", "a.toml", "b.toml", "--test", write(tmp_path / "test.csv", test)]
    found = report_of(*arguments)
    first = trec_by_user(table(run(tmp_path, train, "--profile", "mahout", name="a")), train, test)
    second = trec_by_user(table(run(tmp_path, train, "-m", 20, name="b")), train, test)
    paired = stats.ttest_rel([second[user]["ndcg"] for user in first], [first[user]["ndcg"] for user in first])
    difference = found["differences"]["a.toml"]["ndcg"]
    assert (difference["low"], difference["high"]) == pytest.approx(paired.confidence_interval(), abs=5e-4)
    assert "The nDCG of B and A cannot be told apart." in str(evaluate("train.csv", compare=[{}, {}]))
    clear = itemcf("evaluate", write(tmp_path / "tastes.csv", tastes()), "--profile", "mahout").out
    assert "itemcf ranks better than popular" in clear
    (tmp_path / "b.toml").write_text("transpose = true")
    assert "differ in transpose" in itemcf("evaluate", *arguments, ok=False).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "time"}, "needs times"),
        ({"split": "newest"}, "use one of time, last, random"),
        ({"folds": 11}, "lower --test-share"),
        ({"test_share": 1}, "between 0 and 1"),
        ({"test": "test.csv", "folds": 2}, "neither --split nor --folds"),
        ({"compare": "a.toml"}, "a list of two"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(tmp_path, options, message):
    with pytest.raises(ItemcfError, match=message):
        evaluate(write(tmp_path / "plain.csv", [event[:2] for event in EVENTS]), **options)


@pytest.mark.slow
def test_the_page_stands_alone_and_draws_the_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["<img src=x>.toml", "b.toml"]
    (tmp_path / names[0]).write_text('profile = "mahout"')
    (tmp_path / names[1]).write_text("")
    found = report_of(write(tmp_path / "r.csv", EVENTS), "--compare", *names, "--folds", 2, "--report", "report.html")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert requests == [page.url]
        assert page.locator("img").count() == 0
        assert names[0] in page.locator(".verdicts").inner_text()
        widths = [bar.bounding_box()["width"] for bar in page.locator(".bars").first.locator("rect").all()]
        means = [found["models"][name]["ndcg"]["mean"] for name in names]
        assert widths[0] / widths[1] == pytest.approx(means[0] / means[1], abs=0.01)
        assert page.locator(".plot").count() == 3
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_each_run_scores_the_one_before(tmp_path):
    before = [event for event in EVENTS if event[3] < JANUARY + 7 * DAY]
    old = table(run(tmp_path, EVENTS, "--as-of", "2026-01-08"))
    store = run(tmp_path, EVENTS)
    expected, users = trec_eval(old, before, [event for event in EVENTS if event not in before])
    found = manifest(store)["facts"]["backtest"]
    assert {name: found[name] for name in TREC} == pytest.approx(expected, abs=1e-5) and found["users"] == users
    shared = {row[:2] for row in old} & {row[:2] for row in table(store)}
    assert found["overlap"] == pytest.approx(len(shared) / len(table(store)), abs=1e-5)


@pytest.mark.parametrize("split", ["time", "last", "random"])
def test_only_the_target_event_is_held_out_and_makes_an_item_seen(tmp_path, split):
    views = [(user, item, "view", JANUARY + item) for user in range(40) for item in range(3)]
    buys = [(user, user % 3, "buy", JANUARY + DAY + user) for user in range(40)]
    late_views = [(user, 9, "view", JANUARY + 2 * DAY) for user in range(40)]
    ratings = write(tmp_path / "shop.csv", views + buys + late_views, "user,item,event,time")
    if split == "last":
        with pytest.raises(ItemcfError, match="without a buy event"):
            evaluate(ratings, split=split, target_event="buy")
        write(ratings, [(99, 0, "buy", JANUARY), *views, *buys, *late_views], "user,item,event,time")
    report = evaluate(ratings, split=split, test_share=0.25, target_event="buy", compare=[{}, {}])
    assert report.users == report.test_rows  # Each has one purchase, of an item that they had viewed.
    assert report.train_rows == {"time": 150, "last": 121, "random": 200 - report.test_rows}[split]
    assert report.models["A"].hit_rate.mean == 1


def test_the_reorder_baseline_gives_what_each_user_orders_most(tmp_path):
    orders = [(user, item) for user in range(30) for item in (user, user, user, 100, 100 + user % 2)]
    train = write(tmp_path / "train.csv", orders, "user,item")
    test = write(tmp_path / "test.csv", [(user, user) for user in range(30)], "user,item")
    report = evaluate(train, test=test, k=1, allow_seen=True)
    assert (report.models["orders most"].ndcg.mean, report.models["popular"].ndcg.mean) == (1, 0)


def tastes():
    draw = random.Random(2)
    return [(user, user % 10 * 100 + item) for user in range(300) for item in draw.sample(range(20), 10)]


def test_tuning_fixes_a_bad_setting_and_never_sees_the_test_part(tmp_path):
    (tmp_path / "bad.toml").write_text("[settings]\ntrend_prior = 100000\nnum_recommendations = 4\n")
    ratings, written = write(tmp_path / "ratings.csv", tastes()), []
    for item in (1, 2):
        test, out = write(tmp_path / "test.csv", [(user, item) for user in range(300)]), tmp_path / f"tuned-{item}.toml"
        ran = itemcf("tune", ratings, "--test", test, "--config", tmp_path / "bad.toml", "--trials", 4, "-o", out)
        assert "Found better settings" in ran.err
        written.append(tomllib.loads(out.read_text()))
    assert written[0] == written[1] and written[0]["settings"]["trend_prior"] < 1000
    itemcf("run", "--config", out, "-o", tmp_path / "store")
    assert max(row[3] for row in table(tmp_path / "store")) == 4
    assert "--overwrite" in itemcf("tune", ratings, "-o", out, ok=False).err


def test_tuning_keeps_the_defaults_on_noise(tmp_path):
    draw = random.Random(3)
    ratings = write(
        tmp_path / "noise.csv", [(user, item) for user in range(200) for item in draw.sample(range(60), 12)]
    )
    assert "Kept the settings" in itemcf("tune", ratings, "--trials", 12, "-o", tmp_path / "tuned.toml").err
    assert tomllib.loads((tmp_path / "tuned.toml").read_text())["settings"] == {}


BARS = {"movietweetings": 0.118, "online-retail": 0.118, "lastfm-by-lot": 0.255}


def ndcg_of(judge, settings):
    return judge.per_user(judge.measure(settings), "ndcg")


@pytest.mark.parametrize(("name", "bar"), BARS.items())
def test_the_defaults_reach_their_bar(data, name, bar):
    data_set = protocol.SETS[name]
    with judge_of(data_set, data) as judge:
        assert ndcg_of(judge, make_settings(data_set.settings)).mean() >= bar


@pytest.mark.parametrize("name", protocol.THINNED)
def test_very_sparse_data_does_no_worse_than_popular_or_trending(data, name):
    defaults = make_settings()
    with judge_of(protocol.THINNED[name], data) as judge:
        for baseline in ("popular", "trending"):
            gains = ndcg_of(judge, defaults) - ndcg_of(judge, baselines(defaults)[baseline])
            assert estimate(gains, least=-1).direction != "lower", baseline
