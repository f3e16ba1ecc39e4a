"""The recommenders that this Airflow is configured with, and the DAG around each one's tasks."""

import os
from datetime import timedelta
from pathlib import Path

import pendulum
from airflow.sdk import DAG, CronTriggerTimetable

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.orchestration.form import form_fields
from itemcf_tasks.orchestration.messages import LABEL_TEMPLATE
from itemcf_tasks.settings import config, make_settings
from itemcf_tasks.settings.config import Deployment

ABOUT = """Item-based collaborative filtering, one task for each of Mahout's jobs.

A scheduled or backfilled run uses the events before 00:00 on its date. A run that you trigger uses all events up to
now, unless you give it a date. Empty fields in the trigger form keep their configured values.

If the form changes the input or a setting, the run is a **trial**. You can inspect it in the explorer, but it is not
served unless `publish` is ticked. A run's list of tasks says why it failed or is not served.
"""


def deployments() -> dict[str, Deployment]:
    """The recommenders in $ITEMCF_CONFIG, or else in itemcf.toml in Airflow's home.

    Without either file there is one recommender, whose input is named in the trigger form.
    """
    home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser()
    path = os.environ.get("ITEMCF_CONFIG") or home / "itemcf.toml"
    if "ITEMCF_CONFIG" not in os.environ and not os.path.exists(path):
        return {"itemcf": Deployment(store=f"{home}/itemcf/store", data_folder=f"{home}/itemcf/data")}
    found = config.load(path)
    for name, deployment in found.items():
        if not deployment.store:
            raise ItemcfError(f"{path}: the recommender {name} needs a `store`")
    return found


def new_dag(deployment: Deployment) -> DAG:
    """The DAG's schedule, form and retries. The DAG file adds the tasks."""
    zone = make_settings(deployment.settings).timezone
    start = deployment.start_date
    return DAG(
        deployment.name,
        description="Item-based recommendations",
        doc_md=ABOUT,
        schedule=CronTriggerTimetable(deployment.schedule, timezone=zone) if deployment.schedule else None,
        start_date=pendulum.datetime(start.year, start.month, start.day, tz=zone),
        catchup=False,
        params=form_fields(deployment),
        tags=["itemcf"],
        default_args={
            "map_index_template": LABEL_TEMPLATE,
            "retries": deployment.retries,
            "retry_delay": timedelta(seconds=deployment.retry_delay),
            "retry_exponential_backoff": 2,
            "max_retry_delay": timedelta(minutes=30),
            "execution_timeout": timedelta(seconds=deployment.timeout),
        },
    )
