"""A text file as chunks of whole lines in UTF-8, from any byte range."""

import codecs
import re
from collections.abc import Callable, Iterator

import pyarrow as pa

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files

MAX_LINE = 1 << 20
SAMPLE = 1 << 16
LINE_END = re.compile(rb"\r\n|\n|\r")


class Unreadable(ItemcfError):
    """The file cannot be read on from here. `line` counts from the start of the chunk."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line


def is_splittable(uri: str, encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8" and not _is_gzip(uri)


def _is_gzip(uri: str) -> bool:
    return uri.lower().endswith((".gz", ".gzip"))


def _open(uri: str, encoding: str) -> pa.NativeFile:
    stream = pa.input_stream(files.open_file(uri), compression="gzip" if _is_gzip(uri) else None)
    return pa.transcoding_input_stream(stream, encoding, "utf-8")


def _read(stream: pa.NativeFile, size: int, encoding: str) -> bytes:
    try:
        return bytes(stream.read(size))
    except UnicodeError:
        raise Unreadable(f"the text is not {encoding}: give its encoding with --encoding") from None
    except OSError as error:
        if re.search("zlib|compressed", str(error)):
            raise Unreadable(f"the gzip data is damaged or cut short ({error})") from None
        raise


def stream_chunks(
    uri: str, encoding: str, size: int, is_whole: Callable[[bytes], bool] = lambda chunk: True
) -> Iterator[bytes]:
    """`is_whole` says whether a chunk ends between two records, where a record may have several lines."""
    with _open(uri, encoding) as stream:
        rest = _read(stream, size, encoding)
        while more := _read(stream, max(min(size, 4096), len(rest) // 8), encoding):
            rest += more
            end = rest.rfind(b"\n") + 1 or rest.rfind(b"\r", 0, -1) + 1
            # Past the limit the chunk goes on as it is, to be refused with its line.
            if (end and is_whole(rest[:end])) or len(rest) > 2 * (size + MAX_LINE):
                yield checked(rest[: end or None])
                rest = rest[end:] + _read(stream, size, encoding)
        if rest:
            yield checked(rest)


def range_chunk(uri: str, start: int, stop: int) -> bytes:
    """The lines that start in a byte range."""
    with files.open_file(uri) as file:
        first, last = (_next_line(file, at) for at in (start, stop))
        return checked(file.read_at(last - first, first))


def _next_line(file: pa.NativeFile, at: int) -> int:
    if not 0 < at < file.size():
        return int(min(at, file.size()))
    for reach in (4096, MAX_LINE + 2):
        ahead = file.read_at(reach, at - 1)
        if (found := LINE_END.search(ahead)) and found.end() < reach:
            break
    return at - 1 + (found.end() if found else len(ahead))


def checked(chunk: bytes) -> bytes:
    at = 0
    while len(chunk) - at > MAX_LINE:
        window = (at, at + MAX_LINE + 1)
        if not (after := chunk.rfind(b"\n", *window) + 1 or chunk.rfind(b"\r", *window) + 1):
            raise Unreadable(f"a line is longer than the limit of {MAX_LINE:,} bytes", line_at(chunk, at))
        at = after
    fault = chunk.find(b"\0")  # valid UTF-8, but the sign of UTF-16 or of a file that is not text
    is_ascii = chunk.isascii()
    try:
        is_ascii or chunk.decode()
    except UnicodeDecodeError as error:
        fault = error.start
    if chunk.startswith((b"PK\x03\x04", b"BZh91AY", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"\x1f\x8b")):
        raise Unreadable("this is a workbook or an archive: save or unpack it as CSV, or as gzip named .gz")
    if fault >= 0:
        cause = "the file is not UTF-8 text: if it is text, give its --encoding, such as cp1252 or utf-16"
        raise Unreadable(cause, line_at(chunk, fault))
    # Joining files leaves a byte-order mark at the start of each.
    return chunk if is_ascii else chunk.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")


def line_at(chunk: bytes, at: int) -> int:
    return 1 + chunk.count(b"\n", 0, at) + chunk.count(b"\r", 0, at) - chunk.count(b"\r\n", 0, at)


def sample(uri: str, encoding: str) -> bytes:
    """The first lines that hold anything, after as many empty ones as come before them."""
    head = b""
    try:
        for chunk in stream_chunks(uri, encoding, SAMPLE):
            head += chunk
            if chunk.strip():
                break
    except Unreadable as error:
        raise ItemcfError(f"{uri}, line {line_at(head, len(head)) - 1 + error.line}: {error}") from None
    return head
