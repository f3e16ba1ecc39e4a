"""A clean clone, a built wheel and a git URL, each used from outside the checkout."""

import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from itemcf_tasks.orchestration.processes import Services, free_port
from itemcf_tasks.orchestration.sample import write_sample
from tests import servers
from tests.test_manual import ROOT, commands

pytestmark = pytest.mark.slow
ENV = {name: value for name, value in os.environ.items() if not re.match("PYTHONPATH|PYSPARK|MAKE|AIRFLOW", name)}
ENV["PATH"] = os.pathsep.join(part for part in ENV["PATH"].split(os.pathsep) if not part.startswith(sys.prefix))
NO_JAVA = {"JAVA_HOME": "/nowhere"}


def call(*command, cwd, ok=True, env=None):
    done = subprocess.run(command, cwd=cwd, env=ENV | (env or {}), capture_output=True, text=True)
    assert (done.returncode == 0) == ok, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "."],
    ):
        call("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone):
    call(sys.executable, "-m", "build", "--wheel", cwd=clone)
    return next(clone.glob("dist/*.whl"))


def install(folder, clone, requirement):
    call(sys.executable, "-m", "venv", "env", cwd=folder)
    call(
        folder / "env/bin/pip", "install", "--quiet", "--constraint", clone / "constraints.txt", requirement, cwd=clone
    )
    return folder / "env/bin"


def assert_demo_ran(printed, engine):
    assert f"on a synthetic sample, on {engine}" in printed and "because they liked" in printed
    assert set(re.findall(r"(\w+) +success", printed)) == servers.needed_jobs(catalog="titles.csv")


def test_the_readmes_commands_in_a_clean_clone(clone, tmp_path, java):
    demo, test, pip, *ours = commands("README.md")
    assert test == ["make", "test"]  # which CI runs itself
    assert_demo_ran(call(*demo, cwd=clone, env={"PYTHON": os.path.realpath(sys.executable)}), "local Spark")
    assert pip[:2] == ["pip", "install"]
    programs = install(tmp_path, clone, *pip[2:])
    write_sample(tmp_path)
    for words in ours:
        call(programs / words[0], *words[1:], cwd=tmp_path, env=NO_JAVA)
    assert len((tmp_path / "recommendations.csv").read_text().splitlines()) == 6001
    assert "itemcf[airflow]" in call(programs / "itemcf", "up", cwd=tmp_path, ok=False)
    assert "itemcf[spark]" in call(programs / "itemcf", *ours[0][1:], "--engine", "spark", cwd=tmp_path, ok=False)
    assert "itemcf[postgres]" in call(
        programs / "itemcf", "export", "store", "--to", "postgresql:///", cwd=tmp_path, ok=False
    )


@pytest.fixture(scope="module")
def with_airflow(clone, tmp_path_factory):
    return install(tmp_path_factory.mktemp("installed"), clone, f"itemcf[airflow] @ git+file://localhost{clone}")


@pytest.mark.parametrize("origin", ["git URL", "wheel"])
def test_demo_and_up_once_installed(with_airflow, origin, wheel, tmp_path, java):
    programs = with_airflow
    if origin == "wheel":  # over the other, which spares installing Airflow again
        call(programs / "pip", "install", "--quiet", "--force-reinstall", "--no-deps", wheel, cwd=tmp_path)
    printed = call(programs / "itemcf", "demo", cwd=tmp_path, env=NO_JAVA)
    assert "There is no Java 17+" in printed
    assert_demo_ran(printed, "the embedded engine")
    on_spark = ["run", "itemcf-demo/data/ratings.csv", "-o", "store", "--engine", "spark"]
    assert "needs Java 17" in call(programs / "itemcf", *on_spark, cwd=tmp_path, ok=False, env=NO_JAVA)
    (tmp_path / "own.toml").write_text('store = "store"')
    refused = call(programs / "itemcf", "up", "--config", "own.toml", cwd=tmp_path, ok=False, env=NO_JAVA)
    assert 'set engine = "embedded"' in refused

    with Services(tmp_path) as services:
        up, log = (
            services.start("up", [programs / "itemcf", "up", "--port", str(free_port())], ENV),
            tmp_path / "up.log",
        )
        services.wait_until(lambda: "Ctrl-C" in log.read_text(), "the address")
        url, password = re.search(r"at (\S+) .* password: (\S+)", log.read_text()).groups()
        airflow = servers.Airflow(url, password, services)
        services.wait_until(lambda: airflow.call("GET", "dagRuns")["dag_runs"], "the nightly run")
        assert airflow.finished(airflow.call("GET", "dagRuns")["dag_runs"][0]["dag_run_id"]) == "success"
        page = airflow.client.get("/itemcf/dags/itemcf/user", params={"id": 1}, follow_redirects=True)
        assert page.is_success and "The " in page.text

        family = servers.family(up.pid)
        pids = {process.pid for process in family}
        listening = [c.laddr for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in pids]
        assert len(listening) >= 2 and {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
        for name in ("", "secrets.json", "passwords.json", "airflow.cfg", "airflow.db"):
            assert (tmp_path / "itemcf-home" / name).stat().st_mode & 0o077 == 0
        address = "sc://localhost:" + re.search(r"binding.port=(\d+)", servers.commands(up.pid))[1]
        assert "UNAUTHENTICATED" in call(programs / "itemcf", *on_spark, "--master", address, cwd=tmp_path, ok=False)

        def processors():
            return [
                child for child in psutil.Process(up.pid).children() if "dag-processor" in " ".join(child.cmdline())
            ]

        (stopped,) = processors()
        stopped.terminate()
        services.wait_until(lambda: "dag-processor stopped" in log.read_text(), "the restart")
        services.wait_until(lambda: processors() not in ([], [stopped]), "the new process")
        family += servers.family(up.pid)

        up.send_signal(signal.SIGINT)
        assert up.wait(90) == 0
        services.wait_until(lambda: not servers.alive(family), "every process to end", 15)
