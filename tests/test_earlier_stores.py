"""What users stored with an earlier release opens, whole, in this one. The explorer's part is in explorer/."""

import json
from datetime import date

import pytest

from itemcf_tasks.lookup import Store
from tests.stores.archives import ARCHIVES, unpack
from tests.stores.record import answers_of
from tests.support import itemcf, runs, table


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def folder(request, tmp_path):
    return unpack(request.param, tmp_path)


def served_day(store):
    [served] = [run for run in runs(store) if run["latest"]]
    return served["day"]


def assert_holds(found, recorded):
    """Later releases may add fields to an answer, but every recorded value must still be there."""
    if isinstance(recorded, dict):
        for key in recorded:
            assert_holds(found[key], recorded[key])
    elif isinstance(recorded, list):
        for found_row, recorded_row in zip(found, recorded, strict=True):
            assert_holds(found_row, recorded_row)
    else:
        assert found == (pytest.approx(recorded, rel=1e-6) if isinstance(recorded, float) else recorded)


def assert_answers_as_recorded(folder):
    recorded = json.loads((folder / "answers.json").read_text())
    assert len(recorded) == 4
    for run_id, answers in recorded.items():
        assert_holds(answers_of(Store(folder / "store").run(run_id=run_id)), answers)


def test_every_run_answers_as_it_did(folder):
    assert_answers_as_recorded(folder)


@pytest.mark.parametrize("name", ["recommendations", "similarities"])
def test_export_gives_the_same_text(folder, name):
    assert itemcf("export", folder / "store", "--table", name).out == (folder / f"{name}.csv").read_text()


def test_the_rollback_still_holds_and_another_can_follow(folder):
    assert served_day(folder / "store") == "2026-01-08"
    itemcf("rollback", folder / "store")
    assert served_day(folder / "store") == "2026-01-07"
    assert Store(folder / "store").recommend("u1") == Store(folder / "store").run(date(2026, 1, 7)).recommend("u1")


def test_a_further_run_is_served_and_leaves_the_earlier_ones_whole(folder):
    flags = ["--as-of", "2026-01-10", "--max-bad-rows", 1]
    itemcf("run", folder / "ratings.csv", "--output", folder / "store", *flags)
    itemcf("run", folder / "ratings.csv", "--output", folder / "fresh", *flags)
    assert served_day(folder / "store") == "2026-01-10"
    assert table(folder / "store") == table(folder / "fresh")
    assert runs(folder / "store")[-1]["backtest"]["against_day"] == "2026-01-08"
    assert_answers_as_recorded(folder)
