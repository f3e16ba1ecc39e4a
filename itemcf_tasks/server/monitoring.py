"""The server's Prometheus metrics."""

import os
import time
from collections.abc import Collection, Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from itemcf_tasks.server.following import Follower

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # the variable that makes several processes add up their histograms
BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1)


def make_metrics(follower: Follower) -> tuple[CollectorRegistry, Histogram]:
    """All that /metrics shows, and the histogram among it that `Timing` fills."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(RunCollector(follower))
    seconds = Histogram(
        "itemcf_request_duration_seconds",
        "The time to answer a request.",
        labelnames=["route", "status"],
        buckets=BUCKETS,
        registry=None,
    )
    registry.register(MultiProcessCollector(None) if SHARED_FOLDER in os.environ else seconds)
    return registry, seconds


class RunCollector(Collector):
    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def collect(self) -> Iterator[Metric]:
        is_readable = self._follower.problem is None
        yield GaugeMetricFamily("itemcf_store_readable", "Whether the last look at the store worked.", is_readable)
        yield CounterMetricFamily("itemcf_runs_loaded", "The runs loaded since the start.", self._follower.runs_loaded)
        run = self._follower.run
        if run is None:
            return
        yield InfoMetricFamily("itemcf_run", "The run that is served.", {"run": run.published.run})
        if run.published.cutoff:
            cutoff = run.published.cutoff.timestamp()
            yield GaugeMetricFamily("itemcf_run_cutoff_timestamp_seconds", "Where the run's events end.", cutoff)


class Timing:
    """ASGI middleware that times each request. All but the known paths share a label, so that labels stay few."""

    def __init__(self, app: ASGIApp, seconds: Histogram, paths: Collection[str]) -> None:
        self._app = app
        self._paths = paths
        self._seconds = seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        status = 500  # unless an answer starts
        started = time.perf_counter()

        async def note_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            route = scope["path"] if scope["path"] in self._paths else "other"
            self._seconds.labels(route, status).observe(time.perf_counter() - started)
