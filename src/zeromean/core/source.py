"""The contract between a source and the runner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

from msgspec import Struct

from zeromean.core.batch import Batch
from zeromean.core.picture import Picture
from zeromean.core.schema import Schema
from zeromean.core.stage import ImageStage

Task = TypeVar("Task")
Result = TypeVar("Result")


class Engine(Protocol):
    def isolate(self, tasks: int) -> None:
        """From now on a task may crash or hold Python's lock, so each worker needs a process of its own."""

    def check_input(self, location: str) -> None:
        """Refuses to go on if a worker would not see this file."""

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

    def place(self) -> str:
        return self.name if self.line is None else f"{self.name}:{self.line}"


class Findings(Struct):
    """What reading one piece showed. It is kept with the piece's rows."""

    #: Files or rows that were read, bad ones too.
    count: int = 0
    faults: list[Fault] = []
    #: The hashes of an image piece's files, end to end. That of a mask follows its image's.
    digests: bytes = b""
    #: What the source needs to settle the schema, in its own encoding.
    evidence: bytes = b""


#: A file's split, name and hash.
Input: TypeAlias = tuple[str, str, str]
#: The pictures that an earlier build made from content with this hash, if it is at hand.
Recall = Callable[[str], Sequence[Picture] | None]
#: Brings the named columns of a batch, or all of them, to the settled schema.
Conform = Callable[[Batch, Iterable[str] | None], Batch]


class Piece(ABC):
    """A fixed part of the input: plain data that a worker can read."""

    split: str
    #: Goes before a name in a message.
    folder: str

    @abstractmethod
    def read(self, findings: Findings, recall: Recall) -> Iterator[Batch]: ...

    @abstractmethod
    def key(self, digests: bytes) -> str:
        """Changes with all that the rows depend on. `digests` is what `identify` or `read` found."""

    def identify(self) -> bytes:
        """The `digests` of a read, with nothing decoded."""
        return b""


@dataclass(frozen=True)
class Context:
    """A source's surroundings."""

    #: Paths are relative to this folder.
    base: str
    #: Room for decompressed copies. It is emptied after the run.
    scratch: str
    engine: Engine
    #: Folders that are never input.
    excluded: tuple[str, ...] = ()
    #: The image stages that run as each file is decoded.
    geometry: tuple[ImageStage, ...] = ()
    #: The schema of a saved fit, which the data must match, and the columns that its stages read.
    expected: Schema | None = None
    required: frozenset[str] = frozenset()
    #: What the source of that fit found.
    found: Mapping[str, Any] = field(default_factory=dict)
    #: Takes everything as one split, in the order of the names.
    one_split: bool = False
    #: Whether images get their labels.
    labelled: bool = True


class Source(ABC):
    """Lists the input when it is made, and guesses the schema from its start."""

    schema: Schema
    #: Whether the pieces hold samples with hashes of their own, which a codec decodes.
    has_samples: bool
    #: Distributions whose version can change what is read.
    libraries: tuple[str, ...]
    #: The height and width of the first image.
    first_size: tuple[int, int] = (1, 1)
    #: The first fault, if none of the first files could be read. A build goes on, to list them all.
    doubt: str = ""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        #: Facts for the summary and the manifest.
        self.notes: list[str] = []
        #: Files that hold no data. They are not recorded: a stray .DS_Store must not change a build's bytes.
        self.ignored: list[str] = []
        #: Facts for params.json.
        self.found: dict[str, Any] = {}
        #: The columns that a split does not have, such as the target of a test file.
        self.lacking: dict[str, set[str]] = {}

    @abstractmethod
    def rows(self) -> int:
        """About how many rows there are."""

    @abstractmethod
    def cut(self) -> None:
        """Fills `pieces`, by the input and the options alone."""

    @abstractmethod
    def settle(self, findings: Sequence[Findings], scaled: Callable[[Schema], set[str]]) -> list[int]:
        """Fixes the schema by all the data. Replaces the pieces that must be read again, and returns their places.

        `scaled` tells which columns the stages would take as numbers, given a schema.
        """

    @abstractmethod
    def conformer(self) -> Conform:
        """It can be pickled."""

    @abstractmethod
    def inputs(self, digests: Iterable[bytes]) -> Iterator[Input]:
        """Every input with its hash, given each piece's `digests`."""
