"""`make bench-serving`: look-ups in Python and over HTTP, on a store of shop-20M with a year of ledger. Needs wrk."""

import argparse
import os
import re
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import cycle
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.measuring import show
from benchmarks.shapes import FOLDER, csv_of
from itemcf_tasks import Store
from itemcf_tasks.orchestration.processes import free_port
from itemcf_tasks.store import ledger

ITEMCF = [sys.executable, "-m", "itemcf_tasks"]
GENRES = 20
REQUESTS = 20_000
CONNECTIONS = 16
# wrk sends the lines of a file in turn.
WRK_SCRIPT = """
local paths, position = {}, 0
function init(arguments)
  for line in io.lines(arguments[1]) do paths[#paths + 1] = wrk.format("GET", line) end
end
function request()
  position = position % #paths + 1
  return paths[position]
end
"""
EMPTY_APP = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()

@app.get("/ready")
async def ready():
    return fastapi.Response()

uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False, proxy_headers=False)
"""


class Bench:
    def __init__(self, shape: str) -> None:
        self.folder = FOLDER / "serving" / shape
        self.store = self.folder / "store"
        self._ratings = csv_of(shape)
        self._catalog = self.folder / "catalog.csv"

    def build(self) -> None:
        """The year's earlier entries all point to the one run, as only their number matters."""
        if not self._catalog.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            options = pa.csv.ConvertOptions(include_columns=["item"])
            items = pa.csv.read_csv(self._ratings, convert_options=options)["item"].unique().to_pylist()
            titles = [f"Product {item}" for item in items]
            genres = [f"g{item % GENRES}" for item in items]
            pa.csv.write_csv(pa.table({"item": items, "title": titles, "genres": genres}), self._catalog)
        self.publish(count=10)
        served = ledger.choose(str(self.store))
        for days in range(len(ledger.read(str(self.store))), 365):
            earlier = {name: getattr(served, name) - timedelta(days) for name in ("day", "cutoff", "started")}
            ledger.add(str(self.store), served.model_copy(update=earlier | {"run": f"{days:016x}"}))

    def publish(self, count: int) -> None:
        """If the store has this run already, that only enters it in the ledger again."""
        flags = ["--output", self.store, "--catalog", self._catalog, "--num-recommendations", str(count)]
        subprocess.run([*ITEMCF, "run", self._ratings, *flags], check=True, capture_output=True)

    def requests(self) -> list[dict]:
        """Users are drawn evenly, and their three recent items in proportion to the items' events."""
        draw = np.random.default_rng(0)
        events = pa.csv.read_csv(self._ratings, convert_options=pa.csv.ConvertOptions(include_columns=["user", "item"]))
        users = draw.choice(events["user"].unique().to_numpy(), REQUESTS).tolist()
        recent = draw.choice(events["item"].to_numpy(), (REQUESTS, 3)).tolist()
        genres = draw.integers(GENRES, size=REQUESTS).tolist()
        return [
            {"id": user, "recent": items, "genre": f"g{genre}"}
            for user, items, genre in zip(users, recent, genres, strict=True)
        ]


def measure_python(bench: Bench, requests: list[dict]) -> None:
    store = Store(bench.store)
    calls: dict[str, Callable[[dict], object]] = {
        "a stored list": lambda ask: store.recommend(ask["id"]),
        "with recent": lambda ask: store.recommend(ask["id"], recent=ask["recent"]),
        "with recent and a filter": lambda ask: store.recommend(
            ask["id"], recent=ask["recent"], only={"genres": ask["genre"]}
        ),
        "a basket": lambda ask: store.for_basket(ask["recent"]),
        "ten neighbours": lambda ask: store.similar(ask["recent"][0], 10),
    }
    for label, call in calls.items():
        wall = []
        cpu = []
        for request in requests:
            cpu_start = time.thread_time()
            wall_start = time.perf_counter()
            call(request)
            wall.append(time.perf_counter() - wall_start)
            cpu.append(time.thread_time() - cpu_start)
        median, p99 = 1000 * np.percentile(wall, [50, 99])
        show(f"Python, {label}", f"median {median:.3f} ms", f"p99 {p99:.3f} ms", f"CPU {1000 * np.median(cpu):.3f} ms")


@contextmanager
def listening(command: list) -> Iterator[tuple[str, int]]:
    """The address and the process id of a server. The command ends where its port goes."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    environment = {name: value for name, value in os.environ.items() if name != "ITEMCF_TOKEN"}
    with subprocess.Popen([*command, str(port)], env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_ready(url):
                if server.poll() is not None:
                    sys.exit(f"{command} has stopped")
                time.sleep(0.2)
            yield url, server.pid
        finally:
            server.terminate()


def _is_ready(url: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"{url}/ready"):
        return True
    return False


def _processes(pid: int) -> list[psutil.Process]:
    return [psutil.Process(pid), *psutil.Process(pid).children()]


def _cpu_seconds(pid: int) -> float:
    return sum(process.cpu_times().user + process.cpu_times().system for process in _processes(pid))


def wrk(label: str, server: tuple[str, int], paths: list[str], folder: Path, seconds: int) -> None:
    url, pid = server
    (folder / "paths.txt").write_text("\n".join(paths) + "\n")
    (folder / "paths.lua").write_text(WRK_SCRIPT)
    flags = ["--threads=1", f"--connections={CONNECTIONS}", f"--duration={seconds}s", "--latency", "--script=paths.lua"]
    cpu_start = _cpu_seconds(pid)
    said = subprocess.run(
        ["wrk", *flags, url, "--", "paths.txt"], cwd=folder, capture_output=True, text=True, check=True
    )
    cpu = _cpu_seconds(pid) - cpu_start
    answered = int(re.search(r"(\d+) requests in", said.stdout)[1])
    rate = float(re.search(r"Requests/sec:\s+(\S+)", said.stdout)[1])
    p99 = re.search(r"99%\s+(\S+)", said.stdout)[1]
    errors = re.findall(r"Socket errors.*|Non-2xx.*", said.stdout)
    cost = f"CPU {1000 * cpu / max(answered, 1):.3f} ms each"
    show(f"HTTP, {label}", f"{rate:,.0f} a second", f"p99 {p99}", cost, "; ".join(errors) or "no errors")


@contextmanager
def publishing(bench: Bench) -> Iterator[None]:
    """Publish two runs in turn, every few seconds."""
    stopped = threading.Event()

    def publish_in_turn() -> None:
        for count in cycle([12, 10]):
            bench.publish(count)
            if stopped.wait(4):
                return

    thread = threading.Thread(target=publish_in_turn)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def measure_http(bench: Bench, requests: list[dict], seconds: int) -> None:
    stored = [f"/api/user?id={ask['id']}" for ask in requests]
    recent = [f"/api/user?{urlencode({'id': ask['id'], 'recent': ask['recent']}, doseq=True)}" for ask in requests]
    filtered = [f"{path}&only=genres%3D{ask['genre']}" for path, ask in zip(recent, requests, strict=True)]
    for count in (12, 10):
        bench.publish(count)
    with listening([sys.executable, "-c", EMPTY_APP]) as server:
        wrk("FastAPI's empty route", server, ["/ready"], bench.folder, seconds)
    for workers in (1, 2):
        print(f"itemcf serve --workers {workers}")
        with listening([*ITEMCF, "serve", bench.store, "--workers", str(workers), "--port"]) as server:
            # Every worker must have loaded the run, and the first use of each filter takes a pass over the catalogue.
            wrk("warming up", server, filtered, bench.folder, seconds)
            wrk("stored lists", server, stored, bench.folder, seconds)
            wrk("with recent", server, recent, bench.folder, seconds)
            wrk("with recent and a filter", server, filtered, bench.folder, seconds)
            memory = [process.memory_info() for process in _processes(server[1])]
            show("Memory, beside the mapped files", f"{sum(each.rss - each.shared for each in memory) / 1e9:.2f} GB")
            with publishing(bench):
                wrk("stored lists, while runs are published", server, stored, bench.folder, 3 * seconds)
            with urllib.request.urlopen(f"{server[0]}/metrics") as answer:
                loaded = re.search(r"^itemcf_runs_loaded_total (\d+)", answer.read().decode(), re.MULTILINE)[1]
            show("Runs that a worker loaded", loaded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["python", "http"], metavar="python|http")
    parser.add_argument("--shape", default="shop-20M")
    parser.add_argument("--seconds", type=int, default=10, help="Of each run of wrk.")
    options = parser.parse_args()
    bench = Bench(options.shape)
    bench.build()
    requests = bench.requests()
    if "python" in options.parts:
        measure_python(bench, requests)
    if "http" in options.parts:
        measure_http(bench, requests, options.seconds)


if __name__ == "__main__":
    main()
