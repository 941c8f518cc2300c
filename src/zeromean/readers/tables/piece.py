"""What the pieces of every table format share: typing, faults and evidence."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import digest_of
from zeromean.core.source import Fault, Findings, Locate, Piece, without_rows
from zeromean.core.vectors import is_list_of_numbers
from zeromean.readers.tables.bad_cells import faults_by_row
from zeromean.readers.tables.cells import Typer
from zeromean.readers.tables.evidence import Evidence, TypeRequest
from zeromean.readers.tables.lists import ListEvidence, VectorRequest, bad_lists
from zeromean.routing.load import Load
from zeromean.system import storage

EMPTY = "is empty.", "Remove it, or name a file with rows."
#: Each bad row is listed, so a piece with more is refused at once.
MOST_FAULTS = 100_000


def given_decimal(load: Load) -> str | None:
    """The decimal mark that the options state or imply."""
    return load.decimal or {".": ",", ",": "."}.get(load.thousands or "")


class Reading(NamedTuple):
    """How the files of one form are read."""

    names: Mapping[str, str | None]
    requests: Mapping[str, TypeRequest]


class BatchEvidence(msgspec.Struct, array_like=True):
    """One batch's Arrow schema, and the evidence of each of its columns."""

    schema: bytes
    evidence: list[Evidence]
    lists: dict[str, ListEvidence] = {}


def lists_seen(findings: Findings, name: str) -> ListEvidence:
    """What one piece showed of a column of lists."""
    batches = msgspec.msgpack.decode(findings.evidence, type=list[BatchEvidence])
    return ListEvidence.merged(seen.lists[name] for seen in batches if name in seen.lists)


class Parsed(NamedTuple):
    columns: dict[str, pa.Array]
    #: The file and line of a row.
    place: Callable[[int], tuple[str, int]]
    #: The columns whose type the file itself states.
    declared: frozenset[str] = frozenset()
    #: Finds more bad rows, once the columns have their types. Each has a fact, a remedy and a cure.
    inspect: Callable[[Batch], dict[int, tuple[Any, ...]]] | None = None


class Stamped(NamedTuple):
    """A file as it was when it was hashed."""

    name: str
    location: str
    stamp: tuple[int, str]

    def check_unchanged(self) -> None:
        if storage.at(self.location).stamp(self.location) != self.stamp:
            raise ZeromeanError("changed while it was read.", "Run again.", place=storage.shown(self.location))


@dataclass(frozen=True)
class TablePiece(Piece):
    split: str
    folder: str
    load: Load
    #: The file's columns, each with its name in the build, or None if it is left out.
    names: Mapping[str, str | None]
    requests: Mapping[str, TypeRequest]
    vectors: Mapping[str, VectorRequest] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def parse(self, faults: list[Fault]) -> Iterator[Parsed]: ...

    @abstractmethod
    def content(self) -> object:
        """Plain data that names the files and changes with the bytes that are read."""

    @abstractmethod
    def file(self) -> str: ...

    def dialect(self) -> str | None:
        """Pieces of one dialect share their decimal marks. None means that a point is decimal."""
        return None

    def key(self) -> str | None:
        return digest_of(self.content(), self.names, self.requests, self.vectors)

    def read(self, findings: Findings) -> Iterator[tuple[Batch, Locate]]:
        typer, seen = Typer(self.dialect() in (None, ","), self.load.thousands, self.load.affixes), []
        unrequested = TypeRequest(decimal=given_decimal(self.load))
        for parsed in self.parse(findings.faults):
            typed = {
                name: typer.typed(
                    cells, self.requests.get(name, unrequested), self.load.markers(name), name in parsed.declared
                )
                for name, cells in parsed.columns.items()
            }
            batch = Batch({name: column.cells for name, column in typed.items()})
            bad = parsed.inspect(batch) if parsed.inspect else {}
            bad_cells = faults_by_row(parsed.columns, typed, self.requests, self.load, MOST_FAULTS + 1)
            bad = bad_lists(batch.columns, self.vectors) | bad_cells | bad
            findings.faults += [Fault(*parsed.place(row), *bad[row]) for row in sorted(bad)]
            if len(findings.faults) > MOST_FAULTS:
                first = findings.faults[0]
                fact = f"{first.fact} Over {MOST_FAULTS:,} rows near it are bad too, which is too many to skip."
                raise ZeromeanError(fact, first.remedy, place=self.folder + first.place())
            batch, locate = without_rows(batch, parsed.place, bad)
            findings.count += len(batch)
            schema = pa.schema([(name, column.cells.type) for name, column in typed.items()])
            lists = {
                name: ListEvidence.of(cells) for name, cells in batch.columns.items() if is_list_of_numbers(cells.type)
            }
            seen.append(
                BatchEvidence(schema.serialize().to_pybytes(), [column.evidence for column in typed.values()], lists)
            )
            if len(batch):
                yield batch, locate
        findings.count += len(findings.faults)
        findings.faults.sort(key=lambda fault: (fault.name, fault.line or 0))
        findings.evidence = msgspec.msgpack.encode(seen)


@dataclass(frozen=True)
class EmptyPiece(TablePiece):
    """A file with nothing in it, as a failed export leaves. `on-error` decides what becomes of it."""

    name: str

    def __str__(self) -> str:
        return repr(self.folder + self.name)

    def file(self) -> str:
        return self.name

    def content(self) -> object:
        return self.name

    def parse(self, faults: list[Fault]) -> Iterator[Parsed]:
        faults.append(Fault(self.name, None, *EMPTY))
        return iter(())
