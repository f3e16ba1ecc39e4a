"""`make bench`: us and the peers in turn, on synthetic data. `make bench ONLY="embedded spark"` runs some parts."""

import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import tomli_w

from benchmarks.interfaces import interfaces
from benchmarks.measuring import (
    ITEMCF,
    SAME_WORK,
    STORE,
    Cost,
    agreement,
    dag_seconds,
    manifest,
    measure,
    ours,
    peer,
    show,
)
from benchmarks.paths import paths
from benchmarks.shapes import FOLDER, csv_of, folder_of
from benchmarks.shop import shop
from itemcf_tasks.lookup import Store
from itemcf_tasks.orchestration.processes import free_port
from itemcf_tasks.orchestration.stack import Stack, shipped
from itemcf_tasks.settings import MEASURES
from tests import servers

TURNS = 3
SPARK = ["--engine", "spark", "--master", "local[2]"]


@cache
def peer_cost(name: str, shape: str) -> Cost:
    cost = peer(name, csv_of(shape))
    show(f"{shape}, {name}", cost)
    return cost


def check(name: str) -> str:
    shared, equal = agreement(name)
    if shared < 0.95:  # ties at the 100th neighbour and at the 10th item are each library's to break
        sys.exit(f"{name} agrees on only {shared:.1%} of the recommendations")
    return f"{shared:.2%} of rows agree, {equal:.2%} of those in score"


def embedded() -> None:
    """The peer, the same work and the default profile take turns, because the machine's speed drifts."""
    for shape, bar in (("movies-1M", 1.5), ("movies-25M", 4), ("shop-20M", 3.5)):
        turns = []
        for _ in range(TURNS):
            theirs = peer("similaripy", csv_of(shape))
            default = ours(csv_of(shape), work={})
            of_default = _jobs(), _written()
            turns.append((theirs, ours(csv_of(shape)), default))
        theirs, same, default = (statistics.median_low(costs) for costs in zip(*turns, strict=True))
        show(
            f"{shape}, similaripy", theirs, "turns: " + ", ".join(f"{a.seconds / b.seconds:.2f}x" for a, b, _ in turns)
        )
        show(f"{shape}, the same work", same, _against(theirs, same, bar), check("similaripy"))
        show("", _jobs(), _written())
        show(f"{shape}, default profile", default, _against(theirs, default, None if shape == "movies-1M" else 2))
        show("", *of_default)
        if shape == "movies-25M":
            show("", f"{peer_cost('als', shape).seconds / default.seconds:.2f}x implicit's ALS (bar 4x)")


def _against(theirs: Cost, mine: Cost, bar: float | None) -> str:
    of_bar = f" (bar {bar}x)" if bar else ""
    return f"{theirs.seconds / mine.seconds:.2f}x{of_bar} in {mine.memory / theirs.memory:.2f} of its memory"


def _jobs() -> dict[str, float]:
    seconds = {job: facts["seconds"] for job, facts in manifest()["facts"]["jobs"].items()}
    return seconds | {"publish": manifest()["seconds"]}


def _written() -> str:
    work, runs = (
        sum(path.stat().st_size for path in (STORE / part).rglob("*") if path.is_file()) / 1e9
        for part in ("work", "runs")
    )
    return f"{work:.2f} GB of work, {runs:.2f} GB published"


def variants() -> None:
    cases = {
        name: ("", ["-s", name], SAME_WORK)
        for name in MEASURES
        if name not in ("SIMILARITY_COSINE", "SIMILARITY_DAMPED")
    }
    cases |= {"boolean": ("", ["-b"], SAME_WORK)}
    cases |= {variant: (variant, [], SAME_WORK) for variant in ("text-ids", "by-time")}
    files = {variant: csv_of("movies-25M", variant) for variant, _, _ in cases.values()}
    show("movies-25M, cosine", cosine := ours(files[""], repeats=3))
    for name, (variant, flags, work) in cases.items():
        ours(csv_of("movies-1M"), *flags, work=work)  # compiles the measure
        cost = ours(files[variant], *flags, work=work)
        show(f"movies-25M, {name}", cost, f"{cost.seconds / cosine.seconds:.2f} of cosine (bar 1.5)")


def spark() -> None:
    theirs, mine = peer_cost("replay", "movies-1M"), ours(csv_of("movies-1M"), *SPARK)
    shared = f"{agreement('replay')[0]:.1%} of rows agree (its scores leave out the user's ratings)"
    show(
        "movies-1M, Spark local[2]",
        f"{mine.seconds:.1f} s",
        f"{theirs.seconds / mine.seconds:.1f}x RePlay (bar 5x)",
        shared,
    )
    theirs, mine = (
        peer("similaripy", csv_of("movies-25M")),
        ours(csv_of("movies-25M"), *SPARK, "--conf", "spark.driver.memory=1g"),
    )
    show(
        "movies-25M, Spark local[2], 1 GB heap",
        f"{mine.seconds:.1f} s",
        f"{mine.seconds / theirs.seconds:.2f} of similaripy's time (bar 4)",
    )


def dag() -> None:
    theirs = peer_cost("replay", "movies-1M")
    shared = {"input": str(csv_of("movies-1M")), "settings": SAME_WORK}
    recommenders = {name: {"store": name, "spark": {"connection": name}} for name in ("connect", "submit")}
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        (config := Path(folder, "itemcf.toml")).write_text(tomli_w.dumps(shared | {"recommenders": recommenders}))
        env = {"AIRFLOW_CONN_SUBMIT": json.dumps({"conn_type": "spark", "host": "local[2]"})}
        with Stack(Path(folder, "airflow"), config, free_port(), env) as stack:
            stack.start_spark()
            stack.start_airflow()
            for name, note in (("connect", "first run"), ("connect", "warm; bar 18x"), ("submit", "bar 2.5x")):
                shutil.rmtree(Path(folder, name), ignore_errors=True)
                seconds = dag_seconds(servers.Airflow(stack.url, stack.password, stack, name))
                show(
                    f"movies-1M, DAG, Spark {name}",
                    f"{seconds:.1f} s",
                    f"{theirs.seconds / seconds:.2f}x RePlay ({note})",
                )


def latency() -> None:
    show("itemcf --help", f"{measure([ITEMCF, '--help'], repeats=5).seconds:.3f} s (bar 0.3)")
    show("itemcf run --help", f"{measure([ITEMCF, 'run', '--help'], repeats=5).seconds:.3f} s")
    scripts = (["-c", "from airflow.sdk import DAG"], [shipped("dags") / "itemcf_dag.py"])
    bare, parsed = (measure([sys.executable, *script], repeats=5).seconds for script in scripts)
    show("parsing the DAG", f"{parsed - bare:.3f} s over importing Airflow (bar 0.3)")
    with tempfile.TemporaryDirectory() as empty:
        cold, warm = (ours(csv_of("movies-1M"), work={}, env={"ITEMCF_CACHE": empty}).seconds for _ in range(2))
    show("compiling", f"{cold - warm:.1f} s (bar 30)")
    show("shop-20M, default profile", ours(csv_of("shop-20M"), work={}))
    store, draw = Store(STORE), random.Random(1)
    items = [found.item for found in store.recommend(1)]
    calls = {
        "a user (bar 20 ms)": lambda: store.recommend(draw.randrange(1, 2_000_000)),
        "an item": lambda: store.similar(draw.choice(items)),
        "a basket": lambda: store.for_basket(draw.sample(items, 3)),
    }
    for name, call in calls.items():
        times = []
        for _ in range(200):
            started = time.perf_counter()
            assert call()
            times.append(1000 * (time.perf_counter() - started))
        show(
            f"look-up among 2M users, {name}",
            f"median {statistics.median(times):.1f} ms",
            f"95%: {sorted(times)[189]:.1f} ms",
        )


def growth() -> None:
    """With the address space capped at 4 GB."""
    parts = folder_of("movies-25M", 16)
    inputs = {
        "movies-2.5M": csv_of("movies-2.5M"),
        "movies-25M": csv_of("movies-25M"),
        "movies-100M": parts / "part-00[0-3].csv",
        "movies-400M": parts,
    }
    cases = [(name, path, SAME_WORK) for name, path in inputs.items()]
    for name, path, work in [*cases, ("shop-20M, skewed, default profile", csv_of("shop-20M", "skewed"), {})]:
        cost = ours(path, work=work, cap=4 * 10**9)
        counters = manifest()["counters"]
        show(name, cost, f"{counters['RATINGS']:.3g} ratings, {counters['COOCCURRENCES']:.3g} pairs", _written())
        show("", _jobs())


def workers() -> None:
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as logs, servers.spark_cluster(Path(logs), count) as (master, _):
            cost = ours(csv_of("movies-25M"), "--master", master, env={"SPARK_LOCAL_IP": "127.0.0.1"})
        pairwise = manifest()["facts"]["jobs"]["pairwiseSimilarity"]["seconds"]
        show(
            f"movies-25M, {count} one-core Spark workers",
            f"{cost.seconds:.1f} s",
            f"pairwiseSimilarity {pairwise:.1f} s",
        )


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (embedded, shop, variants, spark, dag, latency, growth, workers, paths, interfaces)
    }
    print(f"Synthetic data, {len(os.sched_getaffinity(0))} cores.")
    # These compile the kernels, which is timed on its own.
    ours(csv_of("movies-1M"))
    ours(csv_of("movies-1M"), work={})
    for name in sys.argv[1:] or parts:
        parts[name]()
