"""The JSON routes. Each answer comes from one run, which it names."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field
from pydantic_core import to_json

from itemcf_tasks.errors import DamagedFileError, ItemcfError
from itemcf_tasks.lookup import Run
from itemcf_tasks.lookup.narrowing import Only
from itemcf_tasks.server.bodies import BasketAnswer, ItemAnswer, UserAnswer, as_rows
from itemcf_tasks.settings.rules import split_condition

MOST_ITEMS = 1000  # in an answer, and in each list of a request
MOST_CONDITIONS = 20

Count = Annotated[int | None, Query(ge=1, le=MOST_ITEMS, description="The length of the list.")]
Recent = Annotated[
    tuple[str, ...],
    Query(max_length=MOST_ITEMS, description="What the visitor has had since the run, the oldest first."),
]
Exclude = Annotated[tuple[str, ...], Query(max_length=MOST_ITEMS, description="Items to leave out.")]
Basket = Annotated[tuple[str, ...], Query(max_length=MOST_ITEMS, description="An item of the basket.")]
Conditions = Annotated[
    tuple[Annotated[str, Field(pattern="^[^=]+=.")], ...],
    Query(max_length=MOST_CONDITIONS, description="COLUMN=VALUE or COLUMN=VALUE,VALUE, of the catalogue."),
]


def make_router(get_run: Callable[..., Any], is_preloaded: bool) -> APIRouter:
    """`get_run` is a dependency that gives the `Run`."""
    router = APIRouter()
    chosen = Depends(get_run)

    async def respond(run: Run, conditions: Conditions, answer: Callable[[Only], Any]) -> Response:
        only = _by_column(conditions)
        # Handing over to a thread takes longer than a look-up in memory, but nothing slow may hold up other requests.
        is_quick = is_preloaded and run.has_filter_at_hand(only)
        try:
            body = answer(only) if is_quick else await run_in_threadpool(answer, only)
        except DamagedFileError:  # The fault is not the request's.
            raise
        except ItemcfError as error:
            raise HTTPException(422, str(error)) from None
        # Given a Response, FastAPI does not validate the body again.
        return Response(to_json(body, inf_nan_mode="null"), media_type="application/json")

    @router.get("/user", response_model=UserAnswer, summary="A user's recommendations")
    async def user(
        id: str,
        count: Count = None,
        recent: Recent = (),
        exclude: Exclude = (),
        only: Conditions = (),
        run: Run = chosen,
    ) -> Response:
        return await respond(run, only, partial(_for_user, run, id, count, recent, exclude))

    @router.get("/item", response_model=ItemAnswer, summary="An item's neighbours")
    async def item(
        id: str, count: Count = None, exclude: Exclude = (), only: Conditions = (), run: Run = chosen
    ) -> Response:
        return await respond(run, only, partial(_for_item, run, id, count, exclude))

    @router.get("/basket", response_model=BasketAnswer, summary="Recommendations for some items together")
    async def basket(
        item: Basket, count: Count = None, exclude: Exclude = (), only: Conditions = (), run: Run = chosen
    ) -> Response:
        return await respond(run, only, partial(_for_basket, run, item, count, exclude))

    return router


def _for_user(run: Run, user: str, count: Count, recent: Recent, exclude: Exclude, only: Only) -> UserAnswer:
    found = run.recommend(user, count, recent=recent, exclude=exclude, only=only)
    answer = UserAnswer(run=run.published.run, user=user, known=run.has_user(user), recommendations=as_rows(found))
    if recent:
        answer["unknown"] = _unknown(run, recent)
    return answer


def _for_item(run: Run, item: str, count: Count, exclude: Exclude, only: Only) -> ItemAnswer:
    known = run.item(item)
    if not known:
        raise HTTPException(404, "There is no such item. It is not in this run's ratings.")
    found = run.similar(item, count, exclude=exclude, only=only)
    return ItemAnswer(run=run.published.run, item=str(known.item), title=known.title, neighbours=as_rows(found))


def _for_basket(run: Run, items: Basket, count: Count, exclude: Exclude, only: Only) -> BasketAnswer:
    found = run.for_basket(items, count, exclude=exclude, only=only)
    return BasketAnswer(run=run.published.run, unknown=_unknown(run, items), recommendations=as_rows(found))


def _unknown(run: Run, items: tuple[str, ...]) -> list[str]:
    return [item for item in items if run.item(item) is None]


def _by_column(conditions: Conditions) -> Only:
    by_column = dict(map(split_condition, conditions))
    if len(by_column) < len(conditions):
        raise HTTPException(422, "`only` names a column twice: list its values together, as in genres=Comedy,Drama")
    return by_column
