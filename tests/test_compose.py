"""docker-compose.yaml: validated, and then its commands run as plain processes with its environment.

Only what containers provide is replaced: the services' host names, their fixed ports, and the mounted paths.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from itemcf_tasks.orchestration.processes import Services, free_port
from itemcf_tasks.settings import config
from tests import servers
from tests.support import assert_same, random_events, run, table, write

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent


def compose(folder, *arguments):
    command = [os.path.abspath(servers.program("docker-compose", ".tools/bin")), *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env={"PATH": os.environ["PATH"]})


@pytest.fixture
def project(tmp_path):
    shutil.copy(ROOT / "docker-compose.yaml", tmp_path)
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    assert "run deploy/make-env" in compose(tmp_path, "config").stderr  # no secret has a default
    subprocess.run([tmp_path / "deploy/make-env"], cwd=tmp_path, check=True)
    return compose(tmp_path, "config", "--format", "json").stdout


def test_the_file_is_valid_and_closed(project, tmp_path):
    services = json.loads(project)["services"]
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert {service["image"] for name, service in services.items() if name != "postgres"} == {"itemcf:local"}
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"migrate"}
    assert [name for name, service in services.items() if "build" in service] == ["migrate"]
    assert {service["pull_policy"] for name, service in services.items() if name != "postgres"} == {"never"}
    worker = services["spark-worker"]["command"]
    cores_of_two_workers = 2 * int(worker[worker.index("--cores") + 1])
    assert config.load(tmp_path / "deploy/itemcf.toml")["itemcf"].spark.conf["spark.cores.max"] < cores_of_two_workers
    assert not {"ports", "container_name"} & services["spark-worker"].keys()  # either would stop it from scaling


def test_its_commands_run_the_dag_on_a_spark_cluster(project, tmp_path, java):
    write(tmp_path / "data/ratings/a.csv", random_events())
    with servers.postgres(tmp_path / "postgres") as database, Services(tmp_path / "logs") as running:
        ports = {"5432": database} | {port: free_port() for port in ("8000", "8080", "8090", "8091", "7077")}
        paths = {"/etc/itemcf": tmp_path / "deploy", "/opt/itemcf": ROOT, "/var/lib/itemcf": tmp_path / "shared"}
        paths |= {"/data": tmp_path / "data", "/tmp": tmp_path}

        def here(text):
            text = re.sub(
                r"\b(5432|8000|8080|8090|8091|7077)\b", lambda port: str(ports[port[0]]), text.replace("$$", "$")
            )
            text = re.sub(
                r"(?<![\w-])(api-server(?=:)|spark-master|postgres|localhost|0\.0\.0\.0)\b", "127.0.0.1", text
            )
            return re.sub(rf"(?<![\w/])({'|'.join(paths)})\b", lambda path: str(paths[path[0]]), text)

        def process(name, words):
            own = {key: here(value) for key, value in services[name].get("environment", {}).items()}
            return list(map(here, words)), servers.ENV | own | {"AIRFLOW_HOME": str(tmp_path / "airflow")}

        services = json.loads(project)["services"]
        config_file = tmp_path / "deploy/itemcf.toml"
        config_file.write_text(here(config_file.read_text()))
        running.run("migrate", *process("migrate", services["migrate"]["command"]))
        for name in ("spark-master", "spark-worker", "api-server", "dag-processor", "scheduler", "serve"):
            running.start(name, *process(name, services[name]["command"]))
        airflow = servers.Airflow(
            here("http://api-server:8080"), services["api-server"]["environment"]["ADMIN_PASSWORD"], running
        )
        for name in services.keys() - {"migrate"}:
            check, env = process(name, services[name]["healthcheck"]["test"][1:])
            running.wait_until(
                lambda check=check, env=env: not subprocess.run(check, env=env, capture_output=True).returncode, name
            )

        airflow.call("PATCH", "", is_paused=False)
        running.wait_until(lambda: airflow.call("GET", "dagRuns")["dag_runs"], "the nightly run")
        assert airflow.finished(airflow.call("GET", "dagRuns")["dag_runs"][0]["dag_run_id"], 900) == "success"
        token = {"Authorization": f"Bearer {services['serve']['environment']['ITEMCF_TOKEN']}"}
        lookup = here("http://localhost:8000/api/user?id=1")
        running.wait_until(lambda: httpx.get(lookup, headers=token, timeout=60).is_success, "the server's first run")
        assert httpx.get(lookup, timeout=60).status_code == 401
    # Each job is a Spark application, except that calibrate has no tasks on so few users.
    assert len(list((tmp_path / "spark-work").iterdir())) == len(servers.needed_jobs() - {"calibrate"})
    assert_same(table(tmp_path / "shared/store"), table(run(tmp_path, random_events())))
