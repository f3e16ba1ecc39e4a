"""Enters a finished run in the ledger, and changes which run is served."""

from datetime import UTC, datetime

from itemcf_tasks.artifacts.opening import RunOutput, newest_whole, verified_run
from itemcf_tasks.errors import DamagedFileError, ItemcfError
from itemcf_tasks.pipeline import cleanup
from itemcf_tasks.pipeline.holding import why_held
from itemcf_tasks.pipeline.plan import Plan, saved_plans
from itemcf_tasks.settings import Settings
from itemcf_tasks.store import layout, ledger, pointers
from itemcf_tasks.store.ledger import Entry


def serve(plan: Plan, run: RunOutput) -> Entry:
    """Enter the run in the ledger, which is the moment at which it becomes visible. A held-back run then raises."""
    layout.create(plan.store)
    entries = ledger.read(plan.store)
    _check_date(plan, run, entries)
    entry = _entry_of(plan, run)
    is_retry = any(other.rank == entry.rank for other in ledger.published(entries))
    if plan.trial:
        entry = entry.model_copy(update={"status": "trial"})
    elif not plan.force and not is_retry:
        reason = _why_unfit(plan, run, entry, entries)
        if reason:
            entry = entry.model_copy(update={"status": "held", "reason": reason})

    is_new = not _is_mere_repeat(plan.store, entry, entries)
    if is_new:
        ledger.add(plan.store, entry)
    pointers.update(plan.store)
    if is_new:
        # This comes last, when nothing points any more to what it may remove.
        cleanup.clean(plan)
    if entry.reason:
        raise ItemcfError(f"run {entry.run} is held back: {entry.reason}. To publish it anyway, give --force")
    return entry


def _check_date(plan: Plan, run: RunOutput, entries: list[Entry]) -> None:
    """Input without times cannot be cut at a date, so it is accepted only for the newest night."""
    if plan.as_of is None or run.artifact.cutoff is not None:
        return
    is_newest_night = plan.nightly and all(entry.day <= plan.as_of for entry in ledger.published(entries))
    if not is_newest_night:
        raise ItemcfError(f"the input has no times, so a run for the past date {plan.as_of} would use later events")


def _entry_of(plan: Plan, run: RunOutput) -> Entry:
    is_timed = run.artifact.cutoff is not None
    return Entry(
        status="published",
        run=plan.run_id,
        folder=run.folder.removeprefix(f"{plan.store}/"),
        day=plan.day,
        cutoff=plan.cutoff if plan.cutoff and is_timed else plan.started,
        started=plan.started,
        is_dated=plan.as_of is not None,
        events_end=None if plan.as_of else run.artifact.cutoff,
        label=plan.label,
    )


def _why_unfit(plan: Plan, run: RunOutput, entry: Entry, entries: list[Entry]) -> str | None:
    earlier = [other for other in ledger.trusted(entries) if other.cutoff <= entry.cutoff]
    current = ledger.served(entries)
    if current in earlier:
        earlier.append(current)
    previous = newest_whole(plan.store, earlier)
    if previous and previous[0].run == entry.run:
        return None
    if not run.manifest.counters["RECOMMENDATIONS"]:
        return f"it has no recommendations, because {why_empty(run.manifest.counters, plan.settings)}"
    if _shares_no_user(run.manifest.counters):
        return "no user has two items, so its lists hold only popular items: check which columns were read"
    if previous is None:
        return None
    previous_entry, previous_run = previous
    return why_held(run, plan.settings, previous=previous_run, previous_day=previous_entry.day)


def _is_mere_repeat(store: str, entry: Entry, entries: list[Entry]) -> bool:
    """Whether the entry could change nothing: the same run has been entered, and nothing has come between the two."""
    starts = [
        other.started
        for other in entries
        if (other.status, other.folder, other.day, other.label) == (entry.status, entry.folder, entry.day, entry.label)
    ]
    if not starts:
        return False
    if entry.started in starts:
        return True
    rivals = [other.started for other in ledger.rollbacks(entries)]
    rivals += [other.started for other in entries if other.day >= entry.day and other.run != entry.run]
    # A run that is still under way has a plan, but no entry yet.
    rivals += [plan.started for plan in saved_plans(store).values() if plan.run_id != entry.run]
    return all(started < max(starts) for started in rivals)


def why_not_served(store: str, run: str) -> str | None:
    """A sentence that says why a finished run is not served, or None if it is."""
    cause = cause_of_not_serving(ledger.read(store), run)
    return f"Run {run} is not served, because {cause}." if cause else None


def cause_of_not_serving(entries: list[Entry], run: str) -> str | None:
    """The same as words to follow "because", for a caller that has read the ledger."""
    current = ledger.served(entries)
    if current and current.run == run:
        return None
    entry = next((entry for entry in ledger.runs(entries) if entry.run == run), None)
    if entry is None:
        return "it is not in the ledger"
    if entry.status == "trial":
        return "it is a trial"
    if entry.status == "held":
        return f"it was held back: {entry.reason}"
    if entry.status == "withdrawn":
        return "it was withdrawn"
    if current and entry in ledger.candidates(entries):
        if current.cutoff > entry.cutoff:
            return f"run {current.run} of {current.day} has a newer cut-off"
        return f"run {current.run} of {current.day} was started later"
    rollback = ledger.rollbacks(entries)[-1]
    if entry not in ledger.trusted(entries):
        return "it was rolled back"
    return (
        f"the store was rolled back to run {rollback.run} of {rollback.day}, which is replaced only by a run of "
        f"{rollback.first_day_to_end} or later that was started after {rollback.started:%Y-%m-%d %H:%M:%S} UTC"
    )


def rollback(store: str, target: Entry | None = None) -> Entry:
    """Serve another run, by default the previous one. Returns the rollback's entry, which names that run."""
    entries = ledger.read(store)
    if target is None:
        target = _previous_run(store, entries)
    elif target.status == "withdrawn":
        raise ItemcfError(f"run {target.run} was withdrawn: to serve it, run it again")
    elif target.status != "published":
        raise ItemcfError(f"run {target.run} was never published, so it cannot be returned to")
    else:
        verified_run(f"{store}/{target.folder}")
    current = ledger.served(entries) or target
    change = {
        "status": "rollback",
        "started": datetime.now(UTC),
        "abandoned": current.run,
        "ends_on": max(current.day, target.day),
    }
    entry = target.model_copy(update=change)
    outcome = ledger.served([*entries, entry])
    if outcome is None or outcome.run != target.run:
        ahead = max(entries, key=lambda other: other.started)
        raise ItemcfError(
            f"run {ahead.run} was started at {ahead.started:%Y-%m-%d %H:%M:%S} UTC, which is in the future here. "
            f"If its clock was wrong, withdraw it: `itemcf withdraw {store} {ahead.run}`"
        )
    _add(store, [entry])
    return entry


def _previous_run(store: str, entries: list[Entry]) -> Entry:
    for entry in reversed(ledger.fallbacks(entries)):
        try:
            verified_run(f"{store}/{entry.folder}")
        except DamagedFileError:
            continue
        return entry
    raise ItemcfError(f"no run was published before {ledger.choose(store).run}, or none that is undamaged")


def withdraw(store: str, run: str) -> None:
    """From now on, treat the run as if it had never been published. Running it again publishes it anew."""
    own = [entry for entry in ledger.published(ledger.read(store)) if entry.run == run]
    if not own:
        raise ItemcfError(f"run {run} is not published, so it cannot be withdrawn")
    _add(store, [entry.model_copy(update={"status": "withdrawn"}) for entry in own])


def _add(store: str, entries: list[Entry]) -> None:
    layout.create(store)  # An older itemcf could not read these entries, and is now told so.
    for entry in entries:
        ledger.add(store, entry)
    pointers.update(store)


def _shares_no_user(counters: dict[str, int]) -> bool:
    """Whether each item occurs together with itself alone."""
    return counters.get("SIMILARITIES") == 0 and counters.get("COOCCURRENCES", 0) == counters.get("USER_RATINGS_USED")


def why_empty(counters: dict[str, int], settings: Settings) -> str:
    """The likely cause of a run without recommendations, to follow the word "because"."""
    if counters.get("USER_RATINGS_USED") == 0:
        return "every value is 0 or under --min-rating, which only marks an item as seen"
    if counters.get("SIMILARITIES") == 0:
        if _shares_no_user(counters):
            return "no user has two items"
        if settings.similarity_classname == "SIMILARITY_PEARSON_CORRELATION":
            return (
                "no two items correlate. Pearson needs ratings that vary within an item, and finds nothing in "
                "constant or boolean ones: try SIMILARITY_COSINE or SIMILARITY_LOGLIKELIHOOD"
            )
        return "no similarity is positive" if settings.threshold is None else "no similarity reaches --threshold"
    if 0 in (counters.get("ITEMS_ALLOWED"), counters.get("PAIRS_ALLOWED")):
        return "none of the allowed items is in the ratings"
    if counters.get("USERS_TO_SERVE") == 0:
        return "none of the listed users is in the ratings"
    cause = "every similar item is already seen or filtered out"
    if settings.scoring == "mean":
        cause += ", or reached from only one of a user's items (--scoring mean needs two)"
    return cause
