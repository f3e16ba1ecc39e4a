"""Removes what no run needs any more. docs/production.md states the rules."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from itemcf_tasks.artifacts.opening import newest_whole, verified_run
from itemcf_tasks.errors import DamagedFileError
from itemcf_tasks.pipeline.plan import Plan, saved_plans
from itemcf_tasks.store import checksums, files, layout, ledger, outputs, pointers


def clean(plan: Plan) -> None:
    """Apply `retention` and `keep_work`."""
    now = datetime.now(UTC)
    # Another run may be cleaning too, so any file can vanish. What is missed is removed the next time.
    with suppress(FileNotFoundError):
        if plan.settings.retention:
            _expire_runs(plan.store, before=now - timedelta(days=plan.settings.retention))
        work_is_old = now - timedelta(days=plan.settings.keep_work)
        _remove_failed_runs(plan.store, before=work_is_old)
        _remove_work(plan, before=work_is_old)


def _expire_runs(store: str, before: datetime) -> None:
    entries = ledger.read(store)
    kept = {entry.run for entry in entries if entry.started >= before}
    current = ledger.served(entries)
    if current:
        kept.add(current.run)
    previous = newest_whole(store, ledger.fallbacks(entries))
    if previous:
        kept.add(previous[0].run)
    kept.update(entry.run for entry in ledger.published(entries)[-1:])
    rollbacks = ledger.rollbacks(entries)
    if current and rollbacks and not rollbacks[-1].is_ended_by(current):
        kept.add(rollbacks[-1].run)
    _remove_entries(store, kept)
    expired_folders = {f"{store}/{entry.folder}" for entry in entries if entry.run not in kept}
    for key in layout.keys_in(layout.runs_folder(store)):
        if files.name_of(key) in kept:
            continue
        for attempt in layout.attempts_in(key):
            # A young attempt that has no entry belongs to a run that is about to be entered.
            if attempt in expired_folders or _is_older(attempt, before):
                outputs.remove(attempt)
        files.remove_if_empty(key)


def _remove_entries(store: str, kept_runs: set[str]) -> None:
    """Entries go before their runs' files, so that no reader is sent to a run that is being removed."""
    records = ledger.records(store)
    last_rollback = ledger.rollbacks(list(records.values()))[-1:]
    # Withdrawals and rollbacks go last, so that a crash in between cannot bring a run back.
    for uri in sorted(records, key=lambda uri: records[uri].status != "published"):
        entry = records[uri]
        is_needed = entry.run in kept_runs or entry.abandoned in kept_runs or entry in last_rollback
        if not is_needed:
            ledger.remove(uri)


def _remove_failed_runs(store: str, before: datetime) -> None:
    """Remove attempts at a run that never committed, and those that another attempt has replaced."""
    folders = {entry.run: f"{store}/{entry.folder}" for entry in ledger.runs(ledger.read(store))}
    for key in layout.keys_in(layout.runs_folder(store)):
        entered = folders.get(files.name_of(key))
        for attempt in layout.attempts_in(key):
            if attempt == entered or not _is_older(attempt, before):
                continue
            # A finished run whose ledger entry has been lost is left to retention.
            if entered or not outputs.is_committed(attempt):
                outputs.remove(attempt)
                files.remove_if_empty(key)


def _remove_work(plan: Plan, before: datetime) -> None:
    current = ledger.served(ledger.read(plan.store))
    kept_keys = set(plan.keys.values())
    plans = saved_plans(plan.store)
    for uri in layout.records_in(f"{plan.store}/plans"):
        other = plans.get(uri)
        if other is None:
            # It is damaged, or was written by another release, so only the file's own time is known.
            written = files.info(uri).mtime
            if written and written < before:
                files.remove(uri)
        elif other.started >= before or (current and other.run_id == current.run):
            kept_keys.update(other.keys.values())
        else:
            files.remove(uri)

    for job_folder in layout.job_folders(plan.work):
        for key in layout.keys_in(job_folder):
            is_kept = files.name_of(key) in kept_keys
            for attempt in layout.attempts_in(key):
                if _is_older(attempt, before) and not (is_kept and outputs.is_committed(attempt)):
                    outputs.remove(attempt)
            if not is_kept:
                files.remove_if_empty(key)


def _is_older(attempt: str, moment: datetime) -> bool:
    """An attempt's name starts with the time at which it began."""
    return files.name_of(attempt) < f"{moment:%Y%m%dT%H%M%S}"


def purge(store: str, temp_dir: str | None = None) -> list[str]:
    """Remove all but the served run: other runs, intermediate outputs and plans, whichever release wrote them.

    No run may be under way. Returns the files that were left among them, because itemcf did not write them.
    """
    current = ledger.choose(store)
    verified_run(f"{store}/{current.folder}")  # It is about to be the only one.
    pointers.update(store)
    _remove_entries(store, kept_runs={current.run})

    job_folders = [layout.runs_folder(store)]
    for work in _work_folders(store, temp_dir):
        job_folders += layout.job_folders(work)
    keys = [key for job_folder in job_folders for key in layout.keys_in(job_folder)]
    attempts = [attempt for key in keys for attempt in layout.attempts_in(key)]
    attempts += [uri for uri in files.children(store) if files.name_of(uri).startswith(pointers.COPY_PREFIX)]
    attempts.remove(f"{store}/{current.folder}")
    for attempt in attempts:
        outputs.remove(attempt)
    for key in keys:
        files.remove_if_empty(key)
    # The plans go last, because a purge that is interrupted needs them to find the work again.
    for uri in files.children(f"{store}/plans"):
        if layout.is_record(uri) or uri.endswith(".draft"):
            files.remove(uri)
    return [
        uri for attempt in attempts for uri, entry in files.listing(attempt, recursive=True).items() if entry.is_file
    ]


def _work_folders(store: str, temp_dir: str | None) -> set[str]:
    """Every place that a plan of any release names for this store's intermediate outputs."""
    folders = {store, layout.work_folder(store, temp_dir)}
    for uri in layout.records_in(f"{store}/plans"):
        with suppress(DamagedFileError):
            folders.add(layout.work_folder(store, checksums.read_record(uri)["settings"]["temp_dir"]))
    return folders
