"""The DAG on a standalone Spark cluster that shares no disk: its input and its store are on a local S3 server.

Run it with `python -m benchmarks.cluster [RATINGS.csv]`. It prints the time, and the requests that the server got.
"""

import json
import re
import sys
import tempfile
import urllib.request
from collections import Counter
from pathlib import Path

import tomli_w
from pyarrow import fs

from benchmarks.measuring import dag_seconds
from benchmarks.shapes import csv_of
from itemcf_tasks.orchestration.processes import free_port
from itemcf_tasks.orchestration.stack import Stack
from tests import servers

WORKERS = 2


def requests_so_far(metrics_port: int) -> Counter[str]:
    """By kind, from SeaweedFS's own counters."""
    with urllib.request.urlopen(f"http://127.0.0.1:{metrics_port}/metrics") as answer:
        text = answer.read().decode()
    counts: Counter[str] = Counter()
    for kind, count in re.findall(r'^SeaweedFS_s3_request_total\{.*type="(\w+)".*\} (\S+)', text, re.MULTILINE):
        counts[kind] += int(float(count))
    return counts


def main(ratings: Path) -> None:
    metrics_port = free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.s3(Path(folder, "s3"), metrics_port) as s3_env,
        servers.spark_cluster(Path(folder, "spark"), WORKERS, s3_env) as (master, _),
    ):
        bucket = fs.S3FileSystem(endpoint_override=s3_env["AWS_ENDPOINT_URL"])
        fs.copy_files(str(ratings), "bucket/ratings.csv", destination_filesystem=bucket)
        config = Path(folder, "itemcf.toml")
        config.write_text(tomli_w.dumps({"input": "s3://bucket/ratings.csv", "store": "s3://bucket/store"}))
        env = {"AIRFLOW_CONN_ITEMCF_SPARK": json.dumps({"conn_type": "spark", "host": master})}
        with Stack(Path(folder, "airflow"), config, free_port(), env) as stack:
            stack.start_airflow()
            airflow = servers.Airflow(stack.url, stack.password, stack)
            before = requests_so_far(metrics_port)
            seconds = dag_seconds(airflow)
            requests = requests_so_far(metrics_port) - before
    print(f"{ratings.name}, the DAG on {WORKERS} workers and S3: {seconds:.0f} s")
    print(f"{requests.total():,} requests: {dict(requests.most_common())}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else csv_of("movies-1M"))
