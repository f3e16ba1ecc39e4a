"""What a file's rows are taken to mean: its form, its columns, its ids and its values."""

import pyarrow as pa
import pytest

from tests.forms import FORMS, LATE_KEY, ROWS, events, parquet, read
from tests.support import DAY, JANUARY, assert_same, itemcf, manifest, run, scores, table


@pytest.mark.parametrize("memory", ["512MB", "2KB"], ids=["whole", "in pieces"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(tmp_path, form, memory):
    content, *flags = FORMS[form] if isinstance(FORMS[form], tuple) else [FORMS[form]]
    ran = read(tmp_path, content, *flags, "--memory", memory, "--end-phase", 0, name=form)
    assert events(tmp_path / "store") == ROWS
    assert "Read 1 file: " in ran.err and f"Used {len(ROWS)} of {len(ROWS)} rows\n" in ran.err


def test_without_a_header_a_third_column_of_epoch_times_is_a_time(tmp_path):
    assert events(run(tmp_path, [(u, i, t) for u, i, _, t in ROWS])) == [(u, i, 1, t) for u, i, _, t in ROWS]


@pytest.mark.parametrize(
    ("content", "flags", "values"),
    [
        ("user,item,liked\n1,1,TRUE\n1,2,False\n1,3,yes\n", (), [1, 0, 1]),
        ('{"user":1,"item":1,"liked":true}\n{"user":1,"item":2,"liked":false}', (), [1, 0]),
        ('{"user":1.0,"item":1,"liked":true}\n{"user":1,"item":2,"liked":false}', (), [1, 0]),
        ("user;item;plays\n1;1;17\n1;2;1.000\n", ("--decimal", "comma"), [17, 1000]),
        ("user;item;plays\n1;1;17\n1;2;1.000\n1;3;2.000.000\n", (), [17, 1000, 2e6]),
        ("user,item,rating\n1,1,17\n1,2,1.125\n", (), [17, 1.125]),
        ("user;item;rating\n1;1;4.000\n1;2;1.125\n", (), [4, 1.125]),
        ("user;item;rating\n" + "1;1;4\n" * 400 + "1;2;1.125\n1;3;0.5\n", (), [4] * 400 + [1.125, 0.5]),
        ("user,item,time\n1,1,35\n1,2,410\n", ("--rating-column", "time"), [35, 410]),
        pytest.param(LATE_KEY, ("--rating-column", "user_rating"), [1] * 5000 + [-5], id="late key"),
        ("0,1,2\n" + "".join(f"{k // 3},{k + 2},1\n" for k in range(20)), (), [2] + [1] * 20),
    ],
)
def test_values_are_read_as_they_are_meant(tmp_path, content, flags, values):
    read(tmp_path, content, *flags, "--end-phase", 0)
    lines = itemcf("export", tmp_path / "store", "--table", "readRatings").out.splitlines()[1:]
    assert [float(line.split(",")[2]) for line in lines] == values


def test_a_price_is_never_a_value(tmp_path):
    assert {row[2] for row in events(run(tmp_path, ROWS, header="user,item,price,time"))} == {1}


def test_a_late_date_settles_day_and_month(tmp_path):
    rows = [(k, k % 7, "01/02/2026") for k in range(9000)] + [(1, 2, "13/02/2026")]
    assert events(run(tmp_path, rows, header="user,item,date"))[0][3] == JANUARY + 31 * DAY


def test_late_rows_turn_ids_into_text(tmp_path):
    rows = [(k % 500, k % 7) for k in range(20000)] + [("007", 1), ("007", "0104257"), (7, "A b"), (3, "7.00")]
    store = run(tmp_path, rows, "--memory", "1MB")
    assert {("007", "0104257"), ("7", "A b")}.isdisjoint(scores(store))
    assert {("7", "0104257"), ("007", "A b"), ("007", "7.00")} <= scores(store).keys()


def test_digits_that_parquet_typed_as_text_stay_text(tmp_path):
    read(tmp_path, parquet(movieId=pa.string()))
    assert [type(cell) for cell in table(tmp_path / "store")[0][:2]] == [int, str]


@pytest.mark.parametrize(
    ("path", "counters"),
    [
        ("movietweetings/ratings.dat", {"numUsers": 16554, "numItems": 10506}),
        ("ml-latest-small/ratings.csv", {"numUsers": 671, "numItems": 9066}),
        ("lastfm/user_artists.dat", {"numUsers": 1892, "numItems": 17632}),
        ("filmtrust", {"numUsers": 1508, "numItems": 2071, "ROWS_USED": 35497, "RATINGS": 35494}),
        ("online-retail", {"numUsers": 4372, "ROWS_WITHOUT_ID": 135080, "ROWS_READ": 541909}),
    ],
)
def test_public_sets_run_as_published_on_spark_and_embedded(data, spark, tmp_path, path, counters):
    for name in ("embedded", "spark"):
        itemcf("run", data / path, "-o", tmp_path / name, "--engine", name)
        assert counters.items() <= manifest(tmp_path / name)["counters"].items()
    assert_same(table(tmp_path / "spark"), table(tmp_path / "embedded"))
