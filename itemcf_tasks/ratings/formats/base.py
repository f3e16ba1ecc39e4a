"""What a format is: a class that samples a file, splits it into pieces, and reads a piece."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import pyarrow as pa

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings.columns.wanted import Wanted
from itemcf_tasks.ratings.layout import InputFile, Layout

SAMPLE_ROWS = 300
BYTES_A_ROW = 16  # of a typical row as text, to turn a budget of rows into one of bytes
SMALL_FILE = 1 << 18  # bytes, up to which a file is read together with others


class Unreadable(ItemcfError):
    """The file cannot be read any further. `line` counts from the start of the chunk."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line


class SplitInQuotes(Exception):
    """A piece ends inside a quoted field, so the file must be read from its start."""


class Piece(NamedTuple):
    """A part of a file that a task can read without the rest."""

    layout: Layout
    span: tuple[int, int] | None  # in the format's own unit, such as bytes or row groups; None is the whole file
    cost: int  # about its size as text


class Fault(NamedTuple):
    line: int
    cause: str
    text: str


@dataclass
class Raw:
    """A chunk of rows as the file has them. Lines are counted from 1 at the chunk's start."""

    table: pa.Table  # a column for each of the layout's roles, under the role's name
    lines: int  # how many lines of the file the chunk takes up
    locate: Callable[[int], tuple[int, str]]  # a row's line and text; it may be slow, as only faults need it
    faults: list[Fault] = field(default_factory=list)  # lines that could not be parsed into a row


@dataclass
class Sample:
    """The first rows of a file, from which its columns are recognised."""

    format: "Format"  # with whatever it has learned about this file, such as the delimiter
    names: list[str] | None
    width: int
    rows: list[list[str]]  # cells as text, and "" for an empty one; no rows means that the file has none
    types: list[pa.DataType] = field(default_factory=list)


class Format(ABC):
    name: ClassVar[str]
    row_word: ClassVar[str] = "line"  # what a fault's number counts
    # Whether cells are bare text, in which spaces around an id, a repeated header and words for null mean nothing.
    is_untyped: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def recognises(cls, file: InputFile) -> bool:
        """Whether the file has this format."""

    @classmethod
    @abstractmethod
    def sample(cls, file: InputFile, wanted: Wanted, like: "Format | None") -> Sample:
        """`like` is the format of the first file in the same folder, to settle what this file leaves open."""

    @abstractmethod
    def read(self, piece: Piece, rows: int) -> Iterator[Raw]:
        """The piece in chunks of about this many rows."""

    def split(self, layout: Layout, rows: int) -> list[Piece]:
        """The file in pieces of about this many rows."""
        return [Piece(layout, None, layout.file.size)]

    def describe(self) -> str:
        return self.name

    # The rest is optional: it lets a format read a growing log, and many small files quickly.

    def can_be_appended_to(self, file: InputFile) -> bool:
        """Whether the file's first lines can be read while more are being written."""
        return False

    def also_fits(self, file: InputFile, layout: Layout) -> bool:
        """Whether a quick look shows that a file has rows, and that another file's layout suits them."""
        return False

    def probably_fits(self, file: InputFile) -> bool:
        """As `also_fits`, without opening the file. Reading it must then raise Unreadable if it does not fit."""
        return False

    def read_together(self, pieces: Sequence[Piece], rows: int) -> Iterator[Raw]:
        """Small files that share a layout, in few chunks. If there is a fault, each is read again by itself."""
        for piece in pieces:
            yield from self.read(piece, rows)

    @property
    def may_group_by_point(self) -> bool:
        """Whether 1.000 may be a thousand, as it is where commas are kept for decimals."""
        return False
