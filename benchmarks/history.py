"""The explorer's charts over a year of runs that were made in a random order: `python -m benchmarks.history`."""

import math
import random
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from itemcf_tasks.explorer import history
from itemcf_tasks.explorer.recommender import Recommender
from itemcf_tasks.store import ledger
from tests.support import itemcf, random_events, write

DAYS = 365
FIRST_DATE = date(2026, 1, 2)


def request(store: str, seconds: float = history.MEASURING_SECONDS) -> str:
    started = time.perf_counter()
    recommender = Recommender(name="shop", store=store, entries=ledger.read(store), zone=ZoneInfo("UTC"))
    course = history.course(recommender, seconds)
    history.charts(course)
    return f"{time.perf_counter() - started:.3f} s, {len(course.backtests)} points, {course.waiting} waiting"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        events = random_events(users=1000, items=500, count=50_000, days=DAYS)
        ratings = write(Path(folder, "ratings.csv"), events, "user,item,rating,time")
        store = f"{folder}/store"
        for day in random.Random(0).sample(range(DAYS), DAYS):
            itemcf("run", ratings, "--output", store, "--as-of", FIRST_DATE + timedelta(days=day), "--force")
        print("The first request:", request(store))
        print("Measuring the rest:", request(store, seconds=math.inf))
        print("Each later request:", request(store))


if __name__ == "__main__":
    main()
