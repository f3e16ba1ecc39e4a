import json
import random
import tomllib

import pytest
import pytrec_eval

from benchmarks import protocol
from itemcf_tasks.engines import open_engine
from itemcf_tasks.evaluation.judging import POPULAR, Judge
from itemcf_tasks.settings import Settings
from tests.support import DAY, JANUARY, itemcf, manifest, random_events, run, table, write

TREC = {
    "ndcg": "ndcg_cut_10",
    "precision": "P_10",
    "recall": "recall_10",
    "map": "map_cut_10",
    "hit_rate": "success_10",
}
EVENTS = random_events(users=150, items=120, count=3000)


def trec_eval(lists, train, test):
    """The means of an independent library's metrics, with 0 for a user without a list."""
    seen, known, truth, ranked = {row[:2] for row in train}, {row[0] for row in train}, {}, {}
    for user, item, *_ in test:
        if user in known and (user, item) not in seen:
            truth.setdefault(str(user), {})[str(item)] = 1
    for user, item, _, rank, *_ in lists:
        ranked.setdefault(str(user), {})[str(item)] = -float(rank)
    found = pytrec_eval.RelevanceEvaluator(truth, {name.replace("_10", ".10") for name in TREC.values()}).evaluate(
        ranked
    )
    return {ours: sum(user[theirs] for user in found.values()) / len(truth) for ours, theirs in TREC.items()}, len(
        truth
    )


def test_the_metrics_equal_trec_evals(tmp_path):
    train, test = [*EVENTS[:1500], (500, 1, 4, JANUARY)], [*EVENTS[1500:], (500, 2, 4, JANUARY), (1, 9999, 4, JANUARY)]
    test += [(2, item, 4, JANUARY) for item in range(40)]
    files = [write(tmp_path / "train.csv", train), "--test", write(tmp_path / "test.csv", test)]
    report = json.loads(itemcf("evaluate", *files, "--json").out)
    assert list(report["models"]) == ["itemcf", "mahout profile", "trending", "popular"]
    for model, flags in (("itemcf", []), ("mahout profile", ["--profile", "mahout"])):
        lists, found = table(run(tmp_path, train, *flags, name=model)), report["models"][model]
        expected, users = trec_eval(lists, train, test)
        assert {name: found[name]["mean"] for name in TREC} == pytest.approx(expected) and report["users"] == users
        assert found["coverage"] == len({row[1] for row in lists}) / len({row[1] for row in train})
        assert found["ndcg"]["low"] < expected["ndcg"] < found["ndcg"]["high"]


def test_the_split_is_one_cut_in_time_or_a_seeded_lot(tmp_path):
    timed, plain = write(tmp_path / "timed.csv", EVENTS), write(tmp_path / "plain.csv", [e[:3] for e in EVENTS])
    ordered = sorted(EVENTS, key=lambda event: event[3])
    by_hand = [write(tmp_path / "a.csv", ordered[:2700]), "--test", write(tmp_path / "b.csv", ordered[2700:])]
    found, expected = (json.loads(itemcf("evaluate", *files, "--json").out)["models"] for files in ([timed], by_hand))
    assert found == expected
    tables = [itemcf("evaluate", plain, "--random-seed", seed).out for seed in (1, 1, 2)]
    assert tables[0] == tables[1] and tables[0].splitlines()[3] != tables[2].splitlines()[3]


def test_each_run_scores_the_one_before(tmp_path):
    before = [event for event in EVENTS if event[3] < JANUARY + 7 * DAY]
    old = table(run(tmp_path, EVENTS, "--as-of", "2026-01-08"))
    store = run(tmp_path, EVENTS)
    expected, users = trec_eval(old, before, [event for event in EVENTS if event not in before])
    found = manifest(store)["facts"]["backtest"]
    assert {name: found[name] for name in TREC} == pytest.approx(expected, abs=1e-5) and found["users"] == users
    shared = {row[:2] for row in old} & {row[:2] for row in table(store)}
    assert found["overlap"] == pytest.approx(len(shared) / len(table(store)), abs=1e-5)


def tastes():
    draw = random.Random(2)
    return [(user, user % 10 * 100 + item) for user in range(300) for item in draw.sample(range(20), 10)]


def test_tuning_mends_a_bad_setting_and_never_sees_the_test_part(tmp_path):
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


def judge(name, data, scratch, engine):
    return Judge(protocol.load(name, data, str(scratch), engine), Settings(), 10, str(scratch), engine)


@pytest.mark.parametrize(("name", "bar"), [("movietweetings", 0.080), ("online-retail", 0.090), ("lastfm", 0.198)])
def test_the_defaults_reach_their_bar(data, tmp_path, name, bar):
    with open_engine("embedded") as engine:
        assert judge(name, data, tmp_path, engine).score({})[0]["ndcg"].mean() >= bar


@pytest.mark.parametrize("name", protocol.THINNED)
def test_very_sparse_data_does_no_worse_than_most_popular(data, tmp_path, name):
    with open_engine("embedded") as engine:
        found = judge(name, data, tmp_path, engine)
        assert found.score({})[0]["ndcg"].mean() >= found.score(POPULAR)[0]["ndcg"].mean()
