"""`itemcf verify` and `itemcf purge`."""

from itemcf_tasks.cli.flags import Parser
from itemcf_tasks.cli.report import say
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.pipeline import cleanup
from itemcf_tasks.pipeline.verifying import Verification
from itemcf_tasks.settings.config import absolute
from itemcf_tasks.store import layout, ledger


def verify(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_argument(
        "--repair", action="store_true", help="Restore the store's own records, and remove damaged intermediate files."
    )
    options = parser.parse(arguments)
    verification = Verification(options.store)
    unrepaired = []
    for fault in verification.faults():
        if options.repair and fault.repair:
            fault.repair()
            print(f"Repaired: {fault.text}")
        else:
            unrepaired.append(fault)
            print(fault.text)

    print(f"Runs checked: {verification.runs:,}. Intermediate outputs checked: {verification.intermediate_outputs:,}.")
    if verification.runs_without_checksums:
        count = len(verification.runs_without_checksums)
        print(f"Runs of release 0.1, which have no checksums, and were checked only for their files' sizes: {count:,}.")
    if unrepaired:
        repairable = sum(fault.repair is not None for fault in unrepaired)
        advice = f", of which --repair can fix {repairable:,}" if repairable else ""
        raise ItemcfError(f"faults found: {len(unrepaired):,}{advice}")


def purge(parser: Parser, arguments: list[str]) -> None:
    parser.add_store()
    parser.add_argument("--yes", action="store_true", help="Remove the files. Without it, only say what would go.")
    parser.add_argument(
        "--temp-dir", type=absolute, metavar="FOLDER", help="A `temp_dir` that no recent run has used, to clear it too."
    )
    options = parser.parse(arguments)
    layout.check(options.store)
    served = ledger.choose(options.store)
    other_runs = len(ledger.runs(ledger.read(options.store))) - 1
    kept = f"run {served.run} of {served.day}, started at {served.started:%Y-%m-%d %H:%M} UTC"
    removed = f"all other runs ({other_runs:,}), intermediate outputs and plans"
    if not options.yes:
        raise ItemcfError(f"this would keep {kept}, and remove {removed} for good. To do it, add --yes")

    left = cleanup.purge(options.store, options.temp_dir)
    print(f"Kept {kept}. Removed {removed}.")
    for uri in left:
        say(f"{uri} was not written by itemcf, so it is still there.")
