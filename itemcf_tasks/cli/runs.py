"""`itemcf runs` and `itemcf rollback`."""

import json

from itemcf_tasks.artifacts.opening import whole_run
from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import print_table, say
from itemcf_tasks.pipeline import publishing
from itemcf_tasks.store import layout, ledger


def runs(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_argument("--json", action="store_true", help="Print JSON, with every counter.")
    options = parser.parse(arguments)
    layout.check(options.store)
    entries = ledger.read(options.store)
    served, rows, records = ledger.served(entries), [], []
    for entry in ledger.runs(entries):
        if not (run := whole_run(f"{options.store}/{entry.folder}")):
            say(f"Files of run {entry.run} of {entry.day} are missing or damaged.")
            continue
        is_served, backtest = served is not None and served.run == entry.run, run.manifest.facts["backtest"]
        sizes = (f"{run.manifest.counters[name]:,}" for name in ("RATINGS", "USERS_SERVED", "RECOMMENDATIONS"))
        status = "latest" if is_served else "held back" if entry.status == "held" else entry.status
        rows.append((entry.run, entry.day, f"{entry.cutoff:%Y-%m-%d %H:%M:%S}", status, *sizes, entry.reason))
        records.append(
            entry.model_dump(mode="json")
            | {"latest": is_served, "counters": run.manifest.counters, "backtest": backtest}
        )
    if options.json:
        print(json.dumps(records, indent=1))
    else:
        print_table(("run", "date", "cut-off (UTC)", "status", "ratings", "users", "recommendations", ""), rows)


def rollback(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_run_choice()
    options = parser.parse(arguments)
    layout.check(options.store)
    target = ledger.choose(options.store, options.as_of, options.run) if options.as_of or options.run else None
    entry = publishing.rollback(options.store, target)
    print(f"Serving run {entry.run} of {entry.day}, until a newer cut-off is published.")
