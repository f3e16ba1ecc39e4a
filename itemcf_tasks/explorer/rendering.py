"""Turns a template and its values into a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlencode

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from itemcf_tasks.explorer import numbers
from itemcf_tasks.explorer.access import Recommender

_templates = Environment(
    loader=PackageLoader("itemcf_tasks.explorer"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    form.__name__: form for form in (numbers.count, numbers.percent, numbers.score, numbers.duration)
}


@dataclass(frozen=True)
class Site:
    """What every page needs for its header and links."""

    recommender: Recommender
    names: list[str]  # of the recommenders that the user may read

    def link(self, to: str, **query: object) -> str:
        """A link that stays with the run in view."""
        given = {"run": self.recommender.pinned} | query
        return f"{to}?{urlencode({key: value for key, value in given.items() if value is not None})}".rstrip("?")


@dataclass(frozen=True)
class Page:
    """A part of a long table."""

    rows: Sequence[Any]
    number: int
    start: int
    total: int

    @classmethod
    def of(cls, rows: Sequence[Any], number: int, size: int) -> Self:
        number = min(number, max(len(rows) - 1, 0) // size + 1)
        start = (number - 1) * size
        return cls(rows[start : start + size], number, start, len(rows))

    @property
    def stop(self) -> int:
        return self.start + len(self.rows)


def render(template: str, site: Site, status: int = 200, **values: Any) -> HTMLResponse:
    around = {"site": site, "entry": site.recommender.entry, "served": site.recommender.served}
    return HTMLResponse(_templates.get_template(f"{template}.html").render(around | values), status)
