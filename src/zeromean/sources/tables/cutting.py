"""Opens and hashes a table's files, and cuts them into pieces of a useful size."""

from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import TypeAlias

from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import BLOCK, digest, digest_of_blocks
from zeromean.core.source import Context, Input
from zeromean.routing.load import Load
from zeromean.sources.layout import Group, arrange
from zeromean.sources.listing import Listing
from zeromean.sources.tables import textfile
from zeromean.sources.tables.cells import Wish
from zeromean.sources.tables.delimited import CsvPiece
from zeromean.sources.tables.dialect import BadLine
from zeromean.sources.tables.jsonl import JsonPiece
from zeromean.sources.tables.parquet import (
    ParquetFile,
    ParquetPiece,
    hash_blocks,
    is_parquet,
    open_parquet,
    row_group_runs,
)
from zeromean.sources.tables.piece import TablePiece
from zeromean.sources.tables.textfile import Opening, Segment, TextFile

File: TypeAlias = TextFile | ParquetFile
Names: TypeAlias = Mapping[str, str | None]
Wishes: TypeAlias = Mapping[str, Wish]

_GLANCE_BYTES, _GLANCE_ROWS = 1 << 16, 256
#: Up to this many files, each is a piece of its own, so that a new file never makes another be parsed again.
_FEW_FILES = 64


def column_names(file: File) -> tuple[str, ...]:
    """Empty for JSON Lines, where any line may bring more."""
    return file.names if isinstance(file, ParquetFile) else file.dialect.names if file.dialect else ()


def form(file: File) -> object:
    """Files of one form are read alike."""
    return column_names(file), isinstance(file, TextFile) and file.dialect and file.dialect.delimiter


def _open(task: Opening) -> list[File]:
    files: list[File] = []
    for parquet, names in groupby(task.names, lambda name: is_parquet(task.tree, name)):
        if parquet:
            files += [open_parquet(task.tree, name, task.scratch) for name in names]
        else:
            files += textfile.open_files(task._replace(names=list(names)))
    return files


class Cutter:
    def __init__(self, load: Load, listings: list[Listing], context: Context) -> None:
        self._load, self._context = load, context
        self._groups = sorted(
            arrange(listings, context.one_split), key=lambda group: (group.split != "train", group.split)
        )
        self._folders: dict[str, str] = {}
        self.inputs: list[Input] = []
        self.notes: list[str] = []
        [[self.first]] = self._opened([(self._groups[0], self._groups[0].names[:1])], peek=True)

    def _opened(self, parts: list[tuple[Group, list[str]]], peek: bool) -> list[list[File]]:
        tasks = [
            Opening(
                group.listing.tree.only(names), names, group.listing.folder, self._load, self._context.scratch, peek
            )
            for group, names in parts
        ]
        found = list(self._context.engine.map("open", _open, tasks))
        self._folders |= {
            file.file.location: task.folder for task, files in zip(tasks, found, strict=True) for file in files
        }
        return found

    def shown(self, file: File) -> str:
        return self._folders[file.file.location] + file.file.name

    def glance(self, file: File, names: Names, wishes: Wishes) -> TablePiece:
        """The first rows of a file."""
        common = "train", self._folders[file.file.location], self._load, names, wishes
        if isinstance(file, ParquetFile):
            return ParquetPiece(*common, file.file, "", (0,) if file.groups else (), 0, _GLANCE_ROWS, glance=True)
        try:
            self._glanced = len(textfile.whole_lines(file.file, file.start, file.stop, _GLANCE_BYTES))
        except BadLine as error:
            raise ZeromeanError(f"{self.shown(file)}: {error}") from None
        segment = Segment(
            file.file,
            file.start,
            file.start + self._glanced,
            file.dialect.lines if file.dialect else 0,
            True,
            False,
            (),
        )
        return (
            CsvPiece(*common, (segment,), file.dialect.delimiter, glance=True)
            if file.dialect
            else JsonPiece(*common, (segment,))
        )

    def rows_like(self, glanced_rows: int) -> int:
        """The rows of the first file, judged by its start."""
        if isinstance(self.first, ParquetFile):
            return sum(rows for rows, _ in self.first.groups)
        return glanced_rows * (self.first.stop - self.first.start) // max(self._glanced, 1)

    def cut(self, reading: Callable[[File, str], tuple[Names, Wishes]]) -> Iterator[TablePiece]:
        count = sum(len(group.names) for group in self._groups)
        step = min(-(-count // _FEW_FILES), 256)
        parts = [
            (group, group.names[at : at + step]) for group in self._groups for at in range(0, len(group.names), step)
        ]
        files = [
            (group.split, file)
            for (group, _), own in zip(parts, self._opened(parts, peek=False), strict=True)
            for file in own
        ]
        readings = [reading(file, split) for split, file in files]
        blocks = [
            textfile.Block(f, at)
            for _, f in files
            if isinstance(f, TextFile) and not f.digest
            for at in range(0, f.file.stamp[0], BLOCK)
        ]
        scans = iter(list(self._context.engine.map("hash", textfile.scan, blocks)))
        spans = [
            (f.file, at, min(at + 4 * BLOCK, f.file.stamp[0]))
            for _, f in files
            if isinstance(f, ParquetFile)
            for at in range(0, f.file.stamp[0], 4 * BLOCK)
        ]
        hashes = (each for own in list(self._context.engine.map("hash", hash_blocks, spans)) for each in own)
        held: list[Segment] = []
        for at, ((split, file), (names, wishes)) in enumerate(zip(files, readings, strict=True)):
            common, block_count = (
                (split, self._folders[file.file.location], self._load, names, wishes),
                -(-file.file.stamp[0] // BLOCK),
            )
            if isinstance(file, ParquetFile):
                whole = digest_of_blocks([next(hashes) for _ in range(block_count)])
                yield from (ParquetPiece(*common, file.file, whole, *run) for run in row_group_runs(file))
            else:
                scanned = [] if file.digest else [next(scans) for _ in range(block_count)]
                whole = file.digest or digest_of_blocks([block.digest for block in scanned])
                # A wide table needs many rows a piece, or the work for each column outweighs its cells.
                for segment in textfile.segments(file, scanned, min(-(-len(names) // 600), 5) or 1):
                    held.append(segment)
                    following = files[at + 1] if at + 1 < len(files) else None
                    alike = (
                        following
                        and following[0] == split
                        and form(following[1]) == form(file)
                        and getattr(following[1], "digest", None)
                    )
                    # Where a run of small files ends depends on their names, so a new one disturbs only its own run.
                    if count > _FEW_FILES and file.digest and alike and not _ends_run(held):
                        continue
                    closed = self._context.expected is not None
                    yield (
                        CsvPiece(*common, tuple(held), file.dialect.delimiter)
                        if file.dialect
                        else JsonPiece(*common, tuple(held), closed)
                    )
                    held = []
                if file.dialect and file.dialect.titles and len(self.notes) < 3:
                    self.notes.append(
                        f"{file.file.name}: left out above the table: {' / '.join(file.dialect.titles)[:100]!r}"
                    )
            self.inputs.append(Input(split, file.file.name, whole))


def _ends_run(held: list[Segment]) -> bool:
    odds = max((2 << 20) // max(held[-1].stop, 8192), 1)  # runs of about 2 MB, or 256 files
    return (
        int(digest(held[-1].file.name.encode(errors="replace")), 16) % odds == 0
        or sum(each.stop for each in held) > BLOCK
    )
