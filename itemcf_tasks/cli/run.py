"""`itemcf run`."""

from itemcf_tasks.cli import flags
from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import print_jobs, say
from itemcf_tasks.settings.config import absolute


def run(parser: Parser, arguments: list[str]) -> None:
    parser.usage = "itemcf run INPUT... --output STORE [flags]"
    parser.add_argument("input", nargs="*", metavar="INPUT", help="Files, folders, globs or URIs of ratings.")
    parser.add_argument("--output", "-o", type=absolute, metavar="STORE", help="The folder or URI of the results.")
    parser.add_argument("--as-of", type=flags.iso_date, metavar="DATE", help="Use events before this date's 00:00.")
    parser.add_argument("--force", action="store_true", help="Publish a run that would be held back.")
    parser.add_argument("--trial", action="store_true", help="Finish the run, but leave what is served alone.")
    parser.add_deployment()
    parser.add_settings()
    options = parser.parse(arguments)

    # These are imported late, so that --help and a mistyped flag answer at once.
    from itemcf_tasks.api import fitting
    from itemcf_tasks.pipeline import publishing

    outcome = fitting.run(
        options.input or None,
        options.output,
        as_of=options.as_of,
        force=options.force,
        trial=options.trial,
        on_jobs_done=print_jobs,
        **flags.keywords_of(options),
    )
    plan = outcome.plan
    entry = outcome.entry
    if entry is None:
        say(f"Run {plan.run_id} is not published yet: continue with --start-phase {plan.settings.end_phase + 1}.")
        return
    status = "Trial" if plan.trial else "Published"
    size = f"{outcome.counters['RECOMMENDATIONS']:,} recommendations for {outcome.counters['USERS_SERVED']:,} users"
    print(f"{status} run {entry.run} of {entry.day}: {size}, in {plan.store}/{entry.folder}")
    why_not_served = publishing.why_not_served(plan.store, entry.run)
    if why_not_served:
        print(why_not_served)
