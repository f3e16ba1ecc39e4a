"""Runs the app under Uvicorn, in one process or in several."""

import logging
import os
import socket
import tempfile
from functools import partial

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from itemcf_tasks.server.app import create_app
from itemcf_tasks.server.monitoring import SHARED_FOLDER

MOST_CONNECTIONS = 1000  # for each process


def run(store: str, token: str | None, listener: socket.socket, workers: int) -> None:
    """Serve until a signal says to stop."""
    config = uvicorn.Config(
        partial(create_app if workers == 1 else _create_worker_app, store, token),
        factory=True,
        workers=workers,
        log_level="warning",
        access_log=False,  # It would hold users' ids, and the metrics count the requests.
        proxy_headers=False,
        ws="none",
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=10,
        timeout_worker_healthcheck=120,  # A worker is slow to answer while it imports.
    )
    if workers == 1:
        uvicorn.Server(config).run([listener])
        return
    with tempfile.TemporaryDirectory(prefix="itemcf-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        Multiprocess(config, sockets=[listener]).run()


def _create_worker_app(store: str, token: str | None) -> FastAPI:
    """A worker is a new process, which has none of the command's logging."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    return create_app(store, token)
