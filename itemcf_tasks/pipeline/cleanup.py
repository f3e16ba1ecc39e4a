"""Removes what no run needs any more. docs/production.md states the rule."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from itemcf_tasks.pipeline.graph import JOBS
from itemcf_tasks.pipeline.plan import Plan, saved_plans
from itemcf_tasks.store import files, layout, ledger, outputs


def clean(plan: Plan) -> None:
    """Another run may be cleaning too, so anything can vanish; what is missed goes the next time."""
    now = datetime.now(UTC)
    with suppress(FileNotFoundError):
        if plan.settings.retention:
            _expire_runs(plan, now - timedelta(days=plan.settings.retention))
        _remove_work(plan, now - timedelta(days=plan.settings.keep_work))


def _expire_runs(plan: Plan, before: datetime) -> None:
    entries = ledger.read(plan.store)
    kept = {entry.folder for entry in entries if entry.started >= before}
    kept |= {entry.folder for entry in (ledger.served(entries), *ledger.published(entries)[-1:]) if entry}
    for uri, entry in ledger.records(plan.store).items():
        if entry.folder not in kept:
            files.remove(uri)  # first, so that no reader is sent to a run that is going
    for folder in {entry.folder for entry in entries} - kept:
        outputs.remove(f"{plan.store}/{folder}")


def _remove_work(plan: Plan, before: datetime) -> None:
    entries = ledger.read(plan.store)
    current, kept = ledger.served(entries), set(plan.keys.values())
    for uri, other in saved_plans(plan.store).items():
        if other.started >= before or (current and other.run_id == current.run):
            kept |= set(other.keys.values())
        else:
            files.remove(uri)
    entered = {f"{plan.store}/{entry.folder}" for entry in entries}
    for job in JOBS.values():
        for key in filter(layout.is_key, files.children(plan.outputs_folder(job))):
            for attempt in filter(layout.is_attempt, files.children(key)):
                is_old = files.name_of(attempt) < f"{before:%Y%m%dT%H%M%S}"
                if not is_old or attempt in entered:
                    continue
                is_committed = files.exists(f"{attempt}/manifest.json")
                # Only retention removes a finished run, even one whose ledger entry has been lost.
                if not is_committed or (not job.is_result and files.name_of(key) not in kept):
                    outputs.remove(attempt)
            if files.name_of(key) not in kept:
                files.remove_if_empty(key)
