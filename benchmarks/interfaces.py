"""One shop's run through every interface, small and large: text ids, three event types, repeats, and four rules."""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx
import tomli_w

from benchmarks import shop
from benchmarks.measuring import ITEMCF, dag_seconds, measure, show
from benchmarks.shapes import FOLDER
from itemcf_tasks.lookup import Store
from itemcf_tasks.orchestration.processes import Services, free_port
from itemcf_tasks.orchestration.stack import Stack
from tests import servers

SIZES = {"100k": 0.01, "10M": 1}
FIT_A_FRAME = """
import sys, pandas, itemcf_tasks
itemcf_tasks.fit(pandas.read_csv(sys.argv[1], engine="pyarrow"), config=sys.argv[2])
"""


def interfaces() -> None:
    for size, share in SIZES.items():
        _, events, catalogue = shop.files(size, share)
        with tempfile.TemporaryDirectory(dir=FOLDER) as name:
            folder = Path(name)
            store = folder / "store"
            config = folder / "itemcf.toml"
            settings = {"catalog": str(catalogue), "target_event": "buy", **shop.RULES}
            config.write_text(tomli_w.dumps({"input": str(events), "store": str(store), "settings": settings}))
            show(f"{size}, itemcf run", measure([ITEMCF, "run", "--config", config], fresh=store))
            show(f"{size}, pandas and fit", measure([sys.executable, "-c", FIT_A_FRAME, events, config], fresh=store))
            _commands(size, store, config)
            _server(size, store)
            _airflow(size, store, config)


def _commands(size: str, store: Path, config: Path) -> None:
    [user] = Store(store).run().some_users(1)
    commands = {
        "recommend": ["recommend", store, user],
        "export to CSV": ["export", store, "--to", store.with_name("out.csv")],
        "export to SQLite": ["export", store, "--to", f"sqlite:///{store.with_name('out.db')}"],
        "verify": ["verify", store],
        "evaluate": ["evaluate", "--config", config],
    }
    for name, arguments in commands.items():
        show(f"{size}, {name}", measure([ITEMCF, *arguments]))


def _server(size: str, store: Path) -> None:
    port = free_port()
    user, item = _user_and_item(store)
    with Services(store.with_name("logs")) as services, httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:
        started = time.perf_counter()
        services.start("serve", [ITEMCF, "serve", str(store), "--port", str(port)], servers.ENV)
        services.wait_until(lambda: servers.succeeds(lambda: client.get("/ready").raise_for_status()), "the server")
        show(f"{size}, serve, until ready", f"{time.perf_counter() - started:.2f} s")
        routes = [f"user?id={user}", f"user?id={user}&recent={item}&only=category=c3", f"item?id={item}"]
        for route in routes:
            _show_latency(f"{size}, serve {route}", client, f"/api/{route}")


def _airflow(size: str, store: Path, config: Path) -> None:
    with Stack(store.with_name("airflow"), config, free_port()) as stack:
        stack.start_spark()
        stack.start_airflow()
        airflow = servers.Airflow(stack.url, stack.password, stack)
        for engine in ("embedded", "spark"):
            shutil.rmtree(store)
            show(f"{size}, DAG, {engine}", f"{dag_seconds(airflow, engine=engine):.1f} s")
        user, item = _user_and_item(store)
        for page in ("run", "history", f"user?id={user}", f"item?id={item}", "search?q=sku"):
            _show_latency(f"{size}, explorer {page}", airflow.client, f"/itemcf/dags/itemcf/{page}")


def _user_and_item(store: Path) -> tuple[object, object]:
    run = Store(store).run()
    [user] = run.some_users(1)
    return user, run.recommend(user)[0].item


def _show_latency(label: str, client: httpx.Client, path: str) -> None:
    times = []
    for _ in range(11):
        started = time.perf_counter()
        client.get(path).raise_for_status()
        times.append(1000 * (time.perf_counter() - started))
    show(label, f"first {times[0]:.0f} ms", f"then {statistics.median(times[1:]):.1f} ms")
