"""What real Mahout printed for 30 small cases."""

import json
import re
from pathlib import Path

import pytest

from tests.support import itemcf

FOLDER = Path(__file__).with_name("mahout_cases")
CASES = json.loads((FOLDER / "cases.json").read_text())
RATED = {tuple(line.split(",")[:2]) for line in (FOLDER / "inputs/ratings.csv").read_text().splitlines()}


def parse(text):
    """Scores by pair, in the order in which they were printed."""
    found = {}
    for line in text.splitlines():
        if lists := re.fullmatch(r"(\d+)\t\[(.+)\]", line):
            found |= {(lists[1], item): float(score) for item, score in (p.split(":") for p in lists[2].split(","))}
        else:
            a, b, score = line.split("\t")
            assert int(a) < int(b) and (a, b) not in found
            found[a, b] = float(score)
    return found


@pytest.mark.parametrize("name", CASES)
def test_case(name, engine, tmp_path, monkeypatch):
    case, out = CASES[name], tmp_path / "out"
    monkeypatch.chdir(FOLDER)
    ran = itemcf(case["command"], "-i", "inputs/ratings.csv", "-o", out, *case["flags"].split(), *engine)

    expected = parse((FOLDER / f"expected/{name}.txt").read_text())
    found = parse("".join(part.read_text() for part in out.glob("part-r-*")))
    if name == "max-prefs":  # Mahout recommends items that their user has rated
        assert len(expected.keys() & RATED) == 207
        expected = {pair: score for pair, score in expected.items() if pair not in RATED}
    assert found == pytest.approx(expected, rel=1e-5)
    if case["command"] == "recommenditembased":
        for user in {user for user, _ in found}:
            listed = [score for (owner, _), score in found.items() if owner == user]
            assert listed == sorted(listed, reverse=True)
    counters = {counter: int(count) for counter, count in re.findall(r"(\w+)=(\d+)", ran.err)}
    assert {counter: counters[counter] for counter in case["counters"]} == case["counters"]
    assert (out / "_SUCCESS").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
