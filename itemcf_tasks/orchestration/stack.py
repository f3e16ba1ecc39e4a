"""A local Airflow with the DAG, the explorer and a Spark Connect server, all on loopback."""

import base64
import json
import os
import secrets
import sqlite3
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from itemcf_tasks.engines.java import default_conf
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.orchestration.processes import Services, free_port, is_listening
from itemcf_tasks.settings import config

AIRFLOW = [sys.executable, "-m", "airflow"]
USER = "admin"


def shipped(name: str) -> Path:
    """`dags` and `plugins` are inside the installed package, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).is_dir() else package.parent / name


class Stack(Services):
    def __init__(self, home: Path, config_file: Path, port: int, env: Mapping[str, str] | None = None) -> None:
        self.deployments = config.load(config_file)
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().__init__(home / "logs")
        self.home, self.port, self.url = home, port, f"http://127.0.0.1:{port}"
        keys = _private_json(home / "secrets.json", {name: _new_secret() for name in ("fernet", "jwt", "api", "spark")})
        self.password = _private_json(home / "passwords.json", {USER: secrets.token_urlsafe(12)})[USER]
        self._token = keys["spark"].rstrip("=")
        options = {
            "CORE__DAGS_FOLDER": shipped("dags"),
            "CORE__PLUGINS_FOLDER": shipped("plugins"),
            "CORE__LOAD_EXAMPLES": False,
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__PARALLELISM": 4,
            "CORE__FERNET_KEY": keys["fernet"],
            "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": home / "passwords.json",
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db?timeout=30",  # to wait for a lock
            "API__HOST": "127.0.0.1",
            "API__PORT": port,
            "API__BASE_URL": self.url,
            "API__SECRET_KEY": keys["api"],
            "API_AUTH__JWT_SECRET": keys["jwt"],
            "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.2,  # it is paid between any two jobs
        }
        # Another Airflow's settings in the shell, its database above all, must not reach this one.
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW__")}
        self.env |= {f"AIRFLOW__{name}": str(value) for name, value in options.items()}
        self.env |= {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW_CONFIG": str(home / "airflow.cfg"),
            "ITEMCF_CONFIG": str(config_file),
        }
        self.env |= {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", "")}
        self.env |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1", **(env or {})}
        self.spark_port = 0

    def start_spark(self) -> None:
        """It serves every Spark connection of the configuration that the environment does not define."""
        self.spark_port = free_port()
        conf = default_conf("local[*]") | {"spark.connect.grpc.binding.address": "127.0.0.1"}
        conf["spark.connect.grpc.binding.port"] = str(self.spark_port)
        command = [
            "spark-submit",
            "--master",
            "local[*]",
            "--class",
            "org.apache.spark.sql.connect.service.SparkConnectServer",
        ]
        command += [word for pair in conf.items() for word in ("--conf", "=".join(pair))]
        self.start("spark-connect", command, self.env | {"SPARK_CONNECT_AUTHENTICATE_TOKEN": self._token})
        # pyspark sends a token without TLS only to the host name localhost.
        connection = {
            "conn_type": "spark_connect",
            "host": "localhost",
            "port": self.spark_port,
            "password": self._token,
        }
        self.env |= {_variable(deployment): json.dumps(connection) for deployment in self.without_connection()}

    def without_connection(self) -> list[config.Deployment]:
        return [deployment for deployment in self.deployments.values() if _variable(deployment) not in self.env]

    def prepare(self) -> None:
        self.run("db-migrate", [*AIRFLOW, "db", "migrate"], self.env)
        if self.spark_port:
            self.wait_until(lambda: is_listening(self.spark_port), "Spark Connect")

    def start_airflow(self) -> None:
        if is_listening(self.port):
            raise ItemcfError(f"port {self.port} is taken: choose another with --port")
        self.prepare()
        # Not `airflow standalone`, which also serves logs on every interface.
        self.start("api-server", [*AIRFLOW, "api-server"], self.env)
        self.start("dag-processor", [*AIRFLOW, "dag-processor"], self.env)
        self.wait_until(lambda: is_listening(self.port), "Airflow's API server")
        self.start("scheduler", [*AIRFLOW, "scheduler", "--skip-serve-logs"], self.env)

    def query(self, sql: str) -> list[Any]:
        """From the SQLite database, which answers at once where Airflow's CLI takes seconds."""
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(self.home / "airflow.db")) as database:
            return database.execute(sql).fetchall()
        return []


def _variable(deployment: config.Deployment) -> str:
    return f"AIRFLOW_CONN_{deployment.spark.connection.upper()}"


def _new_secret() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()


def _private_json(path: Path, new: dict[str, str]) -> dict[str, str]:
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(json.dumps(new))
    return dict(json.loads(path.read_text()))
