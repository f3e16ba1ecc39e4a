"""What the plugin adds to Airflow. Every Airflow process imports this, so it imports next to nothing."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from airflow.plugins_manager import ExternalViewDict, FastAPIAppDict
    from starlette.types import ASGIApp, Receive, Scope, Send


class LazyApp:
    """Builds the app at its first request, which only the API server gets."""

    @cached_property
    def _app(self) -> ASGIApp:
        from itemcf_tasks.explorer.app import create_app

        return create_app()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


# A picture cannot follow the menu's text colour, so this one shows on light, on dark and when chosen.
_ICON = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#8496b8" stroke-width="2" '
    'stroke-linejoin="round"><circle cx="12" cy="12" r="10"/><path d="M16 8l-2 6-6 2 2-6z"/></svg>'
)


APPS: list[FastAPIAppDict] = [{"name": "itemcf explorer", "app": LazyApp(), "url_prefix": "/itemcf"}]

# The addresses are relative to the <base> of Airflow's page, and so hold under any base URL.
VIEWS: list[ExternalViewDict] = [
    {
        "name": "Explorer",
        "destination": "nav",
        "url_route": "itemcf-explorer",
        "href": "itemcf/",
        "nav_top_level": True,
        "icon": _ICON,
    },
    {
        "name": "Explorer",
        "destination": "dag_run",
        "url_route": "itemcf",  # orchestration/link.py leads here
        "href": "itemcf/dags/{DAG_ID}/dag-run?id={RUN_ID}",
        "applies_to": {"dag.tags.name": ["itemcf"]},
    },
]
