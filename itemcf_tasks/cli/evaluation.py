"""`itemcf evaluate` and `itemcf tune`."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from itemcf_tasks.cli import flags
from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import say
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings import OPERATIONAL

if TYPE_CHECKING:
    from itemcf_tasks.evaluation.report import Report


def evaluate(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument(
        "--compare", nargs=2, metavar=("A.toml", "B.toml"), help="Measure two configurations against each other."
    )
    options = _parse(parser, arguments)
    from itemcf_tasks.api import evaluating

    with _without_jobs_progress():
        report = evaluating.evaluate(compare=options.compare, **_keywords(options))
    _say_how_it_ran(report)
    _show(report, options)


def tune(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("--trials", type=flags.positive, default=40, metavar="N", help="The most to try. Default: 40.")
    parser.add_argument("--output", "-o", "--to", default="tuned.toml", metavar="FILE", help="Default: tuned.toml.")
    parser.add_argument("--overwrite", action="store_true", help="Replace that file if it exists.")
    options = _parse(parser, arguments)
    if Path(options.output).exists() and not options.overwrite:
        raise ItemcfError(f"{options.output} exists: give --overwrite, or another --output")
    from itemcf_tasks.api import evaluating

    with _without_jobs_progress():
        tuning = evaluating.tune(trials=options.trials, **_keywords(options))
    tuning.write_config(options.output)
    _say_how_it_ran(tuning.report)
    say("\n".join(tuning.explanation))
    say(f"Wrote {options.output}. On the test part, which the search never saw:")
    _show(tuning.report, options)


def _parse(parser: Parser, arguments: list[str]) -> argparse.Namespace:
    parser.usage = f"{parser.prog} INPUT... [flags]"
    parser.add_argument("input", nargs="*", metavar="INPUT", help="Files, folders, globs, URIs or tables of ratings.")
    parser.add_argument("--test", nargs="+", metavar="FILE", help="Held-out events. Without it, INPUT is split.")
    parser.add_argument(
        "--split",
        choices=("time", "last", "random"),
        help="Hold out the newest events, each user's last, or random pairs. Default: time, or without times random.",
    )
    parser.add_argument("--test-share", type=float, default=0.1, metavar="SHARE", help="To hold out. Default: 0.1.")
    parser.add_argument("--folds", type=flags.positive, default=1, metavar="N", help="Splits to use. Default: 1.")
    parser.add_argument("-k", type=flags.positive, default=10, help="The length of the lists. Default: 10.")
    parser.add_argument(
        "--json", nargs="?", const="-", metavar="FILE", help="Write the results as JSON; alone, in place of the tables."
    )
    parser.add_argument("--report", metavar="FILE.html", help="Write the results as one page with charts.")
    parser.add_deployment()
    parser.add_settings(leave_out=[*(name for name in OPERATIONAL if name != "temp_dir"), "num_recommendations"])
    options = parser.parse(arguments)
    if options.json not in (None, "-"):
        _check_target(parser, options.json, "--json", ".json")
    if options.report:
        _check_target(parser, options.report, "--report", ".html")
    return options


def _check_target(parser: Parser, path: str, flag: str, suffix: str) -> None:
    if not path.endswith(suffix):
        parser.error(f"the file after {flag} must end in {suffix}, so that no input is taken for it")
    if not Path(path).parent.is_dir():
        parser.error(f"there is no folder {Path(path).parent} for {flag}")


def _keywords(options: argparse.Namespace) -> dict[str, Any]:
    own = {name: getattr(options, name) for name in ("test", "split", "test_share", "folds", "k")}
    return {"data": options.input or None} | own | flags.keywords_of(options)


@contextmanager
def _without_jobs_progress() -> Iterator[None]:
    """Each model and each trial runs all the jobs, whose lines would bury the rest."""
    logger = logging.getLogger("itemcf_tasks.pipeline.runner")
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)


def _say_how_it_ran(report: Report) -> None:
    for line in [*report.how_read, *report.models[report.subject].notes]:
        say(line)


def _show(report: Report, options: argparse.Namespace) -> None:
    if options.report:
        report.write_html(options.report)
    if options.json == "-":
        print(report.model_dump_json(indent=1))
        return
    if options.json:
        Path(options.json).write_text(report.model_dump_json(indent=1) + "\n", encoding="utf-8")
    print(report)
