"""`make test-backfills`: sends `itemcf up` one backfill after another while every core is kept busy."""

import os
import re
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import tomli_w

from itemcf_tasks.orchestration.processes import Services, free_port
from itemcf_tasks.orchestration.sample import write_sample
from tests import servers
from tests.support import ITEMCF, runs

DAYS_EACH = 2
RECOMMENDERS = 4  # Airflow runs one backfill of a DAG at a time, and these keep the scheduler writing meanwhile.


def main(count, busy_loops):
    with tempfile.TemporaryDirectory() as name, Services(Path(name)) as services:
        folder = Path(name)
        write_sample(folder / "data", users=100)
        recommenders = {f"shop{number}": {"store": f"store{number}"} for number in range(RECOMMENDERS)}
        keys = {"input": "data/ratings.csv", "engine": "embedded", "schedule": "0 2 * * *", "retries": 0}
        (folder / "itemcf.toml").write_text(tomli_w.dumps(keys | {"recommenders": recommenders}))
        command = [*ITEMCF, "up", "--config", "itemcf.toml", "--port", str(free_port())]
        services.start("up", command, servers.ENV)
        log = folder / "up.log"
        services.wait_until(lambda: "Ctrl-C" in log.read_text(), "the address", seconds=600)
        url, password = re.search(r"at (\S+) .* password: (\S+)", log.read_text()).groups()
        for number in range(busy_loops):
            services.start(f"load-{number}", [sys.executable, "-c", "while True: pass"], os.environ)

        started = time.monotonic()
        dags = [servers.Airflow(url, password, services, dag) for dag in recommenders]
        for number in range(count):
            airflow = dags[number % RECOMMENDERS]
            wait_for_backfills(airflow)
            first = datetime.now(UTC).date() - timedelta(days=80 - number * DAYS_EACH)
            last = first + timedelta(days=DAYS_EACH - 1)
            dates = {"from_date": f"{first}T00:00:00Z", "to_date": f"{last}T23:00:00Z"}
            airflow.call("POST", "/backfills", dag_id=airflow.dag, **dates)  # Any answer but 200 fails here.
            print(f"Backfill {number + 1} was accepted after {time.monotonic() - started:.0f} s", flush=True)
        for airflow in dags:
            wait_for_backfills(airflow)

        found = [run for airflow in dags for run in airflow.call("GET", "dagRuns?run_type=backfill")["dag_runs"]]
        succeeded = sum(run["state"] == "success" for run in found)
        published = sum(len(runs(folder / keys["store"])) - 1 for keys in recommenders.values())
        restarts = log.read_text().count("started again")
        print(f"{count} backfills: {succeeded} of {len(found)} runs succeeded, {published} published", end=", ")
        print(f"{restarts} restarts, {time.monotonic() - started:.0f} s")
        assert succeeded == published == count * DAYS_EACH and restarts == 0


def wait_for_backfills(airflow):
    def are_complete():
        time.sleep(2)
        return all(
            each["completed_at"] for each in airflow.call("GET", f"/backfills?dag_id={airflow.dag}")["backfills"]
        )

    airflow.services.wait_until(are_complete, "the backfills", seconds=3600)


if __name__ == "__main__":
    main(count=20, busy_loops=int(sys.argv[1]) if sys.argv[1:] else os.cpu_count())
