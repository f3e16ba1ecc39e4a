"""What a request may reach: the store of a configured recommender, named by its DAG's id and never by a path."""

from typing import Annotated
from zoneinfo import ZoneInfo

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models.dag import DagModel
from fastapi import Depends

from itemcf_tasks.explorer.problems import Missing
from itemcf_tasks.explorer.recommender import Recommender
from itemcf_tasks.orchestration.deployments import deployments
from itemcf_tasks.settings import make_settings
from itemcf_tasks.store import ledger


def _recommender(dag_id: str, run: str | None = None, dag_run: str | None = None) -> Recommender:
    deployment = deployments().get(dag_id)
    if not deployment:
        raise Missing("There is no such recommender", "The API server's configuration does not name this DAG.")
    store = str(deployment.store)
    return Recommender(
        name=dag_id,
        store=store,
        entries=ledger.read(store),
        zone=ZoneInfo(make_settings(deployment.settings).timezone),
        pinned=run or None,
        dag_run=dag_run or None,
    )


def _readable(user: GetUserDep) -> list[str]:
    """The names of the recommenders whose DAG this user may read."""

    def may_read(name: str) -> bool:
        details = DagDetails(id=name, team_name=DagModel.get_team_name(name))
        return get_auth_manager().is_authorized_dag(method="GET", details=details, user=user)

    return [name for name in deployments() if may_read(name)]


Chosen = Annotated[Recommender, Depends(_recommender)]
Readable = Annotated[list[str], Depends(_readable)]
