"""Lists of users, items and pairs, and the catalogue."""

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
