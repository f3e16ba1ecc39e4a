"""`itemcf run`."""

from itemcf_tasks.cli import flags
from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import run_with_progress, say
from itemcf_tasks.errors import ItemcfError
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
    deployment = flags.deployment_of(options)
    settings, inputs = flags.settings_of(options, deployment), flags.inputs_of(options, deployment)
    if not (store := options.output or deployment.store):
        raise ItemcfError("say where the results go, with --output STORE")

    from itemcf_tasks.api.finishing import finish, write_matrix_text
    from itemcf_tasks.pipeline import publishing
    from itemcf_tasks.pipeline.plan import Request, make_plan
    from itemcf_tasks.pipeline.runner import committed
    from itemcf_tasks.store import ledger

    request = Request(
        input=inputs, store=store, settings=settings, as_of=options.as_of, trial=options.trial, force=options.force
    )
    with flags.engine_of(options, deployment, settings) as engine:
        plan = make_plan(request, engine)
        if settings.end_phase < 3 or not committed(plan, "publish"):
            plan.save()
        done = run_with_progress(plan, engine)
        if "publish" not in done:
            if "asMatrix" in done:
                write_matrix_text(plan, done["asMatrix"].artifact, engine)
            say(f"Run {plan.run_id} is not published yet: go on with --start-phase {settings.end_phase + 1}.")
            return
        entry = finish(plan, done["publish"], engine)
    counters, served = done["publish"].manifest.counters, ledger.served(ledger.read(store))
    if not counters["SIMILARITIES"]:
        say(f"Found no similar items, because {publishing.why_empty(counters, settings)}.")
    what = f"{counters['RECOMMENDATIONS']:,} recommendations for {counters['USERS_SERVED']:,} users"
    print(f"{'Trial' if plan.trial else 'Published'} run {entry.run} of {entry.day}: {what}, in {store}/{entry.folder}")
    if served and served.run != entry.run and not plan.trial:
        why = "by a rollback" if served.status == "rollback" else "as it is newer"
        print(f"Run {served.run} of {served.day} is still served, {why}. `itemcf rollback --run` can change that.")
