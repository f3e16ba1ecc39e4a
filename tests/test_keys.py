"""A change reruns exactly the jobs that depend on it."""

import pytest

from itemcf_tasks.pipeline import versions
from itemcf_tasks.pipeline.graph import JOBS
from itemcf_tasks.settings import Settings
from tests.support import itemcf, random_events, write

# Written out by hand, so that it does not follow a mistake in the graph: the jobs that rerun when a job does.
LISTS = {"aggregateAndRecommend", "publish"}
FILTERS = LISTS | {"itemFiltering"}
SLICES = LISTS | {"partialMultiply"}
SERVED_USERS = SLICES | {"prePartialMultiply2"}
SCORING = SERVED_USERS | {"calibrate", "prePartialMultiply1"}
FIT = SCORING | {"fitWeights"}
NEIGHBOURS = FIT | {"pairwiseSimilarity", "asMatrix"}
MEASURE = NEIGHBOURS | {"normsAndTranspose"}
SAMPLING = MEASURE | {"toItemVectors"}
VECTORS = SAMPLING | {"toUserVectors"}
EVERYTHING = set(JOBS)

CHANGES = {
    "num_recommendations": (3, LISTS),
    **dict.fromkeys(["items_file", "exclude_items"], ("other-items.csv", FILTERS)),
    "filter_file": ("other-pairs.csv", FILTERS),
    **dict.fromkeys(["only", "exclude"], ("shelf=1", FILTERS)),
    "max_per": ("shelf=2", FILTERS),
    "boost": ("shelf", FILTERS),
    "catalog": ("other-items.csv", FILTERS | {"readCatalog"}),
    "users_file": ("other-pairs.csv", SERVED_USERS),
    "user_item_file": ("other-pairs.csv", SERVED_USERS | FILTERS),
    **dict.fromkeys(["recency", "half_life", "trend_boost", "trend_prior", "repeat_weight"], (2, SCORING)),
    **dict.fromkeys(["popularity_damping", "source_boost", "fitted_share"], (0.5, SCORING)),
    **dict.fromkeys(["allow_seen", "only_seen"], (True, SCORING)),
    "max_prefs_per_user": (3, SCORING),
    "fill": ("none", SCORING),
    "scoring": ("sum", SCORING - {"calibrate"}),
    "calibrate": (False, SCORING - {"calibrate"}),
    **dict.fromkeys(["ridge", "fit_steps"], (2, FIT)),
    "max_similarities_per_item": (5, NEIGHBOURS),
    "threshold": (0.1, NEIGHBOURS),
    **dict.fromkeys(["user_damping", "item_damping", "neighbour_damping", "shrinkage"], (0.3, MEASURE)),
    "similarity_classname": ("SIMILARITY_COSINE", MEASURE),
    **dict.fromkeys(["max_prefs_per_user_in_item_similarity", "max_prefs_in_item_similarity"], (9, SAMPLING)),
    "random_seed": (1, SAMPLING),
    **dict.fromkeys(["rating_shift", "min_rating", "min_prefs_per_user"], (2, VECTORS)),
    "boolean_data": (True, VECTORS),
    "repeats": ("sum", VECTORS),
    "target_event": ("buy", VECTORS),
    "profile": ("mahout", EVERYTHING - {"fitWeights", "calibrate"}),
    "memory": ("1GB", EVERYTHING),
    "encoding": ("cp1252", EVERYTHING),
    "window": (5, EVERYTHING),
    "timezone": ("Europe/Paris", EVERYTHING),
    "transpose": (True, EVERYTHING),
    "user_column": ("user", EVERYTHING),
    "item_column": ("item", EVERYTHING),
    "rating_column": ("rating", EVERYTHING),
    "time_column": ("time", EVERYTHING),
    "event_column": ("event", EVERYTHING),
    "event_weights": ("view=1,buy=2", EVERYTHING),
    "time_format": ("%Y-%m-%d", EVERYTHING),
    "delimiter": ("comma", EVERYTHING),
    "header": (True, EVERYTHING),
    "decimal": ("point", EVERYTHING),
    "max_bad_rows": (1, EVERYTHING),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    events = [
        (user, item, rating, f"2026-01-{1 + time % 9:02}", "view" if time % 3 else "buy")
        for user, item, rating, time in random_events()
    ]
    write(folder / "events.csv", events, "user,item,rating,time,event")
    for name in ("items.csv", "other-items.csv"):
        write(folder / name, [(item, f"Thing {item}", item % 3) for item in range(40)], "item,title,shelf")
    for name in ("pairs.csv", "other-pairs.csv"):
        write(folder / name, [(1, 30), (2, 31)], "user,item")
    return folder


@pytest.fixture
def go(folder, monkeypatch):
    monkeypatch.chdir(folder)
    usual = ["events.csv", "-o", "store", "--trial", "--catalog", "items.csv", "--filter-file", "pairs.csv"]
    itemcf("run", *usual)
    return lambda *flags: set(itemcf("run", *usual, *flags).jobs(reused=False))


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_setting_reruns_exactly_the_jobs_that_depend_on_it(go, name):
    value, expected = CHANGES[name]
    assert go(f"--{name.replace('_', '-')}={value}") == expected


def test_the_cases_cover_every_setting_that_a_job_is_given():
    given_to_jobs = {name for job in JOBS.values() for name in job.settings.model_fields}
    assert given_to_jobs - CHANGES.keys() == {"measure_options"}  # which the test of a measure's options changes


def test_a_setting_that_no_job_is_given_reruns_nothing(go):
    assert go("--keep-work", 5, "--retention", 100) == set()


def test_a_job_cannot_read_another_jobs_setting():
    own = Settings().only_group(JOBS["toItemVectors"].settings)
    assert own.random_seed == 0
    with pytest.raises(AttributeError):
        own.num_recommendations  # noqa: B018


def test_new_code_of_a_job_reruns_it_and_what_follows(go, monkeypatch):
    source_of = versions._job_source
    monkeypatch.setattr(
        versions, "_job_source", lambda module: source_of(module) + b"#" * (module == "pre_partial_multiply1")
    )
    assert go() == SLICES | {"prePartialMultiply1"}
