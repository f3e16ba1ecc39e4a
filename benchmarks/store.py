"""What checksums add to a run, and what it costs to ask which run is served: `python -m benchmarks.store [SHAPE]`."""

import sys
import timeit
from datetime import timedelta

from benchmarks.measuring import STORE, measure, show
from benchmarks.shapes import csv_of
from itemcf_tasks.store import ledger
from itemcf_tasks.store.watching import ServedRunWatch

TURNS = 3
NIGHTS = 365
RUN = "from itemcf_tasks.cli.main import command; raise SystemExit(command())"
WITHOUT_CHECKSUMS = """
from contextlib import nullcontext
from itemcf_tasks.store import checksums
checksums.hashing = lambda uri, sink: nullcontext(sink)
checksums.content_of = lambda uri: checksums.Content(0, "")
"""


def checksums(shape: str) -> None:
    arguments = ["run", csv_of(shape), "--output", STORE]
    costs: dict[str, list] = {"without": [], "with": []}
    for _ in range(TURNS):
        costs["without"].append(measure([sys.executable, "-c", WITHOUT_CHECKSUMS + RUN, *arguments], fresh=STORE))
        costs["with"].append(measure([sys.executable, "-c", RUN, *arguments], fresh=STORE))
    for label, figure in (("seconds", lambda cost: cost.seconds), ("processor seconds", lambda cost: cost.cpu)):
        without = min(map(figure, costs["without"]))
        checked = min(map(figure, costs["with"]))
        show(f"{shape}, {label}", f"without {without:.2f}", f"with {checked:.2f}", f"{checked / without - 1:+.1%}")


def served_run() -> None:
    store = str(STORE)
    [entry] = ledger.read(store)
    for night in range(1, NIGHTS):
        ledger.add(store, entry.model_copy(update={"cutoff": entry.cutoff - timedelta(days=night)}))
    watch = ServedRunWatch(store)
    watch.entry()
    calls = 500_000
    show(
        f"Which run is served, with {NIGHTS} entries",
        f"{timeit.timeit(watch.entry, number=calls) / calls * 1e6:.1f} µs",
    )


if __name__ == "__main__":
    checksums(sys.argv[1] if len(sys.argv) > 1 else "shop-20M")
    served_run()
