"""Finds the Arrow file system of a local path or of an object store's URI."""

import os
from functools import cache

import pyarrow as pa
from pyarrow import fs

from itemcf_tasks.errors import ItemcfError


def is_local(uri: str) -> bool:
    return "://" not in uri


def locate(uri: str) -> tuple[fs.FileSystem, str]:
    """The file system, and the path in it."""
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
    if scheme == "s3" and endpoint:
        # `from_uri` would ask Amazon for the bucket's region.
        return fs.S3FileSystem(endpoint_override=endpoint), authority
    try:
        return fs.FileSystem.from_uri(f"{scheme}://{authority}/")
    except pa.ArrowInvalid:
        raise ItemcfError(f"cannot open {scheme}:// here: use a path, or s3://, gs://, abfs:// or hdfs://") from None
