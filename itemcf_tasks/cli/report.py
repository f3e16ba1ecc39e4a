"""What commands print."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from itemcf_tasks.engines import Engine
    from itemcf_tasks.pipeline.plan import Plan
    from itemcf_tasks.pipeline.runner import Done
    from itemcf_tasks.store.outputs import Output

_MATCHES = {
    "USERS_FOUND": "list of users",
    "ITEMS_ALLOWED": "items file",
    "PAIRS_EXCLUDED": "filter file's items",
    "PAIRS_ALLOWED": "pair file's items",
    "TITLES": "catalogue",
}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Ids and titles are users' text, and must not reach the terminal as control codes.
    lines = [
        [re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", "" if c is None else str(c)) for c in row] for row in [header, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def run_with_progress(plan: Plan, engine: Engine, until: str = "publish") -> dict[str, Output]:
    """Run the jobs, saying which is under way, and end with their table."""
    from itemcf_tasks.pipeline.runner import run_jobs

    finished: list[Done] = []
    for done in run_jobs(plan, engine, until, lambda job: say(f"[phase {job.phase}] {job.name}")):
        if not finished and "read" in done.output.facts:
            _say_how_read(done.output, plan.lists_read if done.output.job == "readRatings" else [])
        finished.append(done)
    rows = []
    for done in finished:
        output = done.output
        shown = {} if output.job == "publish" and len(finished) > 1 else output.counters
        counters = " ".join(f"{name}={count}" for name, count in shown.items())
        rows.append((output.job, "reused" if done.reused else f"{output.seconds:.2f}", counters))
    print_table(("job", "seconds", "counters"), rows)
    counts = {name: count for done in finished for name, count in done.output.counters.items()}
    for counter, name in _MATCHES.items():
        if counts.get(counter) == 0:
            say(f"No id in the {name} is in the ratings. Were the right columns read?")
    return {done.output.job: done.output for done in finished}


def _say_how_read(output: Output, lists_read: list[str]) -> None:
    counters = output.counters
    for line in output.facts["read"] + lists_read:
        say(f"Read {line}")
    notes = {
        "ROWS_WITHOUT_ID": "have no user or item",
        "ROWS_OUTSIDE_DATES": "are outside the run's dates",
        "ROWS_REJECTED": f"are malformed, and listed in {''.join(output.files['rejected'])}",
    }
    rest = "".join(f"; {counters[name]:,} {note}" for name, note in notes.items() if counters[name])
    say(f"Used {counters['ROWS_USED']:,} of {counters['ROWS_READ']:,} rows{rest}")
