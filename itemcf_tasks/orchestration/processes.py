"""Starts servers, keeps them running, and ends them together with everything that they started."""

import logging
import os
import signal
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from itemcf_tasks.errors import ItemcfError

log = logging.getLogger(__name__)

# A service that has to be restarted this often, within this many seconds, is not going to recover.
MAX_RESTARTS = 5
RESTART_WINDOW = 300

_ports_handed_out: set[int] = set()


def end_tree(pid: int, grace: float = 10) -> None:
    """End a process and its descendants. The process first gets `grace` seconds to stop in good order."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        # The descendants are listed first, because they cannot be found once their parent is gone.
        tree = [root, *root.children(recursive=True)]
        # The caller may be among them, and must then be the last to go.
        tree.sort(key=lambda process: process.pid == os.getpid())
        if grace:
            root.terminate()
            psutil.wait_procs([root], grace)
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def end_children_naming(argument: str) -> None:
    """Kill each child of this process that has the argument on its command line, with its descendants."""
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if argument in child.cmdline():
                end_tree(child.pid, grace=0)


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def free_port() -> int:
    """A loopback port that is free and has not been handed out before, as that one's server may not be up yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = int(server.getsockname()[1])
        if port not in _ports_handed_out:
            _ports_handed_out.add(port)
            return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Services:
    """Processes that each log to a file in one folder, and that all end when the `with` block does."""

    def __init__(self, logs: Path) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self.logs = logs
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self._launches: dict[str, tuple[Sequence[str], Mapping[str, str]]] = {}
        self._restart_times: dict[str, list[float]] = defaultdict(list)

    def start(self, name: str, command: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        self._launches[name] = (command, env)
        with open(self._log_file(name), "ab") as log_file:
            self.running[name] = subprocess.Popen(
                command,
                env=env,
                cwd=self.logs,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                umask=0o077,  # Airflow writes secrets into its home.
                start_new_session=True,  # Ctrl-C then reaches only this process, which stops the others in order.
            )
        return self.running[name]

    def run(self, name: str, command: Sequence[str], env: Mapping[str, str]) -> None:
        """Run a command to its end."""
        status = self.start(name, command, env).wait()
        if status != 0:
            raise ItemcfError(f"{name} failed: see {self._log_file(name)}")
        del self.running[name]

    def wait_until(self, is_ready: Callable[[], object], what: str, seconds: float = 180) -> None:
        """Wait for a condition, and give up if a process fails in the meantime."""
        deadline = time.monotonic() + seconds
        while not is_ready():
            for name, process in self.running.items():
                if process.poll() not in (None, 0):
                    raise ItemcfError(f"{name} stopped: see {self._log_file(name)}")
            if time.monotonic() > deadline:
                raise ItemcfError(f"gave up waiting for {what}: see the logs in {self.logs}")
            time.sleep(0.2)

    def restart_stopped(self) -> None:
        """Start again each service that has stopped, whatever its exit status."""
        for name, process in list(self.running.items()):
            if process.poll() is None:
                continue
            now = time.monotonic()
            recent = [moment for moment in self._restart_times[name] if now - moment < RESTART_WINDOW]
            if len(recent) >= MAX_RESTARTS:
                raise ItemcfError(f"{name} keeps stopping: see {self._log_file(name)}")
            self._restart_times[name] = [*recent, now]
            log.warning(
                "%s stopped with status %d, and is started again. See %s",
                name,
                process.returncode,
                self._log_file(name),
            )
            _end(process)
            self.start(name, *self._launches[name])

    def _log_file(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.running.values()):
            _end(process)


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        end_tree(process.pid)
    # Children whose parent has died are no longer in the tree, but they are still in its process group.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
