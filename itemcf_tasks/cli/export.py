"""`itemcf export`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import say
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.pipeline.graph import JOBS
from itemcf_tasks.settings.config import absolute

RESULTS = ("recommendations", "similarities")


def export(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_argument(
        "--to", default="-", metavar="FILE|URL|-", help="A file, a postgresql:// or sqlite:/// URL, or -."
    )
    parser.add_argument(
        "--table",
        default=RESULTS[0],
        choices=[*RESULTS, *JOBS],
        metavar="recommendations|similarities|JOB",
        help="What to write.",
    )
    parser.add_argument("--format", choices=("csv", "parquet", "jsonl", "mahout"), help="Default: by the file's name.")
    parser.add_argument(
        "--for",
        dest="reader",
        choices=("spreadsheet", "program"),
        help="What will read a CSV file. It is needed only if an id looks like a formula.",
    )
    parser.add_argument("--into", metavar="NAME", help="The database table. Default: the name given to --table.")
    parser.add_run_choice()
    options = parser.parse(arguments)

    from itemcf_tasks.artifacts.opening import open_run
    from itemcf_tasks.artifacts.run import PublishedRun
    from itemcf_tasks.export import database, mahout, to_file
    from itemcf_tasks.store import layout, ledger, marks, tables

    layout.check(options.store)

    def published() -> tuple[ledger.Entry, PublishedRun]:
        entry = ledger.choose(options.store, options.as_of, options.run)
        return entry, open_run(f"{options.store}/{entry.folder}").artifact

    def source() -> tuple[ledger.Entry, Iterator[Any]]:
        entry, run = published()
        parts = run.similarity_parts if options.table == "similarities" else run.lists.parts
        return entry, tables.read(parts) if options.table in RESULTS else _job_rows(options)

    if database.is_database(options.to):
        name = options.into or options.table
        written = database.write(options.to, database.Export(name, source, is_result=options.table in RESULTS))
        say(f"Wrote {written:,} rows to the table {name}.")
        return
    if "@" in options.to and "://" in options.to and not options.to.startswith("abfs"):  # never echo a password
        raise ItemcfError("the databases that can be exported to are postgresql:// and sqlite:///")
    target, format = "-" if options.to == "-" else absolute(options.to), options.format or to_file.format_of(options.to)
    if format == "mahout" and options.table not in RESULTS:
        raise ItemcfError("Mahout's text holds only recommendations or similarities")
    if format == "mahout" and options.table == "similarities":
        matrix = published()[1].similarities.matrix
        with to_file.opened(target) as sink:
            for span in mahout.pair_ranges(matrix):
                for lines in mahout.pair_lines(matrix, span):
                    sink.write(lines)
        marks.mark_file(target)
        return
    count = to_file.write(
        source()[1] if options.table in RESULTS else _job_rows(options), target, format, options.reader
    )
    if options.table not in RESULTS:  # The results are recognised by their columns.
        marks.mark_file(target)
    if target != "-":
        say(f"Wrote {count:,} rows to {target}.")


def _job_rows(options: argparse.Namespace) -> Iterator[Any]:
    """From the chosen run, or else the served one, or else the last that was started."""
    from itemcf_tasks.pipeline.plan import saved_plans
    from itemcf_tasks.pipeline.runner import required
    from itemcf_tasks.store import ledger

    wanted = options.run or ""
    if not wanted and (options.as_of or ledger.served(ledger.read(options.store))):
        wanted = ledger.choose(options.store, options.as_of).run
    plans = [plan for plan in saved_plans(options.store).values() if plan.run_id.startswith(wanted)]
    if not plans:
        raise ItemcfError(f"the store keeps no intermediate outputs of the run {wanted}")
    if not JOBS[options.table].is_needed(plans[-1].settings):
        raise ItemcfError(f"{options.table} was skipped: the run's settings do not need it")
    rows: Iterator[Any] = required(plans[-1], options.table).artifact.rows()
    return rows
