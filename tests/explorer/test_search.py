import unicodedata

import pyarrow as pa
import pytest

from itemcf_tasks.lookup.search import TitleSearch

TITLES = [
    "Titanic (1997)",
    "It's a Wonderful Life (1946)",
    "Some Like It Hot (1959)",
    None,
    "The Matrix Reloaded (2003)",
    "Matrix, The (1999)",
    "Misérables, Les (1998)",
    unicodedata.normalize("NFD", "Amélie (2001)"),
    "Schindler\u2019s List (1993)",
    "Die Straße nach Łódź",
    "!!!",
    "千と千尋の神隠し",
    "It (1990)",
]


def found(text):
    return [TITLES[number] for number in TitleSearch(pa.array(TITLES)).find(text)]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("les miserables", 6),
        (unicodedata.normalize("NFD", "MISÉRABLES"), 6),
        ("amelie", 7),
        ("Amélie", 7),
        ("schindler's", 8),
        ("schindlers list", 8),
        ("it\u2019s", 1),
        ("strasse lodz", 9),
        (" !!! ", 10),
        ("千尋", 11),
    ],
)
def test_both_sides_are_folded_alike(text, number):
    assert found(text) == [TITLES[number]]


def test_exact_titles_come_first_and_then_whole_words():
    assert found("It") == ["It (1990)", "Some Like It Hot (1959)", "Titanic (1997)", "It's a Wonderful Life (1946)"]
    assert found("the matrix") == ["Matrix, The (1999)", "The Matrix Reloaded (2003)"]


def test_a_blank_text_finds_all_and_a_pattern_is_only_text():
    assert found(" ") == TITLES
    assert found(".*") == found("nothing") == []
