"""Reading keeps each event's type."""

from collections import Counter

import pytest

from tests.forms import ROWS, read, read_rows, text
from tests.support import itemcf, write

TYPES = ["View", "view", " cart", "purchase"]
TYPED = [(user, item, TYPES[number % 4], time) for number, (user, item, _, time) in enumerate(ROWS)]
ONLY_READ = ("--end-phase", 0)


def types_of(folder):
    return [row.get("event") for row in read_rows(folder / "store")]


@pytest.mark.parametrize("header", [("user", "item", "event_type", "time"), ("user", "item", "type", "time"), None])
def test_the_event_column_is_found_and_its_types_are_counted(tmp_path, header):
    ran = read(tmp_path, text(TYPED, header=header), *ONLY_READ)
    assert types_of(tmp_path) == ["view", "view", "cart", "purchase"] * 7
    assert "event types: view (14), cart (7), purchase (7)" in ran.err


@pytest.mark.parametrize(
    ("flags", "is_read"),
    [
        (["--event-column", "none"], False),
        (["--profile", "mahout"], False),
        (["--profile", "mahout", "--event-column", "event"], True),
    ],
)
def test_when_the_event_column_is_read(tmp_path, flags, is_read):
    read(tmp_path, text(TYPED, header=("user", "item", "event", "time")), *flags, *ONLY_READ)
    assert set(types_of(tmp_path)) == ({"view", "cart", "purchase"} if is_read else {None})


@pytest.mark.parametrize(
    ("name", "cell"), [("type", lambda n, item: ["TV", "Movie"][item % 2]), ("event", lambda n, item: f"e{n}")]
)
def test_an_items_type_and_an_events_id_are_no_event_types(tmp_path, name, cell):
    rows = [(user, item, cell(number, item)) for number, (user, item, *_) in enumerate(ROWS)]
    read(tmp_path, text(rows, header=("user", "item", name)), *ONLY_READ)
    assert set(types_of(tmp_path)) == {None}


def test_chunks_that_lack_a_type_still_name_theirs_rightly(tmp_path, engine):
    expected = ["view"] * 2000 + ["buy"] * 2000 + ["", "cart"] * 1000
    rows = [(number % 50, number % 31, name) for number, name in enumerate(expected)]
    read(tmp_path, text(rows, header=("user", "item", "action")), "--memory", "256KB", *engine, *ONLY_READ)
    assert types_of(tmp_path) == [name or "unknown" for name in expected]


def test_more_than_sixteen_types_are_not_kept(tmp_path):
    rows = [(number % 50, number % 31, "view" if number < 500 else f"t{number}") for number in range(900)]
    content = text(rows, header=("user", "item", "event"))
    assert "more than 16 event types, so none is kept" in read(tmp_path, content, *ONLY_READ).err
    assert set(types_of(tmp_path)) == {None}
    assert "--event-column none" in read(tmp_path, content, "--event-column", "event", ok=False).err


@pytest.mark.parametrize(
    "toml",
    [None, 'input = ["view=views.csv", "Purchase=orders.csv"]', '[input]\nview = "views.csv"\npurchase = ["o*"]'],
)
def test_one_file_for_each_type(tmp_path, monkeypatch, toml):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "views.csv", [(user, item) for user, item, *_ in ROWS], "user,item")
    write(tmp_path / "orders.csv", [(item, user, 3) for user, item, *_ in ROWS[:5]], "sku,customer,quantity")
    (tmp_path / "itemcf.toml").write_text(toml or "")
    inputs = ["--config", "itemcf.toml"] if toml else ["view=views.csv", "purchase=orders.csv"]
    itemcf("run", *inputs, "-o", "store", "--event-weights", "view=1,purchase=5", *ONLY_READ)
    found = Counter((row["event"], float(row["value"])) for row in read_rows(tmp_path / "store"))
    assert found == {("view", 1): len(ROWS), ("purchase", 5): 5}


def test_only_the_orders_need_a_quantity_but_every_file_needs_a_type(tmp_path):
    views = write(tmp_path / "views.csv", [(1, 1), (1, 2)], "user,item")
    orders = write(tmp_path / "orders.csv", [(1, 1, 3)], "user,item,quantity")
    itemcf("run", f"view={views}", f"buy={orders}", "-o", tmp_path / "store", *ONLY_READ)
    assert [(row["event"], float(row["value"])) for row in read_rows(tmp_path / "store")] == [
        ("buy", 3),
        ("view", 1),
        ("view", 1),
    ]
    assert "has no event type" in itemcf("run", f"view={views}", orders, "-o", tmp_path / "store", ok=False).err


def test_a_partitions_folder_is_no_event_type(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "country=fr/a.csv", ROWS)
    for name in ("country=fr", "country=*/a.csv"):
        itemcf("run", name, "-o", "store", *ONLY_READ)
        assert types_of(tmp_path) == [None] * len(ROWS)
