"""Turns a template and its values into a page."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from itemcf_tasks.explorer import numbers, summaries
from itemcf_tasks.explorer.problems import Problem
from itemcf_tasks.explorer.recommender import Recommender
from itemcf_tasks.explorer.summaries import Difference
from itemcf_tasks.store.ledger import Entry

ASSETS = Path(__file__).with_name("assets")
# A visitor who is refused cannot load the style sheet, so the page that says so carries it. The policy allows its hash.
_STYLE = (ASSETS / "explorer.css").read_text()
STYLE_HASH = "sha256-" + base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()


def _with_code(message: str) -> Markup:
    """A message as HTML, with what it has between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


_templates = Environment(
    loader=PackageLoader("itemcf_tasks.explorer"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "count": numbers.count,
    "percent": numbers.percent,
    "score": numbers.score,
    "duration": numbers.duration,
    "with_code": _with_code,
}


@dataclass(frozen=True)
class Site:
    """What every page needs for its header and links."""

    recommender: Recommender
    names: list[str]  # of the recommenders that the user may read

    @property
    def staying(self) -> dict[str, str]:
        """The parameters that keep a link or a form with the run in view."""
        given = {"run": self.recommender.pinned, "dag_run": self.recommender.dag_run}
        return {name: value for name, value in given.items() if value}

    def link(self, to: str, **query: object) -> str:
        """A link to a page of the run in view, or of the `run` that is given."""
        parameters = query if "run" in query else self.staying | query
        return f"{to}?{urlencode(parameters)}" if parameters else to

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.recommender.zone)

    def differences(self, entry: Entry) -> list[Difference]:
        """The settings in which a run differs from the served one or, while none is served, from the first."""
        other = self.recommender.served or self.recommender.runs[0]
        own_summary = summaries.read(self.recommender.folder(entry))
        return summaries.differences(own_summary, summaries.read(self.recommender.folder(other)))


@dataclass(frozen=True)
class Page:
    """A part of a long table."""

    rows: Sequence[Any]
    number: int  # counts from 1
    start: int
    total: int

    @classmethod
    def of(cls, rows: Sequence[Any], number: int, size: int) -> Self:
        """A number past the end gives the last page."""
        last_number = max(len(rows) - 1, 0) // size + 1
        number = min(number, last_number)
        start = (number - 1) * size
        return cls(rows=rows[start : start + size], number=number, start=start, total=len(rows))

    @property
    def stop(self) -> int:
        return self.start + len(self.rows)


def render(template: str, site: Site, status: int = 200, **values: Any) -> HTMLResponse:
    around = {"site": site, "entry": site.recommender.entry, "served": site.recommender.served}
    return HTMLResponse(_templates.get_template(f"{template}.html").render(around | values), status)


def render_alone(problem: Problem, status: int, link: str, link_text: str) -> HTMLResponse:
    """A page that says what is wrong, and shows nothing of any recommender."""
    page = _templates.get_template("alone.html").render(problem=problem, link=link, link_text=link_text, style=_STYLE)
    return HTMLResponse(page, status)
