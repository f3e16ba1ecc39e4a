"""Which outputs a run reuses, and which it computes again."""

import os
import shutil

import pytest

from itemcf_tasks.engines import open_engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.pipeline.graph import JOBS, lineage
from itemcf_tasks.pipeline.runner import run_job, run_jobs
from itemcf_tasks.settings import make_settings
from tests.publishing.helpers import EVENTS, plan_of, snapshot
from tests.support import write


def test_repeating_a_run_changes_nothing_even_without_its_work(go, store):
    go()
    shutil.rmtree(store / "work")
    before = snapshot(store)
    assert go().jobs(reused=False) == []
    assert snapshot(store) == before


def test_changed_input_is_noticed_at_the_same_size_and_time(go, tmp_path):
    pairs = write(tmp_path / "pairs.csv", [(1, 30)])
    all_jobs = go("-f", pairs).jobs(reused=False)
    filtering = [
        name for name in all_jobs if JOBS["itemFiltering"] in lineage(name, make_settings({"filter_file": "f"}))
    ]
    for path, redone in ((pairs, filtering), (tmp_path / "ratings.csv", all_jobs)):
        state = path.stat()
        path.write_text(path.read_text().replace("1,", "2,", 1))
        os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
        assert go("-f", pairs).jobs(reused=False) == redone


def test_jobs_of_two_inputs_never_mix(go, tmp_path):
    with open_engine("embedded") as engine:
        old = plan_of(tmp_path, engine, end_phase=0)
        list(run_jobs(old, engine))
        run_job(old, "normsAndTranspose", engine)
        with pytest.raises(ItemcfError, match="numUsers is 59, but this input has 60"):
            run_job(old, "pairwiseSimilarity", engine, {"numUsers": 59})
        write(tmp_path / "ratings.csv", EVENTS[:500])
        new = plan_of(tmp_path, engine)
        run_job(new, "readRatings", engine)
        with pytest.raises(ItemcfError, match="clear itemIDIndex with its downstream"):
            run_job(new, "pairwiseSimilarity", engine)


def test_a_measure_that_changes_under_a_run_stops_it(go, tmp_path, monkeypatch):
    code = "from itemcf_tasks.measures import Cosine\nclass Own(Cosine): ...\n"
    (tmp_path / "edited.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    with open_engine("embedded") as engine:
        plan = plan_of(tmp_path, engine, similarity_classname="edited.Own")
        (tmp_path / "edited.py").write_text(code + "Own.weights = lambda self, items: items.values**2\n")
        with pytest.raises(ItemcfError, match="measure has changed"):
            list(run_jobs(plan, engine))


def test_a_filter_file_that_changes_under_a_run_stops_it(go, tmp_path):
    with open_engine("embedded") as engine:
        plan = plan_of(tmp_path, engine, filter_file=str(write(tmp_path / "pairs.csv", [(1, 2)])))
        (tmp_path / "pairs.csv").write_text("")
        with pytest.raises(ItemcfError, match="has changed since the run started"):
            list(run_jobs(plan, engine))
