"""The JSON routes. Each answer comes from one run, which it names."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json

from itemcf_tasks.errors import DamagedFileError, ItemcfError
from itemcf_tasks.lookup import Run
from itemcf_tasks.server.bodies import BasketAnswer, ItemAnswer, UserAnswer, as_rows
from itemcf_tasks.server.queries import BasketQuery, ItemQuery, Query, UserQuery

Q = TypeVar("Q", bound=Query)


def add_routes(router: APIRouter, prefix: str, run_of: Callable[[Request], Run], is_preloaded: bool) -> None:
    def add(name: str, kind: type[Q], answer: Callable[[Run, Q], Any]) -> None:
        async def endpoint(request: Request) -> Response:
            query = kind.parse(request.scope["query_string"])
            run = run_of(request)
            # Handing over to a thread takes longer than a look-up in memory, but nothing slow may hold up the others.
            is_quick = is_preloaded and run.has_filter_at_hand(query.by_column)
            try:
                body = answer(run, query) if is_quick else await run_in_threadpool(answer, run, query)
            except DamagedFileError:  # The fault is not the request's.
                raise
            except ItemcfError as error:
                raise HTTPException(422, str(error)) from None
            # Given a Response, FastAPI does not validate the body again.
            return Response(to_json(body, inf_nan_mode="null"), media_type="application/json")

        router.add_api_route(
            f"{prefix}/{name}",
            endpoint,
            name=f"api_{name}",
            summary=answer.__doc__,
            response_model=answer.__annotations__["return"],
            openapi_extra=kind.openapi(),
        )

    add("user", UserQuery, _for_user)
    add("item", ItemQuery, _for_item)
    add("basket", BasketQuery, _for_basket)


def _for_user(run: Run, query: UserQuery) -> UserAnswer:
    """A user's recommendations."""
    found = run.recommend(query.id, query.count, recent=query.recent, exclude=query.exclude, only=query.by_column)
    is_known = run.has_user(query.id)
    answer = UserAnswer(run=run.published.run, user=query.id, known=is_known, recommendations=as_rows(found))
    if query.recent:
        answer["unknown"] = _unknown(run, query.recent)
    return answer


def _for_item(run: Run, query: ItemQuery) -> ItemAnswer:
    """An item's neighbours."""
    known = run.item(query.id)
    if not known:
        raise HTTPException(404, "There is no such item. It is not in this run's ratings.")
    found = run.similar(query.id, query.count, exclude=query.exclude, only=query.by_column)
    return ItemAnswer(run=run.published.run, item=str(known.item), title=known.title, neighbours=as_rows(found))


def _for_basket(run: Run, query: BasketQuery) -> BasketAnswer:
    """Recommendations for some items together."""
    found = run.for_basket(query.item, query.count, exclude=query.exclude, only=query.by_column)
    return BasketAnswer(run=run.published.run, unknown=_unknown(run, query.item), recommendations=as_rows(found))


def _unknown(run: Run, items: tuple[str, ...]) -> list[str]:
    return [item for item in items if run.item(item) is None]
