"""`itemcf runs`, `itemcf rollback` and `itemcf withdraw`."""

import json
from typing import Any

from itemcf_tasks.artifacts.opening import open_run
from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import print_table, say
from itemcf_tasks.errors import DamagedFileError
from itemcf_tasks.pipeline import publishing
from itemcf_tasks.store import layout, ledger
from itemcf_tasks.store.ledger import Entry

HEADER = ("run", "date", "cut-off (UTC)", "status", "ratings", "users", "recommendations", "")


def runs(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_argument("--json", action="store_true", help="Print JSON, with every counter.")
    options = parser.parse(arguments)
    layout.check(options.store)
    entries = ledger.read(options.store)
    served = ledger.served(entries)
    rows = []
    records = []
    for entry in ledger.runs(entries):
        try:
            manifest = open_run(f"{options.store}/{entry.folder}").manifest
        except DamagedFileError as error:
            say(f"Run {entry.run} of {entry.day} is left out, because {error.uri} {error.fault}.")
            continue
        is_served = served is not None and served.run == entry.run
        rows.append(_row(entry, is_served, manifest.counters))
        details = {"latest": is_served, "counters": manifest.counters, "backtest": manifest.facts["backtest"]}
        records.append(entry.model_dump(mode="json") | details)
    if options.json:
        print(json.dumps(records, indent=1))
    else:
        print_table(HEADER, rows)


def _row(entry: Entry, is_served: bool, counters: dict[str, int]) -> list[Any]:
    status: str = entry.status
    if is_served:
        status = "latest"
    elif status == "held":
        status = "held back"
    sizes = [f"{counters[name]:,}" for name in ("RATINGS", "USERS_SERVED", "RECOMMENDATIONS")]
    return [entry.run, entry.day, f"{entry.cutoff:%Y-%m-%d %H:%M:%S}", status, *sizes, entry.reason]


def rollback(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_run_choice()
    options = parser.parse(arguments)
    layout.check(options.store)
    target = None
    if options.as_of or options.run:
        target = ledger.choose(options.store, options.as_of, options.run)
    entry = publishing.rollback(options.store, target)
    print(f"Serving run {entry.run} of {entry.day}, until a new run of {entry.ends_on} or later is published.")


def withdraw(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_argument("run", metavar="RUN", help="The run's id, as `itemcf runs` shows it.")
    options = parser.parse(arguments)
    if not options.run:
        parser.error("the run's id is empty")
    layout.check(options.store)
    entry = ledger.choose(options.store, run=options.run)
    publishing.withdraw(options.store, entry.run)
    served = ledger.served(ledger.read(options.store))
    now_served = f"Serving run {served.run} of {served.day}." if served else "No run is served now."
    print(f"Withdrew run {entry.run} of {entry.day}. {now_served}")
