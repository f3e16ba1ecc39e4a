"""Rules on the catalogue, against a plain reference that works from the unruled scores."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from itemcf_tasks.lookup import Store
from tests.support import MAHOUT_SUM, itemcf, random_events, run, table, write

EVENTS = random_events(items=50)
FREQUENCY = Counter(event[1] for event in EVENTS)
GENRES = ["Comedy", "Drama", "War", "Sci-Fi"]


def make_catalogue(seed):
    """The last five items have no row, and some cells are empty."""
    draw = random.Random(seed)
    return {
        item: {
            "brand": [GENRES[item].lower()] if item < 4 else draw.sample(["acme", "zeta"], draw.choice([0, 1, 1, 1])),
            "genres": GENRES if item == 0 else draw.sample(GENRES, draw.randint(0, 2)),
            "margin": draw.choice(["", "0.5", "1", "3"]),
        }
        for item in range(45)
    }


def write_catalogue(path, catalogue):
    rows = [
        (item, f"Thing {item}", "|".join(cells["brand"]), " | ".join(cells["genres"]), cells["margin"])
        for item, cells in catalogue.items()
    ]
    return write(path, rows, "item,title,brand,genres,margin")


def apply_rules(scored, fill, catalogue, rules, count):
    """`scored` is every candidate with its score, and `fill` is what follows them with the score 0."""

    def values(item, column):
        return catalogue[item][column] if item in catalogue else []

    def is_allowed(item):
        is_wanted = not rules["only"] or set(values(item, "genres")) & set(rules["only"])
        return is_wanted and rules["exclude"] not in values(item, "brand") and item not in rules["exclude_items"]

    def boosted(item, score):
        return np.float32(score) * np.float32((rules["boost"] and values(item, "margin")) or 1)

    ranked = sorted(
        ((item, boosted(item, score)) for item, score in scored), key=lambda p: (-p[1], -FREQUENCY[p[0]], p[0])
    )
    chosen = []
    for item, score in ranked + [(item, 0) for item in fill]:
        fits = all(
            sum(value in values(other, column) for other, _ in chosen) < limit
            for column, limit in rules["max_per"].items()
            for value in values(item, column)
        )
        if is_allowed(item) and fits and len(chosen) < count:
            chosen.append((item, score))
    return chosen


def flags_of(rules, folder):
    flags = [word for column, limit in rules["max_per"].items() for word in ("--max-per", f"{column}={limit}")]
    flags += ["--only", f"genres={','.join(rules['only'])}"] if rules["only"] else []
    flags += ["--exclude", f"Brand={rules['exclude'].upper()}"] if rules["exclude"] else []
    flags += ["--boost", "margin"] if rules["boost"] else []
    return [*flags, "--exclude-items", write(folder / "out.csv", [[item] for item in [999, *rules["exclude_items"]]])]


def check_rules(folder, seed, rules, flags):
    catalogue = make_catalogue(seed)
    flags = [*flags, "--min-rating", 0, "--catalog", write_catalogue(folder / "catalogue.csv", catalogue)]
    unruled = Store(run(folder, EVENTS, *flags[2:], "-n", 50, name="unruled"))
    ruled_folder = run(folder, EVENTS, *flags, *flags_of(rules, folder), "-n", 6, "--force")
    ruled = Store(ruled_folder)

    def expected(everything, count=6):
        scored = [(found.item, found.score) for found in everything if found.score > 0]
        return apply_rules(scored, [found.item for found in everything if found.score == 0], catalogue, rules, count)

    def pairs(found):
        return [(each.item, each.score) for each in found]

    for user in [*range(60), "nobody"]:
        assert pairs(ruled.recommend(user)) == expected(unruled.recommend(user))
    assert pairs(ruled.for_basket([3, 7])) == expected(unruled.for_basket([3, 7]))
    published = table(ruled_folder, "similarities")
    for item in range(50):
        assert pairs(ruled.similar(item)) == expected(unruled.similar(item), count=100)
        assert [row[1:3] for row in published if row[0] == item] == pairs(ruled.similar(item))
    for found in ruled.recommend(1):
        assert sum(part.share for part in ruled.explain(1, found.item)) == pytest.approx(found.score, rel=1e-5)


RULES = st.fixed_dictionaries(
    {
        "only": st.lists(st.sampled_from(GENRES), max_size=2),
        "exclude": st.sampled_from([None, "drama", "acme"]),
        "exclude_items": st.lists(st.integers(0, 49), max_size=20),
        "max_per": st.dictionaries(st.sampled_from(["brand", "genres"]), st.integers(1, 3)),
        "boost": st.booleans(),
    }
)
SCORINGS = st.sampled_from([[], ["--trend-prior", 0, "-m", 3], ["--allow-seen"], MAHOUT_SUM])


@settings(max_examples=20)
@given(seed=st.integers(0, 1000), rules=RULES, scoring=SCORINGS)
def test_every_list_equals_the_references(tmp_path_factory, seed, rules, scoring):
    check_rules(tmp_path_factory.mktemp("case"), seed, rules, ["--engine", "embedded", *scoring])


@pytest.mark.slow
@settings(max_examples=3)
@given(seed=st.integers(0, 1000), rules=RULES, scoring=SCORINGS)
def test_every_list_equals_the_references_on_spark(tmp_path_factory, spark, seed, rules, scoring):
    check_rules(tmp_path_factory.mktemp("case"), seed, rules, ["--engine", "spark", *scoring])


@pytest.fixture
def go(tmp_path):
    ratings = write(tmp_path / "ratings.csv", EVENTS)
    catalogue = write_catalogue(tmp_path / "catalogue.csv", make_catalogue(0))
    return lambda *flags, ok=True: itemcf(
        "run", ratings, "-o", tmp_path / "store", "--catalog", catalogue, *flags, ok=ok
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "genre=War"], "no column 'genre'. Beside the id and the title it has: brand, genres, margin"),
        (["--exclude", "genres=War,Western"], "no item has genres=Western. Its values are: "),
        (["--boost", "brand"], "the column brand holds 'comedy'"),
        (["--max-per", "brand=0"], "write COLUMN=N"),
        (["--only", "genres"], "write COLUMN=VALUE"),
    ],
)
def test_a_wrong_rule_shows_the_choices(go, flags, message):
    assert message in go(*flags, ok=False).err


def test_a_repeated_filter_must_hold_each_time(go, tmp_path):
    go("--only", "genres=War", "--only", "genres=Drama", "--force")
    both = {item for item, cells in make_catalogue(0).items() if {"War", "Drama"} <= set(cells["genres"])}
    assert {row[1] for row in table(tmp_path / "store")} == both


def test_changing_a_rule_reruns_only_the_last_phase(go):
    go("--max-per", "brand=3")
    assert go("--max-per", "brand=2").jobs(reused=False) == ["itemFiltering", "aggregateAndRecommend", "publish"]


def test_an_items_file_holds_for_neighbours_too(go, tmp_path):
    go("--items-file", write(tmp_path / "items.csv", [[item] for item in range(20)]))
    neighbours = table(tmp_path / "store", "similarities")
    assert {row[1] for row in neighbours} == set(range(20)) and max(row[0] for row in neighbours) > 20


def test_conflicting_rows_take_the_most_frequent_cell(tmp_path):
    rows = [(1, "damaged", ""), (1, "Teapot", "x"), (1, "Teapot", ""), (2, "", "y"), (2, "Mug", "z")]
    catalogue = write(tmp_path / "catalogue.csv", rows, "item,title,shelf")
    found = Store(run(tmp_path, EVENTS, "--catalog", catalogue)).run()
    assert [(found.item(item).title, found.attributes(item)) for item in (1, 2, 3)] == [
        ("Teapot", {"shelf": "x"}),
        ("Mug", {"shelf": "y"}),
        (None, {}),
    ]


@pytest.mark.parametrize("brand", ["İpek", "ΟΔΟΣ"])
def test_a_value_matches_itself_in_any_alphabet(tmp_path, brand):
    catalogue = write(tmp_path / "catalogue.csv", [(1, "Pot", brand), (2, "Pan", "Acme")], "item,title,brand")
    assert {row[1] for row in table(run(tmp_path, EVENTS, "--catalog", catalogue, "--only", f"brand={brand}"))} == {1}
