"""The contract between a reader and the runner.

Every input is first a table. A folder of pictures is rows of id, label and file. A cell of a file column names its
content in a `FileSet`, and the decode pass turns that column into one of tensors.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from msgspec import Struct

from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError
from zeromean.core.schema import Schema

Task = TypeVar("Task")
Result = TypeVar("Result")


class Engine(Protocol):
    """Runs tasks in parallel: on threads, on processes or on a cluster."""

    def isolate(self, tasks: int) -> None:
        """Runs all later tasks in separate processes, because they may crash or hold the GIL."""

    def check_input(self, location: str) -> None:
        """Raises an error if a worker cannot reach this file."""

    def map(self, label: str, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """Does the tasks on all workers, and yields their results in task order."""


class Fault(Struct, frozen=True, array_like=True):
    """A bad file, or a bad row of one."""

    name: str
    line: int | None
    fact: str
    remedy: str = ""
    #: As for `ZeromeanError`.
    cure: dict[str, Any] | None = None
    #: Whether no row could be made of it, as of a damaged picture, or of boxes whose picture is absent.
    is_unusable: bool = False

    def place(self) -> str:
        return self.name if self.line is None else f"{self.name}:{self.line}"


class Findings(Struct):
    """The counts, faults and hashes from reading one piece. They are cached with its rows."""

    #: Files or rows that were read, bad ones too.
    count: int = 0
    faults: list[Fault] = []
    #: The hashes of the files that were decoded, end to end, row by row.
    digests: bytes = b""
    #: What schema inference needs to know of these rows, in the reader's own encoding.
    evidence: bytes = b""


#: A file's split, name and hash.
Input: TypeAlias = tuple[str, str, str]
#: The file, and the line in it if there is one, that a row of a batch came from.
Locate: TypeAlias = Callable[[int], tuple[str, int | None]]


def without_rows(batch: Batch, locate: Locate, bad: Collection[int]) -> tuple[Batch, Locate]:
    """Drops the `bad` rows. Returns the others, and a `Locate` that takes their new row numbers."""
    if not bad:
        return batch, locate
    kept = np.setdiff1d(np.arange(len(batch)), list(bad))
    return batch.take(kept), lambda row: locate(int(kept[row]))


class Piece(ABC):
    """A fixed part of the input's rows: plain data that a worker can read."""

    split: str
    #: The prefix of file names in messages.
    folder: str

    @abstractmethod
    def read(self, findings: Findings) -> Iterator[tuple[Batch, Locate]]:
        """Yields its rows in batches, and fills in `findings`."""

    @abstractmethod
    def key(self) -> str | None:
        """The cache key: a hash of all that the rows depend on. None if they are not worth caching."""


class FileSet(Protocol):
    """What the cells of a file column name: files in a folder or archive, rows of an array, cells of Parquet."""

    def only(self, names: Sequence[str]) -> Self:
        """A subset that can read at least these files, and is cheap to send to a worker."""

    def size(self, name: str) -> int:
        """The approximate size of one file, in bytes."""

    def read_each(self, names: Sequence[str]) -> Iterator[Any]:
        """Yields for each name a file's bytes, a channels-last array or `Boxes`, or a `BadInput` if reading failed."""


class Peek(NamedTuple):
    """The result of reading the first image of each column."""

    #: The height and width of each column's first image.
    sizes: dict[str, tuple[int, ...]]
    #: The first fault, if none of a column's first files could be read. A build goes on, to list them all.
    fault: ZeromeanError | None


@dataclass(frozen=True)
class Context:
    """What a source needs to know besides the options of `load`."""

    #: Paths are relative to this folder.
    base: str
    #: A folder for decompressed copies. It is emptied after the run.
    scratch: str
    engine: Engine
    #: Folders that are never input.
    excluded: tuple[str, ...] = ()
    #: The schema of a saved fit, which the data must match, and the columns that its stages read.
    expected: Schema | None = None
    required: frozenset[str] = frozenset()
    #: From that saved fit: each column's categories, and its source's `found`.
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    found: Mapping[str, Any] = field(default_factory=dict)
    #: Those columns of `categories` that had a value in every row of its train split.
    without_gaps: frozenset[str] = frozenset()
    #: Takes everything as one split, in the order of the names.
    one_split: bool = False
    #: Whether images get their labels.
    labelled: bool = True
    #: Where the build goes. Its files will be replaced, so none may be input.
    output: str | None = None
    #: The columns that name a file or a partner in a join. Their cells must stay as typed.
    keys: frozenset[str] = frozenset()
    #: By split, the tables in memory that are read in place of `load.path`.
    frames: Mapping[str, Any] = field(default_factory=dict)
    #: The members of the archives that were listed, by location. Several options may lead into one archive.
    archives: dict[str, Any] = field(default_factory=dict)


class Source(ABC):
    """Lists the input when it is made, and guesses the schema from its start."""

    def __init__(self) -> None:
        #: A file column is described as what it decodes to.
        self.schema: Schema = {}
        #: Whether later rows may bring columns that the start lacks, as in JSON Lines.
        self.may_gain_columns = False
        #: The Arrow type of each column of the pieces, once it is settled. File columns are binary.
        self.types: dict[str, Any] = {}
        #: By split, the file columns, each with where its files are.
        self.files: dict[str, dict[str, FileSet]] = {}
        #: Whether a file is cheap to read without the others of its piece.
        self.divisible = True
        #: The column whose classes the manifest counts.
        self.label: str | None = None
        #: Distributions whose version can change what is read.
        self.libraries: tuple[str, ...] = ()
        self.pieces: list[Piece] = []
        #: Facts for the summary and the manifest.
        self.notes: list[str] = []
        #: Files that hold no data. They are not recorded: a stray .DS_Store must not change a build's bytes.
        self.ignored: list[str] = []
        #: What was inferred from the folder layout, each with the equivalent options of load.
        self.understood: list[tuple[str, dict[str, Any]]] = []
        #: Options of load that would take cells for gaps which no stage can compute with. `init` drafts them.
        self.cure: dict[str, Any] = {}
        #: Facts for params.json.
        self.found: dict[str, Any] = {}
        #: The text columns that are mostly numbers, each with its decimal mark.
        self.numbers_in_text: dict[str, str] = {}
        #: The columns that a split does not have, such as the target of a test file.
        self.lacking: dict[str, set[str]] = {}

    @property
    def file_columns(self) -> list[str]:
        return [name for name in self.schema if any(name in columns for columns in self.files.values())]

    @abstractmethod
    def rows(self) -> int:
        """About how many rows there are."""

    @abstractmethod
    def preview(self) -> Piece:
        """The first few rows."""

    @abstractmethod
    def cut(self) -> None:
        """Divides the input into `pieces`. They must not depend on the number of workers."""

    def propose(self, findings: Sequence[Findings]) -> Schema:
        """The schema inferred from all pieces. A column that is mostly numbers counts as numbers."""
        return self.schema

    @abstractmethod
    def settle(self, findings: Sequence[Findings], as_numbers: set[str]) -> list[int]:
        """Makes the schema final. `as_numbers` are the proposed columns that the stages compute with.

        Replaces the pieces that must be read again with the final types, and returns their indices.
        """

    @abstractmethod
    def inputs(self) -> Iterator[Input]:
        """The files that the rows come from. Those that the rows name are hashed when they are decoded."""
