"""The keywords that `fit`, `evaluate` and `tune` share: a configuration, an engine, and settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from itemcf_tasks.engines import Engine, open_engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings import Settings, make_settings, setting_name
from itemcf_tasks.settings.config import PATH_SETTINGS, Deployment, absolute, load

ENGINES = ("embedded", "spark")


@dataclass(frozen=True, kw_only=True)
class Options:
    config: str | os.PathLike[str] | None = None
    name: str | None = None  # which recommender, if the file has several
    engine: str | None = None
    master: str | None = None
    conf: Mapping[str, Any] = field(default_factory=dict)
    threads: int | None = None
    given: Mapping[str, Any] = field(default_factory=dict)  # settings, which override the file's

    @staticmethod
    def of(keywords: Mapping[str, Any]) -> "Options":
        """Every keyword that is not one of the fields above is a setting."""
        own_names = {declared.name for declared in fields(Options)} - {"given"}
        own = {name: value for name, value in keywords.items() if name in own_names}
        given = {name: value for name, value in keywords.items() if name not in own_names}
        return Options(**own, given=with_absolute_paths(given))

    @cached_property
    def deployment(self) -> Deployment:
        if not self.config:
            return Deployment()
        found = load(os.fspath(self.config))
        if self.name in found or (self.name is None and len(found) == 1):
            return found[self.name or next(iter(found))]
        raise ItemcfError(f"{self.config} has the recommenders {', '.join(found)}: choose one with --name")

    @property
    def settings(self) -> Settings:
        return make_settings(self.deployment.settings, self.given)

    def open_engine(self, settings: Settings) -> Engine:
        from itemcf_tasks.engines.limits import usable_threads  # This brings in Arrow.

        spark = self.deployment.spark
        name = self.engine or ("spark" if self.master else self.deployment.engine) or "embedded"
        if name not in ENGINES:
            raise ItemcfError(f"engine cannot be {name!r}: use {' or '.join(ENGINES)}")
        return open_engine(
            name,
            master=self.master or spark.master,
            conf={**spark.conf, **self.conf},
            threads=self.threads or self.deployment.threads or usable_threads(settings.memory_bytes),
            measure=settings.similarity_classname,
        )


def with_absolute_paths(given: Mapping[str, Any]) -> dict[str, Any]:
    settings = {setting_name(name): value for name, value in given.items()}
    for name in PATH_SETTINGS:
        if isinstance(settings.get(name), str | os.PathLike):
            settings[name] = absolute(os.fspath(settings[name]))
    return settings
