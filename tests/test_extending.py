"""The toy job, scoring rule and measure of docs/architecture.md, added to a copy of the package as the page says."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ITEMCF, random_events, run, scores, write

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text()
RATINGS = list({event[:2]: event[:3] for event in random_events()}.values())


def first_after(heading, pattern):
    return re.search(pattern, PAGE[PAGE.index(f"## {heading}") :], re.DOTALL)[1]


def code_after(heading, language="python"):
    return first_after(heading, rf"```{language}\n(.*?)```")


def insert_before(path, place, text):
    source = path.read_text()
    assert source.count(place) == 1
    path.write_text(source.replace(place, text + place))


@pytest.fixture
def package(tmp_path):
    write(tmp_path / "ratings.csv", RATINGS)
    return shutil.copytree(ROOT / "itemcf_tasks", tmp_path / "itemcf_tasks")


def run_copy(package, *flags):
    command = [*ITEMCF, "run", "ratings.csv", "-o", "extended", *flags]
    env = os.environ | {"PYTHONPATH": str(package.parent)}
    return subprocess.check_output(command, cwd=package.parent, env=env, text=True)


def test_a_job_needs_its_module_and_an_entry_in_the_graph(package):
    (package / "jobs/count_long_histories.py").write_text(code_after("Adding a job"))
    next_job = '    Job(\n        name="toItemVectors"'
    insert_before(package / "pipeline/graph.py", next_job, code_after("Adding a job", "text"))
    expected = sum(sum(row[0] == user for row in RATINGS) > 10 for user in range(60))
    assert re.search(rf"countLongHistories .* LONG_HISTORIES={expected}\n", run_copy(package))


def test_a_scoring_rule_needs_its_module_and_an_entry_in_one_table(package, tmp_path):
    (package / "ranking/squared.py").write_text(code_after("Adding a scoring rule"))
    entry = first_after("Adding a scoring rule", r'`("squared": .*?)`')
    insert_before(package / "settings/ranking.py", '    "sum": RuleEntry', f"{entry},\n")
    run_copy(package, "--scoring", "squared", "--min-rating", "0")
    squared = [(user, item, value**2) for user, item, value in RATINGS]
    assert scores(tmp_path / "extended") == scores(run(tmp_path, squared, "--scoring", "sum", "--min-rating", 0))


def test_a_measure_needs_no_change_to_the_package(tmp_path, monkeypatch):
    (tmp_path / "documented.py").write_text(code_after("Your own measure"))
    monkeypatch.syspath_prepend(tmp_path)
    rows = [(1, "a"), (1, "b"), (2, "a")]
    store = run(tmp_path, rows, "-s", "documented.Dice", "--measure-options", "smoothing=5")
    assert scores(store, "similarities")["a", "b"] == 2 * 1 / (2 + 1 + 5)
