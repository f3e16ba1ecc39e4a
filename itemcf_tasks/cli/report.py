"""What commands print."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from itemcf_tasks.pipeline.graph import RESULT_JOB

if TYPE_CHECKING:
    from itemcf_tasks.pipeline.runner import Done


def say(text: str) -> None:
    """Tell the person something that is not the command's output."""
    print(text, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[_printable(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _printable(cell: object) -> str:
    if cell is None:
        return ""
    # Ids and titles are users' text, and must not reach the terminal as control codes.
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(cell))


def print_jobs(finished: list[Done]) -> None:
    rows = []
    for done in finished:
        manifest = done.output.manifest
        # A run's counters repeat those of all its jobs.
        is_repeated = manifest.job == RESULT_JOB.name and len(finished) > 1
        counters = "" if is_repeated else " ".join(f"{name}={count}" for name, count in manifest.counters.items())
        rows.append((manifest.job, "reused" if done.reused else f"{manifest.seconds:.2f}", counters))
    print_table(("job", "seconds", "counters"), rows)
