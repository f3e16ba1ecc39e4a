"""Writes a small store with the installed itemcf, and records its answers. Run it at a release, in /srv/shop.

The folder is fixed because a store remembers where its input was. tests/stores/README.md says what is kept.
"""

import json
import random
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from itemcf_tasks.lookup import Store

JANUARY, DAY = 1767225600, 86400
USERS = ["u0", "u1", "u7", "u23", "stranger"]
ITEMS = ["i0", "i3", "i17"]


def itemcf(*arguments):
    return subprocess.run([sys.executable, "-m", "itemcf_tasks", *arguments], capture_output=True, text=True).stdout


def write_input():
    draw = random.Random(1)
    odds = [1 / (item + 2) for item in range(30)]
    events = [
        f"u{draw.randrange(40)},i{item},{draw.randint(1, 5)},{JANUARY + draw.randrange(10 * DAY)}"
        for item in draw.choices(range(30), odds, k=400)
    ]
    Path("ratings.csv").write_text("\n".join(["user,item,rating,time", *events, "u1,i1,five,1767225600", ""]))
    Path("titles.csv").write_text("item,title\n" + "".join(f"i{item},Thing {item}\n" for item in range(30)))
    Path("never.csv").write_text("user,item\nu1,i2\nu7,i5\nstranger,i0\n")
    Path("allowed.csv").write_text("item\n" + "".join(f"i{item}\n" for item in range(1, 30)))


def write_store():
    """Three nights, a trial under Mahout's profile, and a rollback to the second night."""
    run = ["run", "ratings.csv", "--output", "store", "--catalog", "titles.csv", "--max-bad-rows", "1"]
    filters = ["--filter-file", "never.csv", "--items-file", "allowed.csv"]
    itemcf(*run, "--as-of", "2026-01-07")
    itemcf(*run, "--as-of", "2026-01-08", *filters)
    itemcf(*run, "--as-of", "2026-01-09")
    itemcf(*run, "--as-of", "2026-01-09", "--profile", "mahout", "--trial")
    itemcf("rollback", "store")


def answers_of(run):
    """What each look-up gives, as plain JSON values."""

    def plain(rows):
        return json.loads(json.dumps([asdict(row) for row in rows], default=str))

    return {
        "recommend": {user: plain(run.recommend(user)) for user in USERS},
        "history": {user: plain(run.history(user)) for user in USERS},
        "explain": {user: [plain(run.explain(user, row.item)) for row in run.recommend(user, 3)] for user in USERS},
        "similar": {item: plain(run.similar(item)) for item in ITEMS},
        "basket": {item: plain(run.for_basket([item, "i9"])) for item in ITEMS},
    }


if __name__ == "__main__":
    write_input()
    write_store()
    run_ids = [run["run"] for run in json.loads(itemcf("runs", "store", "--json"))]
    answers = {run_id: answers_of(Store("store").run(run_id=run_id)) for run_id in run_ids}
    Path("answers.json").write_text(json.dumps(answers))
    Path("recommendations.csv").write_text(itemcf("export", "store"))
    Path("similarities.csv").write_text(itemcf("export", "store", "--table", "similarities"))
