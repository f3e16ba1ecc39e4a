"""What the formats of text share: a file as chunks of whole lines in UTF-8."""

import codecs
import math
import re
from collections.abc import Callable, Iterator

import pyarrow as pa

from itemcf_tasks.ratings.formats.base import BYTES_A_ROW, SMALL_FILE, Format, Piece, Unreadable
from itemcf_tasks.ratings.layout import InputFile, Layout
from itemcf_tasks.store import files

MAX_LINE = 1 << 20
SAMPLE_BYTES = 1 << 16
LINE_END = re.compile(rb"\r\n|\n|\r")
CODECS = {"gz": "gzip", "gzip": "gzip", "bz2": "bz2", "zst": "zstd", "zstd": "zstd"}  # by the file's extension

_ARCHIVE_STARTS = (b"PK\x03\x04", b"BZh91AY", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"\x1f\x8b")
_COMPRESSION_RATIO = 4
_WORTH_TWO_TASKS = 1 << 22  # bytes


class TextFormat(Format):
    """A format with a row on each line, so that a plain file can be split at any line's end."""

    @property
    def header_bytes(self) -> int:
        return 0

    def can_be_appended_to(self, file: InputFile) -> bool:
        return _is_splittable(file)

    def split(self, layout: Layout, rows: int) -> list[Piece]:
        size = layout.file.size
        budget = rows * BYTES_A_ROW
        if not _is_splittable(layout.file):
            return [Piece(layout, None, _COMPRESSION_RATIO * size)]
        if size <= min(budget, SMALL_FILE):
            return [Piece(layout, None, size)]
        count = max(math.ceil(size / budget), 2 if size > _WORTH_TWO_TASKS else 1)
        # The first piece must hold the whole header.
        step = max(math.ceil(size / count), len(codecs.BOM_UTF8) + self.header_bytes)
        return [Piece(layout, (start, start + step), step) for start in range(0, size, step)]


def _codec(file: InputFile) -> str | None:
    return CODECS.get(file.source.uri.rpartition(".")[2].lower())


def _is_splittable(file: InputFile) -> bool:
    return codecs.lookup(file.encoding).name == "utf-8" and not _codec(file)


def chunks(piece: Piece, rows: int, is_whole: Callable[[bytes], bool] | None = None) -> Iterator[bytes]:
    """`is_whole` says whether a chunk ends between two records, where a record may have several lines."""
    if piece.span:
        yield _lines_starting_in(piece.layout.file, *piece.span)
    else:
        size = min(rows * BYTES_A_ROW, _COMPRESSION_RATIO * piece.cost or math.inf)
        yield from _stream(piece.layout.file, max(int(size), 2 * SAMPLE_BYTES), is_whole)


def whole(file: InputFile) -> bytes:
    """All of a small file, with a line end after its last line."""
    content = b"".join(_stream(file, SAMPLE_BYTES))
    return content if content.endswith(b"\n") else content + b"\n"


def sample(file: InputFile) -> bytes:
    """The first lines that hold anything, after all the empty ones that come before them."""
    head = b""
    try:
        for chunk in _stream(file, SAMPLE_BYTES):
            head += chunk
            if chunk.strip():
                break
    except Unreadable as error:
        raise Unreadable(str(error), count_line_ends(head) + error.line) from None
    return head


def _stream(file: InputFile, size: int, is_whole: Callable[[bytes], bool] | None = None) -> Iterator[bytes]:
    with files.open_file(file.path) as opened:
        stream = opened.get_stream(0, file.size)
        if _codec(file):
            stream = pa.CompressedInputStream(stream, _codec(file))
        stream = pa.transcoding_input_stream(stream, file.encoding, "utf-8")
        pending = _read(stream, size, file)
        while more := _read(stream, max(4096, len(pending) // 8), file):
            pending += more
            # A carriage return at the very end may be the first half of a line end.
            end = pending.rfind(b"\n") + 1 or pending.rfind(b"\r", 0, -1) + 1
            is_ready = end > 0 and (is_whole is None or is_whole(pending[:end]))
            # An overlong chunk is passed on as it is, to be refused with its line's number.
            is_overlong = len(pending) > 2 * (size + MAX_LINE)
            if is_ready or is_overlong:
                yield _checked(pending[: end or None])
                pending = pending[end:] + _read(stream, size, file)
        if pending:
            yield _checked(pending)


def _read(stream: pa.NativeFile, size: int, file: InputFile) -> bytes:
    try:
        return bytes(stream.read(size))
    except UnicodeError:
        raise Unreadable(f"the text is not {file.encoding}: give its encoding with --encoding") from None
    except OSError as error:
        if re.search("zlib|bz2|compress", str(error)):
            raise Unreadable(f"the {_codec(file)} data is damaged or cut short ({error})") from None
        raise


def _lines_starting_in(file: InputFile, start: int, stop: int) -> bytes:
    with files.open_file(file.path) as opened:
        first = _next_line_start(opened, start, file.size)
        last = _next_line_start(opened, stop, file.size)
        return _checked(opened.read_at(last - first, first))


def _next_line_start(opened: pa.NativeFile, offset: int, size: int) -> int:
    if not 0 < offset < size:
        return min(offset, size)
    ahead = opened.read_at(4096, offset - 1)
    if not LINE_END.search(ahead[:-1]):
        ahead = opened.read_at(MAX_LINE + 2, offset - 1)
    line_end = LINE_END.search(ahead)
    return min(offset - 1 + (line_end.end() if line_end else len(ahead)), size)


def whole_lines_size(path: str, size: int) -> int:
    """How many of the first `size` bytes belong to lines that end among them."""
    start = max(size - MAX_LINE, 0)
    with files.open_file(path) as opened:
        tail: bytes = opened.read_at(size - start, start)
    return start + max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1


def _checked(chunk: bytes) -> bytes:
    """The chunk without byte-order marks, if it is text."""
    if chunk.startswith(_ARCHIVE_STARTS):
        raise Unreadable("this is a workbook or an archive: save it as CSV, which may be packed as .gz, .bz2 or .zst")
    _check_line_lengths(chunk)
    # A zero byte is valid UTF-8, but it is the sign of UTF-16 or of a file that is not text.
    bad_byte = chunk.find(b"\0")
    if not chunk.isascii():
        try:
            chunk.decode()
        except UnicodeDecodeError as error:
            bad_byte = error.start
        if bad_byte < 0:  # Joining files leaves a mark at the start of each.
            return chunk.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    if bad_byte >= 0:
        cause = "the file is not UTF-8 text: if it is text, give its --encoding, such as cp1252 or utf-16"
        raise Unreadable(cause, line_at(chunk, bad_byte))
    return chunk


def _check_line_lengths(chunk: bytes) -> None:
    start = 0
    while len(chunk) - start > MAX_LINE:
        stop = start + MAX_LINE + 1
        next_start = chunk.rfind(b"\n", start, stop) + 1 or chunk.rfind(b"\r", start, stop) + 1
        if not next_start:
            raise Unreadable(f"a line is longer than the limit of {MAX_LINE:,} bytes", line_at(chunk, start))
        start = next_start


def count_line_ends(chunk: bytes) -> int:
    return chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n")


def line_at(chunk: bytes, offset: int) -> int:
    """The number of the line that holds a byte, counted from 1."""
    return 1 + count_line_ends(chunk[:offset])


def skip_lines(chunk: bytes, count: int) -> int:
    """The offset at which the first `count` lines end."""
    offset = 0
    for _ in range(count):
        line_end = LINE_END.search(chunk, offset)
        offset = line_end.end() if line_end else len(chunk)
    return offset
