"""Opens the place that an export writes to, so that a failed export leaves it as it was."""

import gzip
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from pyarrow import fs

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files

STANDARD_OUTPUT = "-"


@contextmanager
def opened(target: str, may_stop: bool = False) -> Iterator[Any]:
    """A binary stream to a path, a URI or standard output, gzipped if the name ends in .gz.

    A file gets the new content only if the block ends without an error. A pipe cannot take back what it was sent,
    so a caller that may have to stop halfway says so, and its output is then held back until the end.
    """
    sink: Any
    with ExitStack() as stack:
        if not files.is_local(target):
            sink = stack.enter_context(_uploaded(target))
        elif _is_stream(target):
            sink = sys.stdout.buffer if target == STANDARD_OUTPUT else stack.enter_context(open(target, "ab"))
            if may_stop:
                sink = stack.enter_context(_held_back(sink))
        else:
            sink = stack.enter_context(_replaced(os.path.realpath(target)))
        if target.endswith(".gz"):
            # With a fixed time in the header, the same rows always give the same bytes.
            sink = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=6, fileobj=sink, mtime=0))
        yield sink


def _is_stream(target: str) -> bool:
    """Whether this is a pipe or a device. /dev/stdout is one even when the shell has sent it to a file."""
    if target in (STANDARD_OUTPUT, "/dev/stdout", "/dev/stderr") or target.startswith("/dev/fd/"):
        return True
    return os.path.exists(target) and not os.path.isfile(target)


@contextmanager
def _held_back(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        shutil.copyfileobj(draft, stream)


@contextmanager
def _uploaded(uri: str) -> Iterator[IO[bytes]]:
    """Arrow completes an upload even when its writer fails, so the content is first written to a local file."""
    system, path = files.locate(uri)
    with tempfile.NamedTemporaryFile() as draft:
        yield draft
        draft.flush()
        if system.type_name == "hdfs":  # There a file is visible while it is written, but can be renamed.
            files.copy(draft.name, uri)
        else:
            fs.copy_files(draft.name, path, source_filesystem=fs.LocalFileSystem(), destination_filesystem=system)


@contextmanager
def _replaced(path: str) -> Iterator[IO[bytes]]:
    """Write beside the file and rename. An existing file passes its owner, mode and access list on to the new one."""
    folder, name = os.path.split(path)
    exists = os.path.exists(path)
    if exists and not os.access(path, os.W_OK):
        raise ItemcfError(f"{path} is read-only, so it is not replaced")
    os.makedirs(folder, exist_ok=True)
    draft = f"{folder}/.{name}.{secrets.token_hex(4)}.draft"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if exists else 0o666)
    try:
        with open(descriptor, "wb") as sink:
            if exists:
                _copy_permissions(path, draft)
            yield sink
            sink.flush()
            os.fsync(descriptor)
        os.utime(draft)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


def _copy_permissions(source: str, draft: str) -> None:
    status = os.stat(source)
    is_root = os.geteuid() == 0  # Nobody else may give a file away.
    try:
        os.chown(draft, status.st_uid if is_root else -1, status.st_gid)
    except PermissionError:
        raise ItemcfError(f"{source} belongs to a group that you are not in, so it is not replaced") from None
    shutil.copystat(source, draft)
