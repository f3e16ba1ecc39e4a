"""Running the product as a user does, and reading its results as a program without it would."""

import io
import json
import random
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from itemcf_tasks.cli.main import main

ITEMCF = [sys.executable, "-m", "itemcf_tasks"]
MAHOUT_SUM = ["--profile", "mahout", "--scoring", "sum", "-s", "SIMILARITY_COSINE", "--maxPrefsPerUser", "1000000"]
JANUARY, DAY = 1767225600, 86400  # 2026-01-01


@dataclass
class Ran:
    code: int
    out: str
    err: str

    def jobs(self, reused):
        """The jobs of the closing table that were reused, or that were not."""
        rows = [
            line.split() for line in self.out.splitlines()[1:] if not line.startswith(("Published", "Run", "Trial"))
        ]
        return [row[0] for row in rows if (row[1] == "reused") == reused]


def itemcf(*arguments, ok=True):
    out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code
    ran = Ran(code, out.buffer.getvalue().decode(), err.getvalue())
    assert ok is None or (ran.code == 0) == ok, ran.err
    return ran


def write(path, rows, header=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [*([[header]] if header else []), *rows]))
    return path


def random_events(seed=0, users=60, items=40, count=900, days=10):
    draw = random.Random(seed)
    odds = [1 / (item + 2) for item in range(items)]
    return [
        (draw.randrange(users), item, draw.randint(1, 10) / 2, JANUARY + draw.randrange(days * DAY))
        for item in draw.choices(range(items), odds, k=count)
    ]


def table(folder, name="recommendations"):
    """The rows of a run's folder, or of a store's latest run, in order of owner and rank."""
    folder = Path(folder, "latest") if Path(folder, "latest").exists() else Path(folder)
    rows = [tuple(row.values()) for row in pq.read_table(folder.resolve() / name).to_pylist()]
    return sorted(rows, key=lambda row: (row[0], row[3]))


def scores(store, name="recommendations"):
    return {(row[0], row[1]): row[2] for row in table(store, name)}


def manifest(store):
    return json.loads(Path(store, "latest", "manifest.json").read_text())


def runs(store):
    return json.loads(itemcf("runs", store, "--json").out)


def run(folder, rows, *flags, header=None, name="store"):
    """A new store, made from rows."""
    itemcf("run", write(folder / f"{name}.csv", rows, header), "--output", folder / name, *flags)
    return folder / name


def assert_same(found, expected):
    assert len(expected) > 0
    assert [row[:2] + row[3:] for row in found] == [row[:2] + row[3:] for row in expected]
    assert [row[2] for row in found] == pytest.approx([row[2] for row in expected], rel=1e-6)
