"""Lists of users, items and pairs, and the catalogue."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from itemcf_tasks.ratings import sources
from itemcf_tasks.ratings.catalog import read_catalog
from itemcf_tasks.settings.reading import SideFileSettings
from tests.forms import read, text
from tests.support import MAHOUT_SUM, manifest, run, scores, write


def test_filter_files_are_read_by_the_same_rules(tmp_path):
    rows = [("Ann Lee", "007"), ("Ann Lee", 7), ("Ann Lee", "x"), ("Ann Lee", 8), (17850, 8), ("Bo", 8), ("Cy", 8)]
    (tmp_path / "users").write_text("\ufeffCustomerID\r\n17850.0\r\n\r\nBo\r\n")
    (tmp_path / "items").write_text('"007"\nx\n')
    (tmp_path / "pairs").write_text("item;user\nx;17850.0\n7;Bo\n")
    flags = ["--usersFile", tmp_path / "users", "--itemsFile", tmp_path / "items", "--filterFile", tmp_path / "pairs"]
    assert scores(run(tmp_path, rows, *MAHOUT_SUM, *flags)).keys() == {("17850", "007"), ("Bo", "007"), ("Bo", "x")}


def test_a_lists_id_column_beats_its_names_and_the_run_says_so(tmp_path):
    users = write(tmp_path / "users.csv", [(1, "a@example.com"), (2, "b@example.com")], "id,email")
    items = write(tmp_path / "items.csv", [(106, "Pot"), (107, "Pan")], "id,name")
    ran = read(tmp_path, text(), "--users-file", users, "--items-file", items, "--catalog", items)
    assert scores(tmp_path / "store").keys() == {(1, 106), (1, 107), (2, 106), (2, 107)}
    assert "Read catalog: delimited text, split on comma, header; item = id, title = name\n" in ran.err
    assert "No id" not in ran.err and manifest(tmp_path / "store")["counters"]["TITLES"] == 2

    others = write(tmp_path / "others.csv", [("x", "y")], "id,title")
    ran = read(tmp_path, text(), "--users-file", others, "--catalog", others, "--trial")
    assert "No id in the list of users" in ran.err and "No id in the catalogue" in ran.err


def catalog_of(paths, known):
    return read_catalog(sources.find([str(path) for path in paths]), SideFileSettings(), pa.array(known))


def test_a_catalogue_keeps_every_column_and_row_as_text(tmp_path):
    path = write(
        tmp_path / "c.csv", [(7, "007", " Acme ", 1.50), (8, "008", "", 2), (7, "007", "B", 3)], "sku,ean,brand,"
    )
    catalog = catalog_of([path], [7])
    assert (catalog.item_column, catalog.title_column) == ("sku", None)
    assert catalog.item_ids.to_pylist() == [7, 8, 7]
    assert catalog.table.to_pydict() == {
        "sku": ["7", "8", "7"],
        "ean": ["007", "008", "007"],
        "brand": ["Acme", "", "B"],
        "column4": ["1.5", "2", "3"],
    }


def test_a_catalogue_without_a_header_numbers_its_columns(tmp_path):
    (tmp_path / "movies.dat").write_text("0002844::Fantômas (1913)::Crime|Drama\n0004936::The Bank, I (1915)::\n")
    catalog = catalog_of([tmp_path / "movies.dat"], ["0002844"])
    assert (catalog.item_column, catalog.title_column) == ("column1", "column2")
    assert catalog.table["column3"].to_pylist() == ["Crime|Drama", ""]


@pytest.mark.parametrize(("known", "column"), [([1, 2], "Book_ID"), (["034X"], "ISBN"), ([99], "Book_ID")])
def test_of_two_id_columns_the_catalogue_uses_the_one_with_the_ratings_items(tmp_path, known, column):
    path = write(tmp_path / "books.csv", [(1, "034X", "A"), (2, "035X", "B")], "Book_ID,ISBN,Book-Title")
    assert catalog_of([path], known).item_column == column


def test_catalogues_in_typed_formats_join_their_lists(tmp_path):
    pq.write_table(
        pa.table({"item": [1], "name": ["Pot"], "tags": [["a", "b"]], "price": [2.5]}), tmp_path / "a.parquet"
    )
    (tmp_path / "b.jsonl").write_text('{"sku": 2, "title": "Pan", "tags": ["c", "d"], "new": true}\n')
    assert catalog_of([tmp_path], [1]).table.to_pydict() == {
        "item": ["1", "2"],
        "name": ["Pot", "Pan"],
        "tags": ["a|b", "c|d"],
        "price": ["2.5", ""],
        "new": ["", "true"],
    }
