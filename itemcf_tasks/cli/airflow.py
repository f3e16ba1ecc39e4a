"""`itemcf demo` and `itemcf up`."""

import os
import re
import signal
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomli_w

from itemcf_tasks.cli.flags import Parser, positive
from itemcf_tasks.cli.report import print_table, say
from itemcf_tasks.engines.java import has_java
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.orchestration.processes import free_port
from itemcf_tasks.orchestration.sample import write_sample
from itemcf_tasks.orchestration.stack import AIRFLOW, USER, Stack
from itemcf_tasks.settings import config
from itemcf_tasks.settings.config import absolute
from itemcf_tasks.settings.inputs import normalise, split_type

NIGHTLY = "0 2 * * *"
FINISHED_TASKS = """
    SELECT task_id, task_instance.state, duration FROM task_instance JOIN dag_run USING (dag_id, run_id)
    WHERE dag_run.id > {last_run} AND task_instance.state IN ('success', 'skipped', 'failed', 'upstream_failed')
    ORDER BY task_instance.end_date
"""


def demo(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("--home", default="itemcf-demo", metavar="FOLDER", help="Where to work. Default: itemcf-demo.")
    parser.add_argument("--engine", choices=("embedded", "spark"), help="Default: spark, where there is Java.")
    options = parser.parse(arguments)
    home = _prepare(options.home)
    engine = options.engine or _usable_engine()
    config_file = home / "demo.toml"
    _write_config(config_file, inputs=[], engine=engine, retries=0)

    with Stack(home, config_file, free_port()) as stack:
        where = "local Spark" if engine == "spark" else "the embedded engine"
        say(f"Running the DAG once on a synthetic sample, on {where}.")
        if engine == "spark":
            stack.start_spark()
        stack.prepare()
        _run_dag_once(stack)
    _show_some_recommendations(home / "store")


def _run_dag_once(stack: Stack) -> None:
    """Run the DAG without a scheduler, and print each task as it ends."""
    [(last_run,)] = stack.query("SELECT coalesce(max(id), 0) FROM dag_run")
    process = stack.start("dag", [*AIRFLOW, "dags", "test", "itemcf"], stack.env)
    shown = set()

    def show_progress() -> bool:
        has_ended = process.poll() is not None
        for task, state, seconds in stack.query(FINISHED_TASKS.format(last_run=last_run)):
            if task not in shown:
                print(f"  {task:<24}{state:<10}{seconds or 0:5.1f} s", flush=True)
                shown.add(task)
        return has_ended

    stack.wait_until(show_progress, "the DAG", seconds=1800)
    if process.returncode != 0:
        raise ItemcfError(f"the DAG failed: see {stack.logs}/dag.log")


def _show_some_recommendations(store: Path) -> None:
    from itemcf_tasks.lookup import Store

    run = Store(store).run()
    rows = []
    for user in run.some_users(3):
        for found in run.recommend(user, 3):
            reason = run.item(found.because) if found.because is not None else None
            rows.append((user, found.rank, found.title, reason.title if reason else "(trending)"))
    print()
    print_table(("user", "rank", "recommendation", "because they liked"), rows)
    print(f"\nThe results are in {store}. `itemcf up` opens Airflow's UI and the explorer.")


def up(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("input", nargs="*", metavar="INPUT", help="Ratings. Default: a synthetic sample.")
    parser.add_argument("--config", type=absolute, metavar="FILE", help="A deployment's TOML file, in place of INPUT.")
    parser.add_argument("--home", default="itemcf-home", metavar="FOLDER", help="Airflow's home. Default: itemcf-home.")
    parser.add_argument("--port", type=positive, default=8080, help="Default: 8080.")
    options = parser.parse(arguments)
    if options.config and options.input:
        parser.error("give INPUT or --config, not both")
    inputs = [normalise(name) for name in options.input]
    _check_inputs_exist(inputs)
    home = _prepare(options.home)
    config_file = Path(options.config) if options.config else _home_config(home, inputs)

    with Stack(home, config_file, options.port) as stack:
        if has_java():
            stack.start_spark()
        elif any(deployment.engine != "embedded" for deployment in stack.without_connection()):
            raise ItemcfError(f'Spark needs Java 17+: install a JRE, or set engine = "embedded" in {config_file}')
        say("Starting Airflow. The first time, this takes half a minute.")
        try:
            _serve(stack, config_file)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C would leave servers behind.
            say("Stopping.")


def _serve(stack: Stack, config_file: Path) -> None:
    def are_dags_parsed() -> bool:
        parsed = {dag_id for (dag_id,) in stack.query("SELECT dag_id FROM dag")}
        return parsed.issuperset(stack.deployments)

    stack.start_airflow()
    stack.wait_until(are_dags_parsed, "the DAG to be parsed")
    print(f"Airflow is at {stack.url}  user: {USER}  password: {stack.password}")
    print(f"The configuration is {config_file}, and the logs are in {stack.logs}. Ctrl-C stops it all.", flush=True)
    while True:
        stack.restart_stopped()
        time.sleep(1)


def _prepare(home: str) -> Path:
    """Create the home, and make every request to stop act like Ctrl-C, so that the servers are stopped too."""
    if not find_spec("airflow"):
        raise ItemcfError("this command needs the airflow extra: install itemcf again as 'itemcf[airflow]'")
    for request_to_stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(request_to_stop, signal.default_int_handler)
    Path(home).mkdir(mode=0o700, parents=True, exist_ok=True)
    return Path(absolute(home))


def _check_inputs_exist(inputs: list[str]) -> None:
    """Only local paths are checked, because a URI may need Spark or credentials that only the DAG has."""
    from itemcf_tasks.ratings import sources

    for path in inputs:
        if "://" not in path:
            sources.find([path])


def _home_config(home: Path, inputs: list[str]) -> Path:
    """The home's configuration file. It is written on the first start, and again if the input has been corrected."""
    from itemcf_tasks.store import ledger

    path = home / "itemcf.toml"
    if path.exists():
        deployments = config.load(path).values()
        if not inputs or any(deployment.input == inputs for deployment in deployments):
            return path
        if any(ledger.served(ledger.read(each.store)) for each in deployments if each.store):
            raise ItemcfError(
                f"{home} already serves results from another input. To replace them, change `input` in {path}. "
                "To keep both, choose a new --home"
            )
        backup = path.rename(home / f"itemcf-{time.strftime('%Y%m%d-%H%M%S')}.toml")
        say(f"{path} named another input, so it is written again. The previous file is {backup}.")
    _write_config(path, inputs, _usable_engine(), schedule=NIGHTLY)
    return path


def _usable_engine() -> str:
    if has_java():
        return "spark"
    say("There is no Java 17+, so the embedded engine is used. For Spark, install a JRE (default-jre-headless).")
    return "embedded"


def _write_config(path: Path, inputs: list[str], engine: str, **more: Any) -> None:
    """Without inputs, the sample is written beside the file and used."""
    keys = {"input": inputs, "store": "store", "data_folder": "data", "engine": engine, **more}
    if not inputs:
        write_sample(path.parent / "data")
        keys["input"] = ["data/ratings.csv"]
        keys["settings"] = {"catalog": "data/titles.csv", "min_rating": 3.5}
    elif split_type(inputs[0]).place.startswith("/"):
        keys["data_folder"] = _folder_around(split_type(inputs[0]).place)
    path.write_text(tomli_w.dumps(keys))


def _folder_around(path: str) -> str:
    """The folder that holds a file, a folder or a glob's matches, so that the form can name the files beside them."""
    before_wildcard = re.split(r"[*?[]", path)[0]
    folder = os.path.dirname(before_wildcard)
    return path if folder == "/" else folder  # The form is never given the whole file system.
