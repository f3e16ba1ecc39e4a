"""The pages. They are siblings, with ids in the query, so links are relative and an id may hold any character."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from itemcf_tasks.explorer import history, report, summaries
from itemcf_tasks.explorer.access import Chosen, Readable
from itemcf_tasks.explorer.history import DatedRun
from itemcf_tasks.explorer.problems import Missing, Unreadable
from itemcf_tasks.explorer.recommender import Recommender, no_such_run
from itemcf_tasks.explorer.rendering import ASSETS, Page, Site, render
from itemcf_tasks.lookup import Contribution, Item, Recommendation, Run
from itemcf_tasks.store.ledger import Entry
from itemcf_tasks.store.outputs import JobRecord

router = APIRouter()
MATCHES = 100


def _site(request: Request, recommender: Chosen, names: Readable) -> Site:
    site = Site(recommender, names)
    request.state.site = site  # for the page that says what is wrong
    return site


Here = Annotated[Site, Depends(_site)]
PageNumber = Annotated[int, Query(ge=1)]


@dataclass(frozen=True)
class Explained:
    recommendation: Recommendation
    reason: Item | None
    contributions: list[Contribution]


@router.get("/dag-run")
def dag_run(site: Here, id: str) -> Response:
    entry = site.recommender.made_by(id)
    if not entry:
        return render("unfinished", site, dag_run=id)
    return RedirectResponse(site.link("run", run=entry.run, dag_run=id))


@router.get("/run")
def one_run(site: Here) -> Response:
    recommender = site.recommender
    run = recommender.open()
    published = run.published
    dated = _dated(recommender, recommender.in_view())
    return render(
        "run",
        site,
        published=published,
        summary=dated.summary,
        jobs=published.jobs | {"publish": JobRecord(seconds=run.output.manifest.seconds, counters={})},
        scoring=published.lists.model.preferences.scoring,
        scoring_numbers=report.scoring_numbers(published.calibration) if published.calibration else [],
        most_recommended=report.most_recommended(run),
        rows=report.row_counts(published),
        rejected=report.rejected_rows(published),
        backtest=history.looking_back(recommender, dated),
        settings=report.settings(published),
    )


@router.get("/history")
def all_runs(site: Here, page: PageNumber = 1) -> Response:
    recommender = site.recommender
    course = history.course(recommender)
    shown = Page.of(recommender.runs[::-1], page, size=50)
    response = render(
        "history",
        site,
        course=course,
        charts=history.charts(course),
        runs=shown,
        summaries=summaries.read_all([recommender.folder(entry) for entry in shown.rows]),
        backtests={run.entry.run: course.backtests.get(run.entry.day) for run in course.runs},
    )
    if course.waiting:
        response.headers["Refresh"] = "1"
    return response


@router.get("/compare")
def compare(site: Here, other: str = "", user: str = "", item: str = "") -> Response:
    recommender = site.recommender
    own_entry = recommender.in_view()
    other_entry = recommender.find(other) if other else _natural_other(recommender, own_entry)
    if not other_entry:
        raise no_such_run()
    entries = [own_entry, other_entry]
    opened = [recommender.open(entry) for entry in entries]
    dated = [_dated(recommender, entry) for entry in entries]
    earlier, later = sorted(dated, key=lambda run: run.entry.day)

    item = _as_known(item, lambda given: any(run.item(given) for run in opened))
    user = _as_known(user, lambda given: any(run.has_user(given) for run in opened))
    if not user and not item:
        user = str(next(iter(opened[0].some_users(1)), ""))
    return render(
        "compare",
        site,
        entries=entries,
        runs=opened,
        summaries=[run.summary for run in dated],
        differences=summaries.differences(dated[0].summary, dated[1].summary),
        backtest=history.between(earlier, later),
        later=later.entry,
        user=user,
        user_lists=[run.recommend(user) for run in opened] if user else [],
        item=item,
        item_lists=[run.similar(item) for run in opened] if item else [],
    )


@router.get("/user")
def user(site: Here, id: str = "", page: PageNumber = 1, seen: PageNumber = 1) -> Response:
    run = site.recommender.open()
    id = _as_known(id, run.has_user)
    if not id:
        return render("users", site, users=run.some_users(24))
    listed = Page.of(run.recommend(id), page, size=20)
    return render(
        "user",
        site,
        user=id,
        is_known=run.has_user(id),
        listed=listed,
        explained=[_explain(run, id, recommendation) for recommendation in listed.rows],
        keeps_ratings=run.output.manifest.format > 1,
        seen=Page.of(run.history(id), seen, size=25),
        takes_mean=run.takes_mean,
    )


@router.get("/item")
def item(site: Here, id: str, page: PageNumber = 1) -> Response:
    run = site.recommender.open()
    found = run.item(_as_known(id, run.item))
    if not found:
        raise Missing("There is no such item", f"{id} is not in this run's ratings.")
    neighbours = run.similar(found.item)
    return render(
        "item",
        site,
        item=found,
        attributes=run.attributes(found.item),
        neighbours=Page.of(neighbours, page, size=25),
        best=max((abs(neighbour.score) for neighbour in neighbours), default=0),
    )


@router.get("/search")
def search(site: Here, q: str = "") -> Response:
    run = site.recommender.open()
    found = run.search(q, MATCHES + 1)
    return render(
        "search",
        site,
        text=q,
        items=found[:MATCHES],
        is_cut=len(found) > MATCHES,
        has_titles=run.published.catalog is not None,
    )


@router.get("/assets/{name}")
def asset(name: Literal["explorer.css", "theme.js"]) -> Response:
    """A route, because a static mount would be open to anyone."""
    return FileResponse(ASSETS / name)


def _as_known(given: str, is_known: Callable[[str], object]) -> str:
    """The id without the spaces that pasting adds, unless they are a part of it."""
    return given if is_known(given) else given.strip()


def _dated(recommender: Recommender, entry: Entry) -> DatedRun:
    folder = recommender.folder(entry)
    summary = summaries.read(folder)
    if not summary:
        raise Unreadable("These results cannot be read", f"The manifest in {folder} is missing or damaged.")
    return DatedRun(entry, folder, summary)


def _natural_other(recommender: Recommender, own: Entry) -> Entry:
    """The run to compare with when none is named: the served run, or else the newest other one."""
    if recommender.served and recommender.served.run != own.run:
        return recommender.served
    others = [entry for entry in recommender.runs if entry.run != own.run]
    if not others:
        raise Missing("There is no other run to compare with", "Trigger the DAG with other settings to make a trial.")
    return others[-1]


def _explain(run: Run, user: str, recommendation: Recommendation) -> Explained:
    reason = None if recommendation.because is None else run.item(recommendation.because)
    return Explained(recommendation, reason, contributions=run.explain(user, recommendation.item))
