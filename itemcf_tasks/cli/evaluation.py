"""`itemcf evaluate` and `itemcf tune`."""

from __future__ import annotations

import argparse
import json
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w

from itemcf_tasks.cli import flags
from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import print_table, say
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings import OPERATIONAL, Settings

if TYPE_CHECKING:
    from itemcf_tasks.evaluation.splits import Split

NAMES = {"ndcg": "nDCG", "precision": "precision", "recall": "recall", "map": "MAP", "hit_rate": "hit rate"}


def evaluate(parser: Parser, arguments: list[str]) -> None:
    options = _parse(parser, arguments)
    from itemcf_tasks.evaluation.judging import Judge, baselines

    with _prepared(options) as (split, settings, scratch, engine):
        judge = Judge(split, settings, options.k, scratch, engine)
        _show(judge.compare({"itemcf": {}} | baselines()), split, len(judge.truth.users), options)


def tune(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("--trials", type=flags.positive, default=40, metavar="N", help="Settings to try. Default: 40.")
    parser.add_argument("--output", "-o", "--to", default="tuned.toml", metavar="FILE", help="Default: tuned.toml.")
    parser.add_argument("--overwrite", action="store_true", help="Replace that file if it exists.")
    options = _parse(parser, arguments)
    target = Path(options.output)
    if target.exists() and not options.overwrite:
        raise ItemcfError(f"{target} exists: give --overwrite, or another --output")
    from itemcf_tasks.evaluation import tuning
    from itemcf_tasks.evaluation.judging import Judge
    from itemcf_tasks.evaluation.splits import hold_out

    def report(trial: int, best: float) -> None:
        say(f"Trial {trial} of {options.trials}: the best nDCG@{options.k} so far is {best:.4f}")

    with _prepared(options) as (split, settings, scratch, engine):
        validation = hold_out(split.train, options.test_share, settings.random_seed + 1)
        judge, is_timed = (
            Judge(validation, settings, options.k, f"{scratch}/tune", engine),
            "time" in split.train.column_names,
        )
        found = tuning.tune(
            judge, is_timed, flags.given_settings(options), options.trials, settings.random_seed, report
        )
        say(f"{'Found better settings' if found.changes else 'Kept the settings'}: {found.evidence}.")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(tomli_w.dumps(_tuned_config(options, settings, found.changes)))
        say(f"Wrote {target}. On the test part, which the search never saw:")
        judge = Judge(split, settings, options.k, scratch, engine)
        _show(judge.compare({"tuned": found.changes, "before": {}}), split, len(judge.truth.users), options)


def _tuned_config(options: argparse.Namespace, settings: Settings, changes: dict[str, Any]) -> dict[str, Any]:
    """The given configuration, if any, with the settings that differ from the profile's."""
    deployment = flags.deployment_of(options).model_dump(exclude_defaults=True, exclude={"settings"})
    usual = Settings.model_validate({"profile": settings.profile}).model_dump() | {"profile": "default"}
    values = {name: value for name, value in (settings.model_dump() | changes).items() if value != usual[name]}
    values = {name: "none" if value is None else value for name, value in values.items()}
    return deployment | {"input": flags.inputs_of(options, flags.deployment_of(options)), "settings": values}


def _parse(parser: Parser, arguments: list[str]) -> argparse.Namespace:
    parser.usage = f"{parser.prog} INPUT... [flags]"
    parser.add_argument("input", nargs="*", metavar="INPUT", help="Files, folders, globs or URIs of ratings.")
    parser.add_argument("--test", nargs="+", metavar="FILE", help="Held-out events. Without it, INPUT is split.")
    parser.add_argument("--test-share", type=float, default=0.1, metavar="SHARE", help="To hold out. Default: 0.1.")
    parser.add_argument("-k", type=flags.positive, default=10, help="The length of the lists. Default: 10.")
    parser.add_argument(
        "--json", nargs="?", const="-", metavar="FILE", help="Write the results as JSON; alone, in place of the table."
    )
    parser.add_deployment()
    parser.add_settings(leave_out=[*(name for name in OPERATIONAL if name != "temp_dir"), "num_recommendations"])
    options = parser.parse(arguments)
    if not 0 < options.test_share < 1:
        parser.error("--test-share must be between 0 and 1")
    if options.json not in (None, "-") and not options.json.endswith(".json"):
        parser.error("the file after --json must end in .json, so that no input is taken for it")
    return options


@contextmanager
def _prepared(options: argparse.Namespace) -> Iterator[tuple[Split, Settings, str, Engine]]:
    from itemcf_tasks.evaluation.splits import Split, hold_out, read_events
    from itemcf_tasks.store import files

    deployment = flags.deployment_of(options)
    settings, inputs = flags.settings_of(options, deployment), flags.inputs_of(options, deployment)
    scratch = f"{settings.temp_dir or tempfile.gettempdir()}/itemcf-{secrets.token_hex(8)}"
    if files.is_local(scratch):
        Path(scratch).mkdir(mode=0o700, parents=True)
    try:
        with flags.engine_of(options, deployment, settings) as engine:
            events = read_events(inputs, settings, scratch, engine)
            if options.test:
                test = read_events(options.test, settings, scratch, engine)
                yield Split(events, test, ", ".join(options.test)), settings, scratch, engine
            else:
                yield hold_out(events, options.test_share, settings.random_seed), settings, scratch, engine
    finally:
        files.remove_scratch(scratch)


def _show(results: dict[str, dict[str, Any]], split: Split, users: int, options: argparse.Namespace) -> None:
    sizes = {"train_rows": len(split.train), "test_rows": len(split.test), "users": users}
    text = json.dumps({"k": options.k, "held_out": split.method, **sizes, "models": results}, indent=1)
    if options.json == "-":
        print(text)
        return
    if options.json:
        Path(options.json).write_text(text + "\n")
    print(f"Held out {split.method}: {len(split.test):,} rows.")
    print(f"Means over {users:,} users for lists of {options.k}, with 95% confidence intervals.")
    rows = [
        [name, *("{mean:.4f} ({low:.3f}-{high:.3f})".format(**scores[m]) for m in NAMES), f"{scores['coverage']:.1%}"]
        for name, scores in results.items()
    ]
    print_table(["", *NAMES.values(), "coverage"], rows)
