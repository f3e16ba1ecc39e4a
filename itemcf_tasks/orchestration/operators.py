"""The tasks. Whatever needs Arrow, Numba or pyspark is imported only when a task runs."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from airflow.providers.apache.spark.hooks.spark_connect import SparkConnectHook
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Asset, BaseHook, BaseOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowNotFoundException, AirflowSkipException

from itemcf_tasks.engines import Engine, open_engine
from itemcf_tasks.engines.java import default_conf, require_java
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.orchestration.form import read_form, run_date
from itemcf_tasks.orchestration.link import ExplorerLink
from itemcf_tasks.pipeline.graph import JOBS
from itemcf_tasks.settings import inputs
from itemcf_tasks.settings.config import Deployment

if TYPE_CHECKING:
    from itemcf_tasks.orchestration.step import Order

_SECRET = re.compile(r"secret|password|token|(access|account|private|api)[._]?key", re.IGNORECASE)


@contextmanager
def _without_retries() -> Iterator[None]:
    """Bad input and bad settings would fail again."""
    try:
        yield
    except ItemcfError as error:
        raise AirflowFailException(str(error)) from None


class JobOperator(SparkSubmitOperator):
    """Runs the job that the task is named after, and pushes its path and counters to XCom."""

    template_fields = ("num_users",)  # nothing that a user wrote goes through Jinja

    def __init__(self, *, deployment: Deployment, num_users: Any = None, **kwargs: Any) -> None:
        super().__init__(conn_id=deployment.spark.connection, deploy_mode="client", multiple_outputs=True, **kwargs)
        self.deployment, self.num_users = deployment, num_users
        self._engine: Engine | None = None

    def execute(self, context: Any) -> dict[str, Any]:  # type: ignore[override]
        with _without_retries():
            order, engine = self._order(context)
            values = self._on_spark(order, context) if engine == "spark" else self._here(order, open_engine(engine))
        if reason := values.pop("skipped", None):
            for key, value in values.items():
                context["ti"].xcom_push(key, value)
            raise AirflowSkipException(reason)
        for asset in self.outlets:
            context["outlet_events"][asset].extra = values
        return values

    def _order(self, context: Any) -> tuple[Order, str]:
        run, job = context["dag_run"], JOBS[self.task_id]
        own, settings, is_changed = read_form(self.deployment, run.conf or {})
        if job.reads and not (job.is_in_phases(settings) and job.is_needed(settings)):
            raise AirflowSkipException("the run's phases or settings leave this job out")

        from itemcf_tasks.orchestration.step import Order
        from itemcf_tasks.pipeline.plan import Request
        from itemcf_tasks.store import files

        plan = context["ti"].xcom_pull(task_ids="readRatings", key="plan") if job.reads else None
        if job.reads and not (plan and files.exists(plan)):
            raise ItemcfError(
                "this run's plan is missing, or was cleaned up: clear readRatings with its downstream tasks"
            )
        run_type = getattr(run.run_type, "value", run.run_type)
        day, nightly = run_date(own["as_of"], run.logical_date or run.run_after, run_type, settings.timezone)
        if not job.reads:
            for name in inputs.airflow_connections(own["input"]):
                inputs.keep_url(f"airflow:{name}", _database_url(name))
        request = Request(
            input=own["input"],
            store=str(self.deployment.store),
            settings=settings,
            as_of=day,
            nightly=nightly,
            trial=is_changed and not own["publish"],
            force=own["force"],
            label=run.run_id,
        )
        return Order(job=job.name, request=request, plan=plan, num_users=self.num_users), own["engine"]

    def _here(self, order: Order, engine: Engine) -> dict[str, Any]:
        from itemcf_tasks.orchestration.step import carry_out

        with engine as self._engine:
            return carry_out(order, engine)

    def _on_spark(self, order: Order, context: Any) -> dict[str, Any]:
        try:
            connection = BaseHook.get_connection(self._conn_id)
        except AirflowNotFoundException:  # the provider would go on, with YARN
            raise ItemcfError(
                f"there is no Airflow connection {self._conn_id!r}: add a Spark or Spark Connect connection of that "
                "name, or choose the embedded engine"
            ) from None
        conf = self.deployment.spark.conf
        if connection.conn_type == "spark_connect":
            url, measure = (
                SparkConnectHook(self._conn_id).get_connection_url(),
                order.request.settings.similarity_classname,
            )
            return self._here(order, open_engine("spark", url, conf, measure=measure))
        require_java()
        # The command line is logged, and shows in `ps`, so the step is told its secrets in a private file.
        secrets = {key: value for key, value in conf.items() if _SECRET.search(key)}
        self.conf = default_conf(str(connection.host)) | {k: v for k, v in conf.items() if k not in secrets}
        # Not `env_vars`, which on Kubernetes never reach a driver in client mode.
        os.environ |= {
            "PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", ""),
            "PYSPARK_DRIVER_PYTHON": sys.executable,
            "PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable),
            "PYTHONPATH": os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), self.dag.folder]),
        }
        self.name, self.application = f"{self.dag_id}.{self.task_id}", str(Path(__file__).with_name("step.py"))
        with tempfile.TemporaryDirectory(prefix="itemcf-") as folder:
            Path(folder, "order.json").write_text(order.model_dump_json())
            Path(folder, "secrets.json").write_text(json.dumps(secrets))
            self.application_args = [folder, str(os.getpid())]
            super().execute(context)
            values: dict[str, Any] = json.loads(Path(folder, "values.json").read_text())
        if "error" in values:
            raise ItemcfError(values["error"])
        return values

    def on_kill(self) -> None:
        from itemcf_tasks.orchestration.processes import end_tree

        if self._engine:
            self._engine.interrupt()
        if self._hook and self._hook._submit_sp:  # the provider would end the JVM alone, and leave the Python driver
            end_tree(self._hook._submit_sp.pid, grace=0)
            super().on_kill()


class PublishOperator(JobOperator):
    operator_extra_links = (ExplorerLink(),)


def job_factory(deployment: Deployment) -> Callable[..., Any]:
    def job(name: str, *upstream: JobOperator, **arguments: Any) -> JobOperator:
        kind = PublishOperator if JOBS[name].is_result else JobOperator
        outlets = [Asset(f"{deployment.name}_recommendations")] if JOBS[name].is_result else []
        # A job that is skipped, for its phase or for want of a filter file, must not skip those after it.
        task = kind(
            task_id=name,
            deployment=deployment,
            trigger_rule="none_failed",
            outlets=outlets,
            doc_md=JOBS[name].summary,
            **arguments,
        )
        task.set_upstream(list(upstream))
        return task

    return job


class ExportOperator(BaseOperator):
    """Brings the database table in line with the run that is served, which after a backfill is not this one."""

    def __init__(self, *, deployment: Deployment, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.deployment = deployment

    def execute(self, context: Any) -> int | None:
        from itemcf_tasks.artifacts.opening import open_run
        from itemcf_tasks.export import database
        from itemcf_tasks.store import ledger

        store, target = str(self.deployment.store), self.deployment.export
        assert target

        def served() -> tuple[ledger.Entry, Any]:
            entry = ledger.choose(store)
            return entry, open_run(f"{store}/{entry.folder}").artifact.rows()

        with _without_retries():
            return database.write(
                _database_url(target.connection), database.Export(target.table, served, keep_newer=True)
            )


def _database_url(name: str) -> str:
    found = BaseHook.get_connection(name)
    if found.conn_type == "sqlite":
        return f"sqlite:///{found.host}"
    if found.conn_type not in ("postgres", "postgresql"):
        raise ItemcfError(f"the connection {name!r} is of type {found.conn_type}, but must be postgres or sqlite")
    options = {
        "host": found.host,
        "port": found.port,
        "dbname": found.schema,
        "user": found.login,
        "password": found.password,
    }
    options |= {key: value for key, value in found.extra_dejson.items() if key.startswith("ssl") or key == "options"}
    return "postgresql://?" + urlencode({key: value for key, value in options.items() if value}, quote_via=quote)
