"""`itemcf recommend` and `itemcf similar`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from itemcf_tasks.cli.flags import Parser, positive
from itemcf_tasks.cli.report import print_table, say
from itemcf_tasks.errors import ItemcfError

if TYPE_CHECKING:
    from itemcf_tasks.lookup import Run


def recommend(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_argument("user", nargs="?", metavar="USER")
    parser.add_argument("--basket", nargs="+", metavar="ITEM", help="Recommend for these items, not for a user.")
    parser.add_argument("--explain", metavar="ITEM", help="Show how the user's items add up to this item's score.")
    options, run = _open(parser, arguments)
    if (options.user is None) == (options.basket is None):
        parser.error("give a USER, or --basket with items")
    if options.basket and options.explain:
        parser.error("--explain goes with a USER, not with --basket")

    if options.basket:
        for item in options.basket:
            if run.item(item) is None:
                say(f"The item {item} is not in this run.")
        _show(run.for_basket(options.basket, options.count), options)
    elif options.explain:
        parts = list(run.explain(options.user, options.explain))
        if not options.json:
            parts = [replace(part, item="(trending)") if part.item is None else part for part in parts]
        _show(parts, options)
    else:
        if not run.has_user(options.user):
            say(f"The user {options.user} is not in this run.")
        _show(run.recommend(options.user, options.count), options)


def similar(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_argument("item", metavar="ITEM")
    options, run = _open(parser, arguments)
    if run.item(options.item) is None:
        raise ItemcfError(f"the item {options.item} is not in this run")
    _show(run.similar(options.item, options.count or 10), options)


def _open(parser: Parser, arguments: list[str]) -> tuple[argparse.Namespace, Run]:
    parser.add_argument("--count", "-n", type=positive, metavar="N", help="At most this many.")
    parser.add_argument("--json", action="store_true", help="Print JSON, not a table.")
    parser.add_run_choice()
    options = parser.parse(arguments)
    from itemcf_tasks.lookup import Store

    return options, Store(options.store).run(options.as_of, options.run)


def _show(answers: Sequence[Any], options: argparse.Namespace) -> None:
    rows = [asdict(answer) for answer in answers]
    if options.json:
        print(json.dumps(rows, indent=1))
    elif not rows:
        say("Nothing to show.")
    else:
        # The rank comes first and the title, which may be long, comes last. A column that is all empty is left out.
        names = sorted(rows[0], key=lambda name: (name != "rank", name == "title"))
        names = [name for name in names if any(row[name] is not None for row in rows)]
        print_table(names, [[_cell(row[name]) for name in names] for row in rows])


def _cell(value: object) -> object:
    return f"{value:.5g}" if isinstance(value, float) else value
