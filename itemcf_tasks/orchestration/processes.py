"""Starting servers, and ending them with everything that they started."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from itemcf_tasks.errors import ItemcfError

_handed_out: set[int] = set()


def end_tree(pid: int, grace: float = 10) -> None:
    """End a process and its descendants, which are listed first, as they lose their parent when it goes."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        tree = sorted([root, *root.children(recursive=True)], key=lambda process: process.pid == os.getpid())
        if grace:
            root.terminate()
            psutil.wait_procs([root], grace)
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def free_port() -> int:
    """Never one that was handed out before, as its server may not be listening yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as server:
            if (port := int(server.getsockname()[1])) not in _handed_out:
                _handed_out.add(port)
                return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Services:
    """Processes that log to a folder and end together."""

    def __init__(self, logs: Path) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self.logs, self.running = logs, dict[str, subprocess.Popen[bytes]]()

    def start(self, name: str, command: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        with open(self.logs / f"{name}.log", "ab") as log:
            self.running[name] = subprocess.Popen(
                command,
                env=env,
                cwd=self.logs,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                umask=0o077,  # Airflow writes secrets into its home
                start_new_session=True,  # so that Ctrl-C reaches only us, and we stop them in order
            )
        return self.running[name]

    def run(self, name: str, command: Sequence[str], env: Mapping[str, str]) -> None:
        if self.start(name, command, env).wait():
            raise ItemcfError(f"{name} failed: see {self.logs / name}.log")
        del self.running[name]

    def wait_until(self, is_ready: Callable[[], object], what: str, seconds: float = 180) -> None:
        deadline = time.monotonic() + seconds
        while not is_ready():
            for name in [name for name, process in self.running.items() if process.poll()]:
                raise ItemcfError(f"{name} stopped: see {self.logs / name}.log")
            if time.monotonic() > deadline:
                raise ItemcfError(f"gave up waiting for {what}: see the logs in {self.logs}")
            time.sleep(0.2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.running.values()):
            if process.poll() is None:
                end_tree(process.pid)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, 9)  # those of its session that it had already lost
