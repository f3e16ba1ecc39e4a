"""Whether a finished run is served, and going back to an earlier one."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from itemcf_tasks.artifacts.opening import RunOutput, newest_whole, whole_run
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.pipeline import cleanup
from itemcf_tasks.pipeline.plan import Plan
from itemcf_tasks.settings import Settings
from itemcf_tasks.store import ledger
from itemcf_tasks.store.ledger import Entry


def serve(plan: Plan, run: RunOutput) -> Entry:
    """Enter the run in the ledger, which is the moment at which it becomes visible."""
    entries, folder = ledger.read(plan.store), run.folder.removeprefix(f"{plan.store}/")
    is_timed = run.artifact.cutoff is not None
    if (
        plan.as_of
        and not is_timed
        and not (plan.nightly and all(e.day <= plan.as_of for e in ledger.published(entries)))
    ):
        raise ItemcfError(f"the input has no times, so a run for the past date {plan.as_of} would use later events")
    cutoff = run.artifact.cutoff or plan.started
    day = plan.as_of or cutoff.astimezone(ZoneInfo(plan.settings.timezone)).date()
    entry = Entry(
        status="published",
        run=plan.run_id,
        folder=folder,
        day=day,
        cutoff=cutoff,
        started=plan.started,
        is_dated=plan.as_of is not None,
        label=plan.label,
    )
    earlier = [other for other in ledger.published(entries) if other.cutoff <= cutoff]
    own = [other for other in entries if other.folder == folder]
    if plan.trial:
        entry = entry.model_copy(update={"status": "trial"})
    elif not plan.force and not ledger.published(own) and (reason := _unfit(plan, run, entries, cutoff)):
        entry = entry.model_copy(update={"status": "held", "reason": reason})
    # A repeat adds nothing, unless other settings have since taken this cut-off's place.
    is_known = any(other.status == entry.status and other.label == entry.label for other in own)
    if is_new := not is_known or (entry.status == "published" and earlier[-1:] and earlier[-1].folder != folder):
        ledger.add(plan.store, entry)
    ledger.update_pointers(plan.store)
    if is_new:  # only now that nothing points to what it may remove
        cleanup.clean(plan)
    if entry.reason:
        raise ItemcfError(f"run {entry.run} is held back: {entry.reason}. To publish it anyway, give --force (`force`)")
    return entry


def _unfit(plan: Plan, run: RunOutput, entries: list[Entry], cutoff: datetime) -> str | None:
    if not run.manifest.counters["RECOMMENDATIONS"]:
        return f"it has no recommendations, because {why_empty(run.manifest.counters, plan.settings)}"
    if _shares_no_user(run.manifest.counters):
        return "no user has two items, so its lists hold only popular items: check which columns were read"
    earlier = [entry for entry in ledger.trusted(entries) if entry.cutoff <= cutoff]
    if last := newest_whole(plan.store, earlier):
        day, before = last[0].day, last[1].manifest.counters
        for counter, what in (("RATINGS", "ratings"), ("USERS_SERVED", "users served")):
            if run.manifest.counters[counter] < before[counter] / 2:
                return f"its {run.manifest.counters[counter]:,} {what} are under half the {before[counter]:,} of {day}"
    return None


def _shares_no_user(counters: dict[str, int]) -> bool:
    """Whether each item occurs together with itself alone."""
    return counters.get("SIMILARITIES") == 0 and counters.get("COOCCURRENCES", 0) == counters.get("USER_RATINGS_USED")


def why_empty(counters: dict[str, int], settings: Settings) -> str:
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
    hint = ", or reached from only one of a user's items (--scoring mean needs two)" * (settings.scoring == "mean")
    return f"every similar item is already seen or filtered out{hint}"


def rollback(store: str, target: Entry | None = None) -> Entry:
    """Serve an earlier run, by default the one before the current, until a newer cut-off is published."""
    current, entries = ledger.choose(store), ledger.read(store)
    if target is None:
        candidates = [entry for entry in ledger.trusted(entries) if entry.run != current.run]
        own = max((e.cutoff, e.started) for e in ledger.published(entries) if e.run == current.run)
        if not (last := newest_whole(store, [entry for entry in candidates if (entry.cutoff, entry.started) < own])):
            raise ItemcfError(f"no run was published before {current.run}")
        target = last[0]
    elif target.status not in ("published", "rollback"):
        raise ItemcfError(f"run {target.run} was never published, so it cannot be returned to")
    elif not whole_run(f"{store}/{target.folder}"):
        raise ItemcfError(f"files of run {target.run} are missing or damaged")
    until = ledger.published(entries)[-1].cutoff
    change = {"status": "rollback", "started": datetime.now(UTC), "until": until, "abandoned": current.run}
    ledger.add(store, target.model_copy(update=change))
    ledger.update_pointers(store)
    return target
