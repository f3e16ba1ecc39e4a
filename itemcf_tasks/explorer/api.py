"""The JSON routes. Ids go out as strings, because a browser rounds integers above 2**53."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query

from itemcf_tasks.explorer.access import Chosen
from itemcf_tasks.explorer.problems import Missing
from itemcf_tasks.lookup import Item, Run

router = APIRouter()
Count = Annotated[int | None, Query(ge=1, le=1000)]


@router.get("/user")
def user(recommender: Chosen, id: str, count: Count = None) -> dict[str, Any]:
    run = recommender.open()
    return _answer(run, user=id, known=run.has_user(id), recommendations=_rows(run.recommend(id, count)))


@router.get("/item")
def item(recommender: Chosen, id: str, count: Count = None) -> dict[str, Any]:
    run = recommender.open()
    if not (found := run.item(id)):
        raise Missing("There is no such item", "It is not in this run's ratings.")
    return _answer(run, item=str(found.item), title=found.title, neighbours=_rows(run.similar(id, count)))


@router.get("/basket")
def basket(
    recommender: Chosen, item: Annotated[list[str], Query(max_length=1000)], count: Count = None
) -> dict[str, Any]:
    run = recommender.open()
    unknown = [given for given in item if run.item(given) is None]
    return _answer(run, unknown=unknown, recommendations=_rows(run.for_basket(item, count)))


def _answer(run: Run, **content: Any) -> dict[str, Any]:
    return {"run": run.published.run, **content}


def _rows(found: Sequence[Item]) -> list[dict[str, Any]]:
    rows = [asdict(one) for one in found]
    return [row | {key: str(row[key]) for key in ("item", "because") if row.get(key) is not None} for row in rows]
