"""Local paths and object-store URIs, behind Arrow's file systems."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import pyarrow as pa
from pyarrow import fs

from itemcf_tasks.errors import ItemcfError


def is_local(uri: str) -> bool:
    return "://" not in uri


def locate(uri: str) -> tuple[fs.FileSystem, str]:
    if is_local(uri):
        return fs.LocalFileSystem(), uri
    scheme, _, rest = uri.partition("://")
    authority, _, path = rest.partition("/")
    system, root = _connect(scheme, authority, os.environ.get("AWS_ENDPOINT_URL"))
    return system, f"{root.rstrip('/')}/{path}".rstrip("/")


@cache
def _connect(scheme: str, authority: str, endpoint: str | None) -> tuple[fs.FileSystem, str]:
    if scheme == "s3" and ":" in authority:
        raise ItemcfError("keep credentials out of s3:// URIs, which are logged: set AWS_ACCESS_KEY_ID and its secret")
    if scheme == "s3" and endpoint:  # from_uri would ask Amazon for the bucket's region
        return fs.S3FileSystem(endpoint_override=endpoint), authority
    try:
        return fs.FileSystem.from_uri(f"{scheme}://{authority}/")
    except pa.ArrowInvalid:
        raise ItemcfError(f"cannot open {scheme}:// here: use a path, or s3://, gs://, abfs:// or hdfs://") from None


def info(uri: str) -> fs.FileInfo:
    system, path = locate(uri)
    return system.get_file_info(path)


def exists(uri: str) -> bool:
    return bool(info(uri).type != fs.FileType.NotFound)


def listing(uri: str, recursive: bool = False) -> dict[str, fs.FileInfo]:
    system, path = locate(uri)
    found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
    return {uri + entry.path[len(path) :]: entry for entry in sorted(found, key=lambda entry: entry.path)}


def children(uri: str) -> list[str]:
    return list(listing(uri))


def name_of(uri: str) -> str:
    return uri.rpartition("/")[2]


def open_file(uri: str) -> pa.NativeFile:
    system, path = locate(uri)
    return system.open_input_file(path)


@contextmanager
def create(uri: str, durable: bool = False) -> Iterator[pa.NativeFile]:
    """A file that appears whole or not at all. A `durable` one also survives a power cut."""
    system, path = locate(uri)
    folder, _, name = path.rpartition("/")
    if system.type_name not in ("local", "hdfs"):  # an object appears only when its upload completes
        with system.open_output_stream(path, compression=None) as sink:
            yield sink
        return
    system.create_dir(folder or "/")
    draft = f"{folder}/.{name}.{secrets.token_hex(4)}.draft"
    try:
        with system.open_output_stream(draft, compression=None) as sink:
            yield sink
        if durable and is_local(uri):
            _flush(draft)
        system.move(draft, path)
        if durable and is_local(uri):
            _flush(folder or "/")
    except BaseException:
        with suppress(OSError):
            system.delete_file(draft)
        raise


def _flush(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def copy(source: str, target: str) -> None:
    with open_file(source) as reader, create(target, durable=True) as sink:
        shutil.copyfileobj(reader, sink, 1 << 20)


def remove(uri: str) -> None:
    system, path = locate(uri)
    with suppress(FileNotFoundError):
        system.delete_file(path)


def remove_if_empty(folder: str) -> None:
    if is_local(folder):  # elsewhere a folder is only a prefix, or cannot be removed without its content
        with suppress(OSError):
            os.rmdir(folder)


def write_json(uri: str, value: Any, durable: bool = True) -> None:
    text = json.dumps(value, indent=1).encode()
    with create(uri, durable) as sink:
        sink.write(text)


def read_json(uri: str) -> Any:
    with open_file(uri) as reader:
        return json.loads(reader.read())


def remove_scratch(folder: str) -> None:
    """Remove a folder that this process made under a random name."""
    system, path = locate(folder)
    with suppress(FileNotFoundError):
        system.delete_dir(path)
