"""Files whose columns are easily mistaken: each is read rightly, or stops with a question that a flag answers."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from itemcf_tasks.lookup import Store
from tests.forms import read, read_rows, text
from tests.support import JANUARY, itemcf, manifest, random_events

CASES = Path(__file__).with_name("input_cases")


def run_case(tmp_path, name, *flags, ok=True):
    return itemcf("run", CASES / name, "-o", tmp_path / "store", *flags, ok=ok)


def shape(tmp_path):
    rows = read_rows(tmp_path / "store")
    return len(rows), len({row["user"] for row in rows}), len({row["item"] for row in rows})


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("ur.txt", "user = column 1, item = column 3, event = column 2"),
        ("woo.csv", "user = customer_id, item = product_id, value = product_qty, time = date_created"),
        ("shop.inter", "item = item_id:token, value = rating:float, time = timestamp:float"),
        ("shopify.csv", "user = Email, item = Lineitem sku, value = Lineitem quantity, time = Created at"),
        ("hive-table", "split on ctrl-a, no header; user = column 1, item = column 2, value = column 3"),
        ("psql.txt", "user = user_id, item = item_id, value = rating, time = created_at"),
        ("r.csv.bz2", "user = user_id, item = item_id"),
        ("r.csv.zst", "user = user_id, item = item_id"),
    ],
)
def test_read_without_a_question(tmp_path, name, how):
    assert how in run_case(tmp_path, name).err
    assert shape(tmp_path) == (40, 10, 12)


@pytest.mark.parametrize(
    ("name", "question", "answer", "how"),
    [
        (
            "yoochoose-clicks.dat",
            "is column 4 the value? Give --rating-column 4, or --rating-column none",
            ["--rating-column", "none"],
            "user = column 1, item = column 3, time = column 2, every value is 1",
        ),
        (
            "taobao.csv",
            "column 3 is the same in all the rows of an item, like a category",
            ["--rating-column", "none"],
            "user = column 1, item = column 2, time = column 5, event = column 4, every value is 1",
        ),
        (
            "pandas-index-pairs.csv",
            "column 1 looks like row numbers and not users: give --user-column and --item-column",
            ["--user-column", 2, "--item-column", 3],
            "user = column 2, item = column 3, no time, every value is 1",
        ),
        (
            "goodreads.json",
            "give --time-column 'date_added' or 'date_updated'",
            ["--time-column", "date_added"],
            "user = user_id, item = book_id, value = rating, time = date_added",
        ),
    ],
)
def test_one_question_and_its_answer(tmp_path, name, question, answer, how):
    assert question in run_case(tmp_path, name, ok=False).err
    assert how in run_case(tmp_path, name, *answer).err
    assert shape(tmp_path) == (40, 10, 12)


def test_a_catalogue_among_the_ratings_is_named(tmp_path):
    assert "info.dat looks like a catalogue" in run_case(tmp_path, "catalogue-beside-ratings", ok=False).err


@pytest.mark.parametrize("flags", [[], ["--max-bad-rows", 100]])
@pytest.mark.parametrize("name", ["netflix.txt", "lists.txt"])
def test_lists_are_no_bad_rows(tmp_path, name, flags):
    message = run_case(tmp_path, name, *flags, ok=False).err
    assert "each row must hold one user and one item" in message
    assert "--max-bad-rows" not in message


def test_null_among_integers_is_no_user(tmp_path):
    assert "Used 32 of 40 rows; 8 have no user or item" in run_case(tmp_path, "mysql-batch.tsv").err
    assert shape(tmp_path)[1] == 10


def test_ids_that_a_spreadsheet_rounded_are_bad_rows(tmp_path):
    assert "line 3: an id is in scientific notation" in run_case(tmp_path, "sci.csv", ok=False).err
    run_case(tmp_path, "sci.csv", "--max-bad-rows", 40)
    assert shape(tmp_path)[2] == 9


@pytest.mark.parametrize(
    ("ratings", "catalog", "title"),
    [("shop.inter", "shop.item", "Film number 101"), ("plain.csv", "books.dat", "Book 101")],
)
def test_catalogues_give_their_titles(tmp_path, ratings, catalog, title):
    run_case(tmp_path, ratings, "--catalog", CASES / catalog)
    assert manifest(tmp_path / "store")["counters"]["TITLES"] == 12
    store = Store(tmp_path / "store")
    assert title in {row.title for item in range(101, 113) for row in store.similar(item)}


def test_a_catalogue_of_ids_alone_gets_a_message_about_catalogues(tmp_path):
    message = run_case(tmp_path, "plain.csv", "--catalog", CASES / "ids-only.csv", ok=False).err
    assert "expected a catalogue, with a column of items and at least one more" in message


EVENTS = [(user + 1, item + 100, value, time) for user, item, value, time in random_events(count=200)]


def rows_of(header, cells):
    return text([cells(number, *event) for number, event in enumerate(EVENTS)], header=header)


@pytest.mark.parametrize(
    ("content", "question"),
    [
        (rows_of(None, lambda n, u, i, v, t: (2 * n + n % 2, u, i, t)), "column 1 looks like row numbers"),
        (rows_of(None, lambda n, u, i, v, t: (u, t, i)), "column 2 looks like times and not items"),
        (rows_of(None, lambda n, u, i, v, t: (u, f"2026-01-{n % 28 + 1:02}")), "column 2 looks like times"),
        (rows_of(None, lambda n, u, i, v, t: (["web", "ios", "tv"][n % 3], u, i)), "column 1 looks like a few categ"),
        (rows_of(None, lambda n, u, i, v, t: (u, i, i % 7 + 500)), "the same in all the rows of an item"),
        (rows_of(None, lambda n, u, i, v, t: (u, i, u % 40 + 18)), "the same in all the rows of a user"),
        (
            rows_of(("client", "login", "sku"), lambda n, u, i, v, t: (["web", "ios", "tv"][n % 3], f"u{u}", i)),
            "'client' looks like a few categories and not users: give --user-column",
        ),
        (
            rows_of(("user", "item", "weight"), lambda n, u, i, v, t: (u, i, i % 7 * 250)),
            "'weight' is the same in all the rows of an item",
        ),
        (
            rows_of(("user", "item", "note", "quand"), lambda n, u, i, v, t: (u, i, "x", f"2026-01-{n % 28 + 1:02}")),
            "is 'quand' the time? Give --time-column 'quand', or --time-column none",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_guess_that_the_contents_deny_is_a_question(tmp_path, content, question):
    assert question in read(tmp_path, content, ok=False).err


def test_all_questions_come_at_once_with_the_first_rows(tmp_path):
    header = ("user_id", "customer_id", "thing", "rating", "quantity")
    message = read(tmp_path, rows_of(header, lambda n, u, i, v, t: (u, u, i, v, 1)), ok=False).err
    for flag in ("--user-column", "--item-column", "--rating-column"):
        assert flag in message
    user, item, *_ = EVENTS[0]
    assert f"{' | '.join(header)}\n    {user} | {user} | {item} |" in message


def test_a_mostly_bad_file_gets_no_advice_to_set_rows_aside(tmp_path):
    message = read(tmp_path, rows_of(("user", "item", "rating"), lambda n, u, i, v, t: (u, i, "good")), ok=False).err
    assert "200 of 200 rows here are bad" in message
    assert "--max-bad-rows" not in message


def test_a_run_in_which_no_two_items_share_a_user_is_not_served(tmp_path):
    content = rows_of(("user", "item"), lambda n, u, i, v, t: (n, i))
    assert "no user has two items" in read(tmp_path, content, ok=False).err
    assert not (tmp_path / "store/latest").exists()


def test_a_decimal_id_of_zero_is_zero(tmp_path):
    users = pa.array([0, 0, 10, 10]).cast(pa.decimal128(38, 10))
    pq.write_table(pa.table({"user": users, "item": [1, 2, 1, 3], "time": [JANUARY] * 4}), tmp_path / "in.parquet")
    itemcf("run", tmp_path / "in.parquet", "-o", tmp_path / "store")
    assert [row["user"] for row in read_rows(tmp_path / "store")] == ["0", "0", "10", "10"]
