"""What a request may reach: the store of a configured recommender, named by its DAG's id and never by a path."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models.dag import DagModel
from fastapi import Depends

from itemcf_tasks.lookup import Run, Store
from itemcf_tasks.orchestration.deployments import deployments
from itemcf_tasks.store import ledger
from itemcf_tasks.store.ledger import Entry

_open_store = cache(Store)  # it keeps its latest runs open


class Missing(Exception):
    """A 404, as a page or as JSON."""

    def __init__(self, heading: str, advice: str) -> None:
        super().__init__(heading)
        self.heading, self.advice = heading, advice


@dataclass(frozen=True)
class Recommender:
    name: str
    store: str
    entries: list[Entry]
    pinned: str | None  # the run that the request asks for, if not the served one

    @property
    def served(self) -> Entry | None:
        return ledger.served(self.entries)

    @property
    def entry(self) -> Entry | None:
        wanted = self.pinned or (self.served and self.served.run)
        return next((entry for entry in ledger.runs(self.entries) if entry.run == wanted), None)

    def open(self) -> Run:
        if entry := self.entry:
            return _open_store(self.store).run(run_id=entry.run)
        if self.pinned:
            raise Missing("There is no such run", "Retention may have removed it. The history lists those that remain.")
        raise Missing("Nothing is published yet", "Trigger the DAG. Trials and held-back runs are in the history.")


def _recommender(dag_id: str, run: str | None = None) -> Recommender:
    if not (deployment := deployments().get(dag_id)):
        raise Missing("There is no such recommender", "The API server's configuration does not name this DAG.")
    store = str(deployment.store)
    return Recommender(dag_id, store, ledger.read(store), run or None)


def _readable(user: GetUserDep) -> list[str]:
    def may_read(name: str) -> bool:
        details = DagDetails(id=name, team_name=DagModel.get_team_name(name))
        return get_auth_manager().is_authorized_dag(method="GET", details=details, user=user)

    return list(filter(may_read, deployments()))


Chosen = Annotated[Recommender, Depends(_recommender)]
Readable = Annotated[list[str], Depends(_readable)]
