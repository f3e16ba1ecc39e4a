"""`itemcf recommenditembased` and `itemcf itemsimilarity`: Mahout's flags and text output."""

import argparse
import os
import secrets
import sys
from contextlib import ExitStack, redirect_stdout

from itemcf_tasks.api.options import Options
from itemcf_tasks.cli import flags
from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import print_jobs, say
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings import Settings, make_settings, section_of
from itemcf_tasks.settings.config import absolute

HADOOP_PROPERTIES = {
    "mapred.input.dir": "--input",
    "mapred.output.dir": "--output",
    "mapreduce.input.fileinputformat.inputdir": "--input",
    "mapreduce.output.fileoutputformat.outputdir": "--output",
}
NOT_MAHOUT = ("profile", "catalog", "keep_work", "retention")


def recommenditembased(parser: Parser, arguments: list[str]) -> None:
    parser.add_settings(leave_out=NOT_MAHOUT)
    _run(_parse(parser, arguments), "aggregateAndRecommend")


def itemsimilarity(parser: Parser, arguments: list[str]) -> None:
    unused = [name for name in Settings.model_fields if section_of(name) in ("Scoring", "Filters")]
    parser.add_settings(leave_out=(*NOT_MAHOUT, *unused, "output_path_for_similarity_matrix"))
    for name, *spellings in (
        ("max_prefs_per_user_in_item_similarity", "--maxPrefsPerUser", "--max-prefs-per-user", "-mppu"),
        ("max_prefs_in_item_similarity", "--maxPrefs", "--max-prefs"),
    ):
        help = f"This command's spelling of --{name.replace('_', '-')}."
        parser.add_argument(*spellings, dest=name, default=argparse.SUPPRESS, metavar="N", help=help)
    _run(_parse(parser, arguments), "asMatrix")


def _parse(parser: Parser, arguments: list[str]) -> argparse.Namespace:
    parser.usage = f"{parser.prog} --input PATH --output FOLDER [flags]"
    parser.add_argument("--input", "-i", required=True, metavar="PATH", help="A file or a folder of ratings.")
    parser.add_argument("--output", "-o", required=True, type=absolute, metavar="FOLDER", help="For the part files.")
    parser.add_argument("--overwrite", "-ow", action="store_true", help="Replace existing part files and _SUCCESS.")
    parser.add_deployment()
    words, translated = iter(arguments), []
    for word in words:
        if word.startswith("-D"):
            name, _, value = (word[2:] or next(words, "")).partition("=")
            if name not in HADOOP_PROPERTIES:
                parser.error(f"-D{name} is not supported: there is no Hadoop job. Spark's properties go in --conf")
            word = f"{HADOOP_PROPERTIES[name]}={value}"
        translated.append(word)
    return parser.parse(translated)


def _run(options: argparse.Namespace, last_job: str) -> None:
    from itemcf_tasks.export import mahout
    from itemcf_tasks.pipeline import publishing
    from itemcf_tasks.pipeline.plan import Request, make_plan
    from itemcf_tasks.pipeline.runner import committed, required, run_jobs
    from itemcf_tasks.store import files

    chosen = Options.of(flags.keywords_of(options))
    given = chosen.deployment.settings | dict(chosen.given)
    settings = make_settings(given, {"profile": "mahout", "temp_dir": None})
    is_similarity = last_job == "asMatrix"
    writes_output = settings.end_phase >= (2 if is_similarity else 3)
    matrix_folder = (
        settings.output_path_for_similarity_matrix if settings.start_phase <= 1 <= settings.end_phase else None
    )
    for folder in filter(None, (options.output if writes_output else None, matrix_folder)):
        mahout.check_target(folder, options.overwrite)
    inputs = [
        absolute(path) for path in ([options.input] if os.path.exists(options.input) else options.input.split(","))
    ]

    with ExitStack() as stack:
        if "temp_dir" in given or (settings.start_phase, settings.end_phase) != (0, 3):
            store = given.get("temp_dir") or absolute("temp")  # Mahout's default, where the next phase will look
        else:  # beside the output, which a cluster can reach too
            store = f"{options.output.rpartition('/')[0]}/_itemcf-{secrets.token_hex(4)}"
            stack.callback(files.remove_scratch, store)
        engine = stack.enter_context(chosen.open_engine(settings))
        plan = make_plan(Request(input=inputs, store=store, settings=settings, third_is_value=True), engine)
        for folder in filter(None, (options.output, matrix_folder)):
            if any(source.uri.startswith(f"{folder}/part-") for source in plan.sources):
                raise ItemcfError(f"{folder} holds the input's part files, which the output would replace")
        plan.save()
        with redirect_stdout(sys.stderr):  # as Mahout logs its counters
            print_jobs(list(run_jobs(plan, engine, last_job)))
        if folder := (options.output if writes_output else None) if is_similarity else matrix_folder:
            mahout.write_similarities(required(plan, "asMatrix").artifact, folder, engine)
        if not writes_output:
            return
        if not is_similarity:
            mahout.write_recommendations(required(plan, last_job).artifact.parts, options.output, engine)
        outputs = filter(None, (committed(plan, job) for job in plan.keys))
        counters = {name: count for output in outputs for name, count in output.manifest.counters.items()}
        if not counters["SIMILARITIES" if is_similarity else "RECOMMENDATIONS"]:
            say(f"The output is empty, because {publishing.why_empty(counters, settings)}.")
