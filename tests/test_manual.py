"""The manual's commands and examples, run as they are printed."""

import re
import shlex
from pathlib import Path

import pytest

from itemcf_tasks.cli.manual import settings_page
from itemcf_tasks.orchestration.sample import write_sample
from itemcf_tasks.settings import config
from tests.support import itemcf

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    return [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/mahout.md", "docs/results.md", "docs/evaluation.md", "docs/python.md"]
)
def test_a_pages_itemcf_commands_work(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sample(tmp_path, users=200)
    (tmp_path / "ratings").symlink_to("ratings.csv")
    itemcf("run", "ratings.csv", "-o", "store")
    ours = [words[1:] for words in commands(page) if words[0] == "itemcf"]
    assert ours or blocks(page, "python")
    for words in ours:
        itemcf(*words)
    for code in blocks(page, "python"):
        exec(code, {})


def test_the_example_configuration_loads(tmp_path):
    (tmp_path / "itemcf.toml").write_text(blocks("docs/airflow.md", "toml")[0])
    films, books = config.load(tmp_path / "itemcf.toml").values()
    assert (films.settings["window"], books.settings) == (365, {"timezone": "Europe/Paris"})


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_page() + "\n", "run `make docs`"


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in headings], (
                page,
                anchor,
            )
