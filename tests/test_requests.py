"""Lists that are computed when they are asked for, and what makes them quick."""

import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itemcf_tasks import ItemcfError, Store, fit, ids
from itemcf_tasks.lookup import Run
from itemcf_tasks.lookup.cells import IdFinder, cells_of, id_text
from tests.support import random_events, run, table, write

EVENTS = random_events()
TYPED = [(f"u{user}", f"é{item}", ["view", "buy"][time % 2], time) for user, item, _, time in EVENTS]
GENRES = {item: ["Comedy", "Drama", "Comedy|Drama"][item % 3] for item in range(40)}
TEXTS = st.one_of(st.text(max_size=3), st.from_regex(r"-?[0-9]{1,20}(\.0)?", fullmatch=True))


def catalog(folder):
    rows = [(item, f"Film {item}", genres) for item, genres in GENRES.items()]
    return write(folder / "catalog.csv", rows, "item,title,genres")


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    pairs = write(folder / "pairs.csv", [(user, user % 7) for user in range(60)], "user,item")
    return run(folder, EVENTS, "--catalog", catalog(folder), "--filter-file", pairs, "--memory", "64KB")


@given(st.lists(TEXTS, min_size=1, unique=True), TEXTS, st.booleans())
def test_one_id_is_found_where_a_column_of_ids_would_be(texts, other, is_sorted):
    among = ids.narrow(ids.canonical(pa.array(texts)).unique())
    among = among.sort() if is_sorted else among
    finder = IdFinder(among)
    for text in [*texts, other]:
        as_column = ids.canonical(pa.array([text]))
        assert finder.position(id_text(text)) == ids.find(as_column, among)[0]
        assert ids.block_of_one(id_text(text), 1000) == ids.block_of(ids.hashes(as_column), 1000)[0]


@given(st.one_of(*(st.lists(st.none() | cell, min_size=2) for cell in (st.text(), st.integers(-(2**63), 2**63 - 1)))))
def test_cells_are_what_arrow_gives(values):
    array = pa.array(values, pa.string() if any(isinstance(value, str) for value in values) else pa.int64())[1:]
    for form in (array, array.dictionary_encode()):
        assert list(map(cells_of(form), range(len(form)))) == values[1:]


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--profile", "mahout"],
        ["--allow-seen", "--max-per", "genres=4"],
        ["--only-seen"],
        ["--fill", "none", "--only", "genres=Drama"],
        ["--target-event", "buy"],
    ],
    ids=" ".join,
)
def test_the_computed_list_equals_the_stored_one_for_every_user(tmp_path, flags):
    is_typed = "buy" in flags
    header = "user,item,event,time" if is_typed else None
    folder = run(tmp_path, TYPED if is_typed else EVENTS, *flags, "--catalog", catalog(tmp_path), header=header)
    store = Store(folder)
    rows = table(folder)
    for user in {row[0] for row in (TYPED if is_typed else EVENTS)}:
        stored = store.recommend(user)
        assert [(found.item, found.score) for found in stored] == [row[1:3] for row in rows if row[0] == user]
        assert store.recommend(user, count=11)[:10] == stored  # One more than is stored has to be computed.


def test_no_request_leaves_a_trace_in_the_next(films):
    requests = [
        {"user": user, "recent": [user % 40, 3][: user % 3], "exclude": [user % 5], "only": only}
        for user in range(0, 70, 3)
        for only in (None, {"genres": "Comedy"}, {"genres": ["drama"]})
    ]
    folder = Store(films).run().output.folder
    expected = [Run(folder).recommend(**request) for request in requests]
    shared = Run(folder)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda request: shared.recommend(**request), requests * 5)) == expected * 5
    for request, found in zip(requests, expected, strict=True):
        items = {each.item for each in found}
        assert items
        assert items.isdisjoint(request["recent"] + request["exclude"])
        assert request["user"] >= 60 or request["user"] % 7 not in items
        if request["only"] == {"genres": "Comedy"}:
            assert all("Comedy" in GENRES[item] for item in items)


def test_neighbours_can_be_narrowed(films):
    store = Store(films)
    everything = [found.item for found in store.similar(1)]
    expected = [item for item in everything[1:] if "Drama" in GENRES[item]][:3]
    found = store.similar(1, 3, exclude=everything[:1], only={"genres": "Drama"})
    assert [(each.rank, each.item) for each in found] == list(enumerate(expected, 1))


def test_a_preloaded_run_needs_no_store(films, tmp_path):
    def answers(run):
        return [
            (run.recommend(n), run.recommend(n, recent=[2], only={"genres": "Drama"}), run.similar(n), run.item(n))
            for n in range(61)
        ]

    copy = shutil.copytree(films, tmp_path / "copy", symlinks=True)
    preloaded = Run(Store(copy).run().output.folder, preload=True)
    shutil.rmtree(copy)
    assert answers(preloaded) == answers(Store(films).run())


def test_a_new_run_takes_over_the_filters_that_its_catalogue_knows(films, tmp_path):
    previous = Run(Store(films).run().output.folder)
    filters = [{"genres": "Comedy"}, {"genres": ["Drama"]}]
    for only in filters:
        previous.recommend(1, only=only)
    comedies = write(tmp_path / "comedies.csv", [(1, "Film", "Comedy"), (2, "Film", "Comedy")], "item,title,genres")
    new = Store(run(tmp_path, EVENTS, "--catalog", comedies)).run()
    new.take_over_filters(previous)
    assert [new.has_filter_at_hand(only) for only in filters] == [True, False]


def test_a_request_builds_no_array_as_large_as_the_catalogue(tmp_path):
    size = 100_000
    ratings = pa.table({"user": [item // 4 for item in range(size)], "item": range(size)})
    genres = pa.table({"item": range(size), "title": ["A"] * size, "genres": ["a", "b"] * (size // 2)})
    served = fit(ratings, tmp_path / "store", catalog=genres, num_recommendations=1, calibrate=False).run()

    def ask():
        served.recommend(5, recent=[70, 80], exclude=[21], only={"genres": "a"})
        served.for_basket([1, 50])
        served.similar(9)

    ask()
    tracemalloc.start()
    try:
        ask()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size / 2


def test_answers_convert_to_data_frames(films):
    store = Store(films)
    found = store.recommend(1)
    assert found.to_pandas()["because"].tolist() == [each.because for each in found]
    assert found.to_polars()["title"].to_list() == [f"Film {each.item}" for each in found]
    assert store.similar("unknown").to_arrow().column_names == ["item", "title", "score", "rank"]
    assert store.run().table().num_rows == len(table(films))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"recent": 17}, r"such as \[17\]"),
        ({"only": "genres=Comedy"}, "is a dictionary"),
        ({"only": {"genre": "Comedy"}}, "it has: genres"),
        ({"only": {"genres": 7}}, "Comedy, Drama|Drama, Comedy"),
    ],
)
def test_a_wrong_request_is_explained(films, arguments, message):
    with pytest.raises(ItemcfError, match=message):
        Store(films).recommend(1, **arguments)
