"""The pages. They are siblings, with ids in the query, so links are relative and an id may hold any character."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from itemcf_tasks.explorer import history, report
from itemcf_tasks.explorer.access import Chosen, Missing, Readable
from itemcf_tasks.explorer.rendering import Page, Site, render
from itemcf_tasks.store import ledger

router = APIRouter()
MATCHES = 100


def _site(request: Request, recommender: Chosen, names: Readable) -> Site:
    request.state.site = site = Site(recommender, names)  # for the page that says what is missing
    return site


Here = Annotated[Site, Depends(_site)]
Number = Annotated[int, Query(ge=1)]


@router.get("/dag-run")
def dag_run(site: Here, id: str) -> Response:
    """A cleared DAG run keeps its id, so the last of its entries counts."""
    if own := [entry for entry in site.recommender.entries if entry.label == id and entry.status != "rollback"]:
        return RedirectResponse("run?" + urlencode({"run": max(own, key=lambda entry: entry.started).run}))
    return render("unfinished", site, dag_run=id)


@router.get("/run")
def run(site: Here) -> Response:
    output = site.recommender.open().output
    return render(
        "run",
        site,
        manifest=output.manifest,
        published=output.artifact,
        figures=history.figures(output),
        rejected=report.rejected_rows(output.artifact),
        settings=report.settings(output.artifact),
    )


@router.get("/history")
def runs(site: Here, page: Number = 1) -> Response:
    store, entries = site.recommender.store, ledger.runs(site.recommender.entries)
    found, trusted = history.read(store, entries), set(ledger.trusted(site.recommender.entries))
    return render(
        "history",
        site,
        charts=history.charts([run for run in found if run[0] in trusted]),
        runs=Page.of(found[::-1], page, 50),
    )


@router.get("/user")
def user(site: Here, id: str = "", page: Number = 1, seen: Number = 1) -> Response:
    run = site.recommender.open()
    if not id:
        return render("users", site, users=run.some_users(24))
    listed = Page.of(run.recommend(id), page, 20)
    reasons = [
        (run.item(one.because), run.explain(id, one.item)) if one.because is not None else (None, [])
        for one in listed.rows
    ]
    return render(
        "user",
        site,
        user=id,
        is_known=run.has_user(id),
        listed=listed,
        reasons=reasons,
        seen=Page.of(run.history(id), seen, 25),
        is_mean=run.published.lists.model.preferences.takes_mean,
    )


@router.get("/item")
def item(site: Here, id: str, page: Number = 1) -> Response:
    run = site.recommender.open()
    if not (found := run.item(id)):
        raise Missing("There is no such item", f"{id} is not in this run's ratings.")
    neighbours = run.similar(id)
    best = max((abs(neighbour.score) for neighbour in neighbours), default=0)
    return render("item", site, item=found, neighbours=Page.of(neighbours, page, 25), best=best)


@router.get("/search")
def search(site: Here, q: str = "") -> Response:
    run = site.recommender.open()
    found = run.search(q, MATCHES + 1)
    has_titles = run.published.titles is not None
    return render("search", site, text=q, items=found[:MATCHES], is_cut=len(found) > MATCHES, has_titles=has_titles)


@router.get("/assets/{name}")
def asset(name: Literal["explorer.css", "theme.js"]) -> Response:
    """A route, because a static mount would be open to anyone."""
    return FileResponse(Path(__file__).with_name("assets") / name)
