"""`itemcf demo` and `itemcf up`."""

import signal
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
from itemcf_tasks.settings.config import absolute

STATES = (
    "SELECT task_id, state, duration FROM task_instance WHERE run_id = (SELECT run_id FROM dag_run ORDER BY id DESC)"
)


def demo(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("--home", default="itemcf-demo", metavar="FOLDER", help="Where to work. Default: itemcf-demo.")
    parser.add_argument("--engine", choices=("embedded", "spark"), help="Default: spark, where there is Java.")
    options = parser.parse(arguments)
    home, engine = _prepare(options.home), options.engine or _usable_engine()
    with Stack(home, _write_config(home / "demo.toml", [], engine, retries=0), free_port()) as stack:
        where = "local Spark" if engine == "spark" else "the embedded engine"
        say(f"Running the DAG once on a synthetic sample, on {where}.")
        if engine == "spark":
            stack.start_spark()
        stack.prepare()
        earlier, shown = stack.query("SELECT max(id) FROM dag_run"), set[str]()
        test = stack.start("dag", [*AIRFLOW, "dags", "test", "itemcf"], stack.env)

        def is_over() -> bool:
            status = test.poll()
            for task, state, seconds in (
                stack.query(STATES) if stack.query("SELECT max(id) FROM dag_run") != earlier else []
            ):
                if state in ("success", "skipped", "failed", "upstream_failed") and task not in shown:
                    print(f"  {task:<24}{state:<10}{seconds or 0:5.1f} s", flush=True)
                    shown.add(task)
            return status is not None

        stack.wait_until(is_over, "the DAG", seconds=1800)
        if test.returncode:
            raise ItemcfError(f"the DAG failed: see {stack.logs}/dag.log")
    _show_some(home / "store")


def _show_some(store: Path) -> None:
    from itemcf_tasks.lookup import Store

    run, rows = Store(store).run(), []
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
    home = _prepare(options.home)
    config_file = Path(options.config or home / "itemcf.toml")
    inputs = [absolute(path) for path in options.input]
    if not options.config and not config_file.exists():
        _write_config(config_file, inputs, _usable_engine(), schedule="0 2 * * *")
    with Stack(home, config_file, options.port) as stack:
        if inputs and all(deployment.input != inputs for deployment in stack.deployments.values()):
            raise ItemcfError(f"{config_file} names another input: edit it, or choose a new --home")
        if has_java():
            stack.start_spark()
        elif any(each.engine != "embedded" for each in stack.without_connection()):
            raise ItemcfError(f'Spark needs Java 17+: install a JRE, or set engine = "embedded" in {config_file}')
        say("Starting Airflow; the first time takes half a minute.")
        try:
            stack.start_airflow()
            wanted = {(name,) for name in stack.deployments}
            stack.wait_until(lambda: wanted <= set(stack.query("SELECT dag_id FROM dag")), "the DAG to be parsed")
            print(f"Airflow is at {stack.url}  user: {USER}  password: {stack.password}")
            print(
                f"The configuration is {config_file}, and the logs are in {stack.logs}. Ctrl-C stops it all.",
                flush=True,
            )
            stack.wait_until(lambda: False, "Ctrl-C", seconds=float("inf"))
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C would leave servers behind
            say("Stopping.")


def _prepare(home: str) -> Path:
    if not find_spec("airflow"):
        raise ItemcfError("this command needs the airflow extra: install itemcf again as 'itemcf[airflow]'")
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    Path(home).mkdir(mode=0o700, parents=True, exist_ok=True)
    return Path(absolute(home))


def _usable_engine() -> str:
    if has_java():
        return "spark"
    say("There is no Java 17+, so the embedded engine is used. For Spark, install a JRE (default-jre-headless).")
    return "embedded"


def _write_config(path: Path, inputs: list[str], engine: str, **more: Any) -> Path:
    config = {"input": inputs, "store": "store", "data_folder": "data", "engine": engine, **more}
    if not inputs:
        write_sample(path.parent / "data")
        config |= {"input": ["data/ratings.csv"], "settings": {"catalog": "data/titles.csv", "min_rating": 3.5}}
    path.write_text(tomli_w.dumps(config))
    return path
