"""Kills, a full disk, runs that race, and an object store."""

import json
import random
import shutil
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from itemcf_tasks.errors import DamagedFileError
from itemcf_tasks.lookup import Store
from itemcf_tasks.orchestration.processes import end_tree
from itemcf_tasks.store import files
from tests import servers
from tests.support import ITEMCF, assert_same, itemcf, manifest, random_events, run, runs, table, write

pytestmark = pytest.mark.slow
FLAGS = ["--memory", "2MB"]


class Case:
    """A store that serves an old run, and the input of a new one."""

    def __init__(self, folder):
        events = random_events(users=1500, items=300, count=30_000)
        self.ratings = write(folder / "ratings.csv", events)
        itemcf("run", self.ratings, "-o", folder / "old", "--as-of", "2026-01-08", *FLAGS)
        self.template, self.old, self.new = folder / "old", table(folder / "old"), table(run(folder, events, *FLAGS))
        self.jobs = list(manifest(folder / "store")["facts"]["jobs"])  # All that run before publish.

    def command(self, store):
        shutil.copytree(self.template, store, symlinks=True)
        return [*ITEMCF, "run", self.ratings, "-o", store, *FLAGS]

    def served(self, store):
        """Whole and one of the two, both for our readers and for those who follow the link."""
        assert table(store) in (self.old, self.new)
        served = Store(store).run()  # once, as another may be published at any moment
        rows = table(served.output.folder)
        assert rows in (self.old, self.new)
        assert [found.item for found in served.recommend(7)] == [row[1] for row in rows if row[0] == 7]
        return "old" if rows == self.old else "new"

    def resume(self, store):
        ran = itemcf("run", self.ratings, "-o", store, *FLAGS)
        assert self.served(store) == "new" and table(store) == self.new
        return ran


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("case"))


def test_killed_at_random_moments(case, tmp_path):
    draw, unfinished, outcomes = random.Random(4), set(), set()
    for attempt in range(50):
        store = tmp_path / f"store-{attempt}"
        before = len(list(case.template.glob("work/*/*/*/manifest.json")))
        with subprocess.Popen(
            case.command(store), stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
        ) as process:
            # Counted from a job's start, since a clock alone would mostly hit Python's start-up.
            job = draw.choice([*case.jobs, *["publish"] * 5])
            next(line for line in process.stderr if line.rstrip().endswith(f"] {job}"))
            time.sleep(draw.random() ** 2 * (0.5 if job in ("readRatings", "publish") else 0.05))
            process.kill()
        outcomes.add(case.served(store))
        committed = len(list(store.glob("work/*/*/*/manifest.json"))) - before
        redone = case.resume(store).jobs(reused=False)
        assert len([job for job in redone if job != "publish"]) == len(case.jobs) - committed
        unfinished.add(len(redone))
        shutil.rmtree(store)
    assert len(unfinished) > 6 and "old" in outcomes


def test_a_few_of_the_kills_and_flips_of_make_test_damage():
    subprocess.run([sys.executable, "-m", "tests.kills_and_flips", "15", "15"], check=True)


def test_a_full_disk(case, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        case.command(disk / "store")
        empty = shutil.disk_usage(disk).free
        case.resume(disk / "store")
        needed = empty - shutil.disk_usage(disk).free
        for room in (0, *(int(needed * share) for share in (0.1, 0.3, 0.5, 0.7, 0.9)), needed - 8192, needed - 4096):
            shutil.rmtree(disk / "store")
            case.command(disk / "store")
            (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room))
            assert "No space left" in itemcf("run", case.ratings, "-o", disk / "store", *FLAGS, ok=False).err
            case.served(disk / "store")
            (disk / "ballast").unlink()
            case.resume(disk / "store")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("other", [[], ["--as-of", "2026-01-09"]], ids=["the same run", "an older date"])
def test_runs_at_once_on_one_store(case, tmp_path, other):
    for attempt in range(3):
        store = tmp_path / f"store-{attempt}"
        command = case.command(store)
        processes = [subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL) for flags in ([], other, [])]
        while any(process.poll() is None for process in processes):
            assert other or case.served(store)
            time.sleep(0.05)
        assert [process.returncode for process in processes] == [0, 0, 0]
        assert case.served(store) == "new" and table(store) == case.new
        assert len(runs(store)) == 2 + bool(other)


def test_input_and_store_on_s3(bucket, tmp_path):
    def upload(name, rows):
        with bucket.open_output_stream(f"bucket/in/{name}") as sink:  # which compresses by the name
            sink.write(write(tmp_path / "upload", rows).read_bytes())

    events, store = random_events(), "s3://bucket/store"
    upload("a.csv", events[:500])
    upload("b.csv.gz", events[500:])
    upload("_SUCCESS", [["done"]])
    itemcf("run", "s3://bucket/in/*.csv*", "-o", store, "--as-of", "2026-01-08", "--memory", "64KB")
    itemcf("run", "s3://bucket/in", "-o", store, "--memory", "64KB")
    expected = run(tmp_path, events)
    itemcf("verify", store)
    folder = json.loads(bucket.open_input_file("bucket/store/latest.json").read())["folder"]
    rows = pq.read_table(f"bucket/store/{folder}/recommendations", filesystem=bucket).to_pylist()
    assert_same(sorted((tuple(row.values()) for row in rows), key=lambda row: (row[0], row[3])), table(expected))
    assert Store(store).recommend(3) == Store(expected).recommend(3)
    assert itemcf("run", "s3://bucket/in", "-o", store, "--memory", "64KB").jobs(reused=False) == []
    upload("a.csv", events[:500][::-1])  # the same size, perhaps in the same second
    assert "readRatings" in itemcf("run", "s3://bucket/in", "-o", store, "--memory", "64KB").jobs(reused=False)
    itemcf("rollback", store, "--as-of", "2026-01-08")
    assert [entry["day"] for entry in runs(store) if entry["latest"]] == ["2026-01-08"]

    [part, *_] = bucket.get_file_info(fs.FileSelector(f"bucket/store/{folder}/lookup"))
    content = bytearray(bucket.open_input_file(part.path).read())
    content[len(content) // 2] ^= 1
    with bucket.open_output_stream(part.path) as sink:
        sink.write(content)
    assert f"s3://{part.path} is damaged" in itemcf("verify", store, ok=False).out
    with pytest.raises(DamagedFileError):
        files.open_file(f"s3://{part.path}", whole=True)


GATED = """
import os, time
from itemcf_tasks.measures import Cosine

class Gated(Cosine):
    def constants(self, num_users):
        import itemcf_tasks
        with open({folder!r} + f"/arrived-{{os.getpid()}}", "w") as file:
            file.write(itemcf_tasks.__file__)
        while not os.path.exists({folder!r} + "/open"):
            time.sleep(0.1)
        return super().constants(num_users)
"""


def test_a_spark_cluster_equals_embedded_also_when_a_worker_is_killed(case, tmp_path, java):
    flags = ["--profile", "mahout", "--scoring", "sum", "--memory", "2MB"]
    itemcf("run", case.ratings, "-o", tmp_path / "embedded", *flags, "-s", "SIMILARITY_COSINE")
    with servers.spark_cluster(tmp_path / "logs", 2) as (master, cluster):
        for name in ("calm", "killed"):
            (folder := tmp_path / name).mkdir()
            (folder / "gated.py").write_text(GATED.format(folder=str(folder)))
            command = [
                *ITEMCF,
                "run",
                case.ratings,
                "-o",
                folder / "store",
                *flags,
                "-s",
                "gated.Gated",
                "--master",
                master,
            ]
            driver = cluster.start(
                name, command, servers.ENV | {"PYTHONPATH": str(folder), "PYSPARK_PYTHON": sys.executable}
            )
            cluster.wait_until(lambda folder=folder: len(list(folder.glob("arrived-*"))) == 2, "both workers' tasks")
            if name == "killed":
                end_tree(cluster.running.pop("worker-0").pid, grace=0)
            (folder / "open").touch()
            assert driver.wait(300) == 0
            assert len(list(folder.glob("store/work/toUserVectors/*/*/users-*"))) > 2
            assert all(".zip/" in path.read_text() for path in folder.glob("arrived-*") if path.stat().st_size)
            assert_same(table(folder / "store"), table(tmp_path / "embedded"))
        assert "Lost executor" in (cluster.logs / "killed.log").read_text()
