"""`itemcf recommenditembased` and `itemcf itemsimilarity`: Mahout's flags and text output."""

import argparse
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from itemcf_tasks.api.options import Options
from itemcf_tasks.cli import flags
from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import print_jobs, say
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings import Settings, make_settings, section_of
from itemcf_tasks.settings.config import absolute

if TYPE_CHECKING:
    from itemcf_tasks.pipeline.plan import Plan

HADOOP_PROPERTIES = {
    "mapred.input.dir": "--input",
    "mapred.output.dir": "--output",
    "mapreduce.input.fileinputformat.inputdir": "--input",
    "mapreduce.output.fileoutputformat.outputdir": "--output",
}
NOT_MAHOUT = ("profile", "catalog", "keep_work", "retention")
ITEM_SIMILARITY_SPELLINGS = {
    "max_prefs_per_user_in_item_similarity": ("--maxPrefsPerUser", "--max-prefs-per-user", "-mppu"),
    "max_prefs_in_item_similarity": ("--maxPrefs", "--max-prefs"),
}


def recommenditembased(parser: Parser, arguments: list[str]) -> None:
    parser.add_settings(leave_out=NOT_MAHOUT)
    options = _parse(parser, arguments)
    settings = _settings(options)
    runs_similarity_phase = settings.start_phase <= 1 <= settings.end_phase
    _run(
        options,
        last_job="aggregateAndRecommend",
        lists_folder=options.output if settings.end_phase == 3 else None,
        pairs_folder=settings.output_path_for_similarity_matrix if runs_similarity_phase else None,
    )


def itemsimilarity(parser: Parser, arguments: list[str]) -> None:
    unused = [name for name in Settings.model_fields if section_of(name) in ("Scoring", "Filters")]
    parser.add_settings(leave_out=(*NOT_MAHOUT, *unused, "output_path_for_similarity_matrix"))
    for name, spellings in ITEM_SIMILARITY_SPELLINGS.items():
        help = f"This command's spelling of --{name.replace('_', '-')}."
        parser.add_argument(*spellings, dest=name, default=argparse.SUPPRESS, metavar="N", help=help)
    options = _parse(parser, arguments)
    # In Mahout, this command writes its output in phase 2.
    writes_output = _settings(options).end_phase >= 2
    _run(options, last_job="asMatrix", lists_folder=None, pairs_folder=options.output if writes_output else None)


def _parse(parser: Parser, arguments: list[str]) -> argparse.Namespace:
    parser.usage = f"{parser.prog} --input PATH --output FOLDER [flags]"
    parser.add_argument("--input", "-i", required=True, metavar="PATH", help="A file or a folder of ratings.")
    parser.add_argument("--output", "-o", required=True, type=absolute, metavar="FOLDER", help="For the part files.")
    parser.add_argument("--overwrite", "-ow", action="store_true", help="Replace existing part files and _SUCCESS.")
    parser.add_deployment()
    words = iter(arguments)
    translated = []
    for word in words:
        if word.startswith("-D"):
            # Hadoop accepts both `-Dname=value` and `-D name=value`.
            assignment = word.removeprefix("-D") or next(words, "")
            name, _, value = assignment.partition("=")
            if name not in HADOOP_PROPERTIES:
                parser.error(f"-D{name} is not supported: there is no Hadoop job. Spark's properties go in --conf")
            word = f"{HADOOP_PROPERTIES[name]}={value}"
        translated.append(word)
    return parser.parse(translated)


def _given_settings(options: argparse.Namespace) -> dict[str, Any]:
    chosen = Options.of(flags.keywords_of(options))
    return chosen.deployment.settings | dict(chosen.given)


def _settings(options: argparse.Namespace) -> Settings:
    # Here --tempDir names the store itself, so the store must not put its work elsewhere.
    return make_settings(_given_settings(options), {"profile": "mahout", "temp_dir": None})


def _run(options: argparse.Namespace, last_job: str, lists_folder: str | None, pairs_folder: str | None) -> None:
    """Run the jobs up to the last, and write the recommendations and the similarities into the folders given."""
    from itemcf_tasks.export import mahout
    from itemcf_tasks.pipeline.plan import Request, make_plan
    from itemcf_tasks.pipeline.runner import required, run_jobs

    settings = _settings(options)
    folders = [folder for folder in (lists_folder, pairs_folder) if folder]
    for folder in folders:
        mahout.check_target(folder, options.overwrite)
    # Mahout takes a list of paths with commas between them.
    paths = [options.input] if os.path.exists(options.input) else options.input.split(",")

    chosen = Options.of(flags.keywords_of(options))
    with _store(options, settings) as store, chosen.open_engine(settings) as engine:
        request = Request(input=[absolute(path) for path in paths], store=store, settings=settings, third_is_value=True)
        plan = make_plan(request, engine)
        for folder in (options.output, *folders):
            if any(source.uri.startswith(f"{folder}/part-") for source in plan.sources):
                raise ItemcfError(f"{folder} holds the input's part files, which the output would replace")
        plan.save()
        with redirect_stdout(sys.stderr):  # Mahout also logs its counters there.
            print_jobs(list(run_jobs(plan, engine, last_job)))
        if pairs_folder:
            mahout.write_similarities(required(plan, "asMatrix").artifact, pairs_folder, engine)
        if lists_folder:
            mahout.write_recommendations(required(plan, last_job).artifact.parts, lists_folder, engine)
        if options.output in folders:
            _say_if_empty(plan, counter="RECOMMENDATIONS" if lists_folder else "SIMILARITIES")


@contextmanager
def _store(options: argparse.Namespace, settings: Settings) -> Iterator[str]:
    """Where the jobs' outputs go. They are kept only if the user names the place, or runs some of the phases."""
    from itemcf_tasks.store import files, layout

    temp_dir = _given_settings(options).get("temp_dir")
    if temp_dir or (settings.start_phase, settings.end_phase) != (0, 3):
        yield temp_dir or absolute("temp")  # That is Mahout's default, where the next phase will look.
        return
    # A cluster that can reach the output can also reach a folder beside it.
    scratch = f"{options.output.rpartition('/')[0]}/_itemcf-{secrets.token_hex(4)}"
    layout.check_place(scratch)
    try:
        yield scratch
    finally:
        files.remove_scratch(scratch)


def _say_if_empty(plan: "Plan", counter: str) -> None:
    from itemcf_tasks.pipeline import publishing
    from itemcf_tasks.pipeline.runner import committed

    counters: dict[str, int] = {}
    for job in plan.keys:
        if output := committed(plan, job):
            counters |= output.manifest.counters
    if not counters[counter]:
        say(f"The output is empty, because {publishing.why_empty(counters, plan.settings)}.")
