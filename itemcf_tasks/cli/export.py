"""`itemcf export`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import say
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.pipeline.graph import JOBS
from itemcf_tasks.settings.config import absolute

if TYPE_CHECKING:
    from itemcf_tasks.artifacts.run import PublishedRun
    from itemcf_tasks.pipeline.plan import Plan
    from itemcf_tasks.store.ledger import Entry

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

    from itemcf_tasks.export import database
    from itemcf_tasks.store import layout

    layout.check(options.store)
    if database.is_database(options.to):
        _to_database(options)
    else:
        _to_file(options)


def _to_database(options: argparse.Namespace) -> None:
    from itemcf_tasks.export import database

    def source() -> tuple[Entry, Iterator[Any]]:
        entry, run = _chosen_run(options)
        return entry, _result_rows(run, options.table) if options.table in RESULTS else _job_rows(options)

    name = options.into or options.table
    written = database.write(options.to, database.Export(name, source, is_result=options.table in RESULTS))
    say(f"Wrote {written:,} rows to the table {name}.")


def _to_file(options: argparse.Namespace) -> None:
    from itemcf_tasks.export import protect, to_file
    from itemcf_tasks.store import marks

    # This is some other database's URL, and it is not echoed because it may hold a password.
    if "@" in options.to and "://" in options.to and not options.to.startswith("abfs"):
        raise ItemcfError("the databases that can be exported to are postgresql:// and sqlite:///")
    is_file = options.to != "-"
    target = absolute(options.to) if is_file else options.to
    format = options.format or to_file.format_of(options.to)
    is_result = options.table in RESULTS
    if format == "mahout" and not is_result:
        raise ItemcfError("Mahout's text holds only recommendations or similarities")

    if is_result:
        _, run = _chosen_run(options)
        inputs = protect.input_names(run.input, run.settings)
    else:
        plan = _chosen_plan(options)
        inputs = protect.input_names(plan.input, plan.settings.model_dump())
    if is_file:
        protect.check_target(target, options.store, inputs)

    if format == "mahout" and options.table == "similarities":
        to_file.write_mahout_pairs(run.similarities.matrix, target)
        marks.mark_file(target)
        return
    rows = _result_rows(run, options.table) if is_result else _job_rows(options)
    count = to_file.write(rows, target, format, options.reader)
    if not is_file:
        return
    # A run knows our results by their columns. Among its inputs they are marked too, so that they can be replaced.
    if not is_result or protect.is_among(target, inputs):
        marks.mark_file(target)
    say(f"Wrote {count:,} rows to {target}.")


def _chosen_run(options: argparse.Namespace) -> tuple[Entry, PublishedRun]:
    from itemcf_tasks.artifacts.opening import open_run
    from itemcf_tasks.store import ledger

    entry = ledger.choose(options.store, options.as_of, options.run)
    return entry, open_run(f"{options.store}/{entry.folder}").artifact


def _result_rows(run: PublishedRun, table: str) -> Iterator[Any]:
    from itemcf_tasks.store import tables

    return tables.read(run.similarity_parts if table == "similarities" else run.lists.parts)


def _chosen_plan(options: argparse.Namespace) -> Plan:
    """That of the chosen run, or else of the served one, or else of the last that was started."""
    from itemcf_tasks.pipeline.plan import saved_plans
    from itemcf_tasks.store import ledger

    wanted = options.run or ""
    if not wanted and (options.as_of or ledger.served(ledger.read(options.store))):
        wanted = ledger.choose(options.store, options.as_of).run
    plans = [plan for plan in saved_plans(options.store).values() if plan.run_id.startswith(wanted)]
    if not plans:
        raise ItemcfError(f"the store keeps no intermediate outputs of the run {wanted}")
    return plans[-1]


def _job_rows(options: argparse.Namespace) -> Iterator[Any]:
    from itemcf_tasks.pipeline.runner import required

    plan = _chosen_plan(options)
    if not JOBS[options.table].is_needed(plan.settings):
        raise ItemcfError(f"{options.table} was skipped: the run's settings do not need it")
    rows: Iterator[Any] = required(plan, options.table).artifact.rows()
    return rows
