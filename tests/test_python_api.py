"""`fit`, `evaluate` and `tune` on data frames give what the commands give on files."""

import json
import subprocess
import sys
import tomllib

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from itemcf_tasks import ItemcfError, Store, evaluate, fit, tune
from tests.support import assert_same, itemcf, random_events, run, table, write

COLUMNS = ["user", "item", "rating", "timestamp"]
HEADER = ",".join(COLUMNS)
EVENTS = [(user, f"film {item}", rating, time) for user, item, rating, time in random_events()]
PANDAS = pd.DataFrame(EVENTS, columns=COLUMNS)
POLARS = pl.DataFrame(EVENTS, schema=COLUMNS, orient="row")
FRAMES = {
    "pandas": PANDAS,
    "pandas with an index and categories": PANDAS.astype({"item": "category"}).set_index("user"),
    "pandas with datetimes": PANDAS.assign(timestamp=pd.to_datetime(PANDAS.timestamp, unit="s")).sort_values("user"),
    "pandas without names": pd.DataFrame(EVENTS),
    "Polars": POLARS,
    "lazy Polars with categories": POLARS.lazy().cast({"item": pl.Categorical}),
    "Arrow": pa.Table.from_pandas(PANDAS),
    "a list of frames": [PANDAS[:400], POLARS[400:]],
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return table(run(tmp_path_factory.mktemp("command"), EVENTS, "-n", 5, header=HEADER))


@pytest.mark.parametrize("kind", FRAMES)
def test_fit_gives_what_the_command_gives(tmp_path, expected, kind):
    store = fit(FRAMES[kind], tmp_path / "store", num_recommendations=5)
    assert isinstance(store, Store)
    assert_same(table(store.path), expected)


def test_fit_takes_paths_a_configuration_and_a_date(tmp_path):
    ratings = write(tmp_path / "ratings.csv", EVENTS)
    (tmp_path / "itemcf.toml").write_text('input = "ratings.csv"\nstore = "configured"\nnum_recommendations = 3')
    by_command = table(run(tmp_path, EVENTS, "-n", 3, "--as-of", "2026-01-06"))
    assert_same(table(fit(config=tmp_path / "itemcf.toml", as_of="2026-01-06").path), by_command)
    assert_same(table(fit(ratings, tmp_path / "named", numRecommendations=3, as_of="2026-01-06").path), by_command)


def test_frames_can_have_event_types_and_be_side_files(tmp_path):
    frames = {"view": PANDAS[:600], "buy": PANDAS[600:]}
    catalog = pd.DataFrame({"item": ["film 1"], "title": ["The First"]})
    store = fit(frames, tmp_path / "frames", catalog=catalog, temp_dir=tmp_path / "scratch")
    views = write(tmp_path / "views.csv", EVENTS[:600], HEADER)
    buys = write(tmp_path / "buys.csv", EVENTS[600:], HEADER)
    itemcf("run", f"view={views}", f"buy={buys}", "-o", tmp_path / "files")
    assert_same(table(store.path), table(tmp_path / "files"))
    assert store.run().item("film 1").title == "The First"
    assert not list((tmp_path / "scratch").glob("*/frame-*"))


@pytest.mark.slow
def test_a_spark_frame_never_reaches_the_driver(tmp_path, spark, expected, monkeypatch):
    frame = spark.session.createDataFrame(EVENTS, COLUMNS)
    on_file = evaluate(write(tmp_path / "ratings.csv", EVENTS, HEADER), compare=[{"profile": "mahout"}] * 2)
    collect = type(frame).collect

    def collect_no_ratings(self):
        assert "user" not in self.columns
        return collect(self)

    monkeypatch.setattr(type(frame), "collect", collect_no_ratings)
    for name in ("toPandas", "toArrow", "toLocalIterator"):
        monkeypatch.setattr(type(frame), name, lambda *_: pytest.fail("the frame was collected"))
    # This process can now read no block of events, whereas Spark's workers can.
    monkeypatch.setattr("itemcf_tasks.evaluation.events.Part.read", lambda _: pytest.fail("the events were read"))
    assert_same(table(fit(frame, tmp_path / "store", num_recommendations=5).path), expected)
    assert str(evaluate(frame, compare=[{"profile": "mahout"}] * 2)) == str(on_file)
    assert spark.session.sql("SHOW VIEWS IN global_temp").count() == 0


def test_evaluate_gives_what_the_command_gives(tmp_path):
    report = evaluate(POLARS, split="last")
    printed = json.loads(itemcf("evaluate", write(tmp_path / "r.csv", EVENTS), "--split", "last", "--json").out)
    means = {name: scores["ndcg"]["mean"] for name, scores in printed["models"].items()}
    assert report.to_pandas().set_index("model")["ndcg"].to_dict() == means
    assert report.to_polars()["ndcg"].to_list() == list(means.values())


def test_a_tuned_file_names_no_frame(tmp_path):
    tuning = tune(PANDAS, catalog=pd.DataFrame({"item": ["film 1"], "title": ["The First"]}), min_rating=2)
    assert "users count in the validation part" in tuning.explanation[0]
    tuning.write_config(tmp_path / "tuned.toml")
    assert tomllib.loads((tmp_path / "tuned.toml").read_text()) == {"input": [], "settings": {"min_rating": 2}}


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        (EVENTS, {}, "give a path, or a pandas, Polars, Arrow or Spark frame"),
        (pd.DataFrame({"user": [1, "a"], "item": [1, 2]}), {}, "column user"),
        (PANDAS[:0], {}, "no ratings"),
        (PANDAS, {"num_recomendations": 5}, "did you mean 'num_recommendations'"),
        (PANDAS, {"engine": "dask"}, "embedded or spark"),
        (PANDAS, {"as_of": "soon"}, "as_of cannot be 'soon'"),
    ],
)
def test_a_mistake_is_named(tmp_path, data, keywords, message):
    with pytest.raises(ItemcfError, match=message):
        fit(data, tmp_path / "store", **keywords)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, itemcf_tasks; sys.exit(bool({'numba', 'pyarrow', 'pandas'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
