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
    from itemcf_tasks.api import fitting
    from itemcf_tasks.store import ledger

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
        say(f"Run {plan.run_id} is not published yet: go on with --start-phase {plan.settings.end_phase + 1}.")
        return
    status = "Trial" if plan.trial else "Published"
    what = f"{outcome.counters['RECOMMENDATIONS']:,} recommendations for {outcome.counters['USERS_SERVED']:,} users"
    print(f"{status} run {entry.run} of {entry.day}: {what}, in {plan.store}/{entry.folder}")
    served = ledger.served(ledger.read(plan.store))
    if served and served.run != entry.run and not plan.trial:
        why = "by a rollback" if served.status == "rollback" else "as it is newer"
        print(f"Run {served.run} of {served.day} is still served, {why}. `itemcf rollback --run` can change that.")
