"""How an input is named: a path, a table or a query, perhaps with an event type in front, as in `view=views.csv`."""

import glob
import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

from itemcf_tasks.errors import ItemcfError

_TYPED = re.compile(r"(?P<event_type>\w[\w -]*)=(?P<place>.+)", re.DOTALL)
_DATABASE = re.compile(r"(?P<kind>postgres|sqlite)(ql)?(\+\w+)?://(?P<address>.*)", re.DOTALL)
_QUERY = re.compile(r"\s*((select|with|values)\b(?!\.)|\(|--|/\*)", re.IGNORECASE)
_TABLE_NAME = re.compile(r"[\w$.\"` -]*")
_SECRET_OPTIONS = ("password", "sslpassword")


class Input(NamedTuple):
    event_type: str | None
    place: str


def absolute(path: str, base: str | Path = ".") -> str:
    """A URI as it is, and a local path made absolute."""
    if path.startswith("file:"):
        return "/" + path.removeprefix("file:").lstrip("/")
    if "://" in path:
        return path.rstrip("/")
    return os.path.abspath(Path(base, os.path.expanduser(path)))


def split_type(name: str) -> Input:
    """The parts of a name that `normalise` has returned."""
    typed = _TYPED.fullmatch(name)
    if not typed:
        return Input(None, name)
    return Input(typed["event_type"].strip().lower(), typed["place"])


def normalise(name: str, base: str | Path = ".") -> str:
    """The name as plans and manifests hold it: with an absolute path, and without a password."""
    event_type, place = split_type(name)
    # A partition's folder, such as date=2026-03-31, looks like an input with a type.
    if event_type is None or os.path.exists(Path(base, name)) or glob.glob(name, root_dir=base, recursive=True):
        return _normalise_place(name, base)
    return f"{event_type}={_normalise_place(place, base)}"


def is_table(place: str) -> bool:
    return place.startswith(("postgresql://", "sqlite://", "airflow:", "spark:", "delta:"))


def is_query(table_or_query: str) -> bool:
    return bool(_QUERY.match(table_or_query))


def airflow_connections(names: list[str]) -> list[str]:
    """The ids of the Airflow connections that the inputs name."""
    places = [split_type(name).place for name in names]
    return [place.removeprefix("airflow:").partition("#")[0] for place in places if place.startswith("airflow:")]


def keep_url(address: str, url: str) -> None:
    """Note the full URL of a database in the environment, where a step under spark-submit also finds it."""
    os.environ[_variable(address)] = url


def url_of(address: str) -> str:
    """The URL to connect to, with the password that `normalise` took out."""
    return os.environ.get(_variable(address), address)


def _variable(address: str) -> str:
    return f"ITEMCF_DATABASE_{hashlib.sha256(address.encode()).hexdigest()[:16].upper()}"


def _normalise_place(place: str, base: str | Path) -> str:
    database = _DATABASE.fullmatch(place)
    if database:
        address, _, table = database["address"].partition("#")
        if not is_query(table) and not _TABLE_NAME.fullmatch(table):
            raise ItemcfError("after # comes a table's name or a SELECT query; in a password, write # as %23")
        if database["kind"] == "sqlite":
            return f"sqlite:///{absolute(address.removeprefix('/'), base)}#{table}"
        return f"{_without_password(address)}#{table}"
    if place.startswith(("airflow:", "spark:")):
        return place
    if place.startswith("jdbc:") or re.match(r"(?!s3://|abfs|wasb)[\w+]+://[^/@]*:.*@", place):
        raise ItemcfError(
            "the databases that can be read by URL are postgresql:// and sqlite:///. "
            "Add any other to Spark's catalogue, and name its table as spark:TABLE"
        )
    return absolute(place, base)


def _without_password(address: str) -> str:
    """`address` is a PostgreSQL URL without its scheme."""
    # Otherwise libpq would take a part of the password for the host, and print it.
    if address.count("@") > 1 or re.match(r"[^@]*[/?][^@]*@", address):
        raise ItemcfError("write @, / and ? in a user or password as %40, %2F and %3F, or set PGPASSWORD")
    location, _, options = address.partition("?")
    public = "postgresql://" + re.sub(r"^([^:@]*):[^@]*@", r"\1@", location)
    kept = [(name, value) for name, value in parse_qsl(options) if name not in _SECRET_OPTIONS]
    if kept:
        public += "?" + urlencode(kept, quote_via=quote)
    if public != f"postgresql://{address}":
        keep_url(public, f"postgresql://{address}")
    return public
