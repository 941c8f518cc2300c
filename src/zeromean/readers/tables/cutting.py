"""Opens and hashes a table's files, and cuts them into pieces of a useful size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice
from math import ceil
from typing import TypeAlias

from zeromean.core.errors import OptionError, ZeromeanError, listed
from zeromean.core.hashing import BLOCK, digest, digest_of_blocks
from zeromean.core.source import Context, Input
from zeromean.readers.layouts.classes import Group, arrange
from zeromean.readers.listing import Listing
from zeromean.readers.tables import feather, parquet, row_groups, segments, textfile
from zeromean.readers.tables.columnar import ColumnarFile
from zeromean.readers.tables.delimited import CsvPiece
from zeromean.readers.tables.dialect import Dialect
from zeromean.readers.tables.evidence import TypeRequest
from zeromean.readers.tables.held import HeldTable
from zeromean.readers.tables.jsonl import JsonPiece
from zeromean.readers.tables.naming import known_header
from zeromean.readers.tables.piece import EMPTY, EmptyPiece, Reading, Stamped, TablePiece
from zeromean.readers.tables.row_groups import ColumnarPiece
from zeromean.readers.tables.sample import BadLine
from zeromean.readers.tables.segments import Scanned, Segment
from zeromean.readers.tables.textfile import EmptyFile, Opening, TextFile
from zeromean.readers.trees import Tree
from zeromean.routing.load import Load

File: TypeAlias = TextFile | ColumnarFile
Opener: TypeAlias = Callable[[Opening], Sequence[File | EmptyFile]]
#: The fields that every piece starts with.
_Common: TypeAlias = tuple[str, str, Load, Mapping[str, str | None], Mapping[str, TypeRequest]]

_PREVIEW_BYTES = 1 << 16
#: Up to this many files, each is a piece of its own, so that a new file never makes another be parsed again.
_FEW_FILES = 64


def column_names(file: File | HeldTable) -> tuple[str, ...]:
    """Empty for JSON Lines, where any line may bring more."""
    if isinstance(file, TextFile):
        return file.dialect.names if file.dialect else ()
    return file.names


def form(file: File | HeldTable) -> object:
    """Files of one form are read alike."""
    dialect = file.dialect if isinstance(file, TextFile) else None
    return column_names(file), dialect and (dialect.delimiter, dialect.quotes_text)


class Cutter:
    """Opens the first file at once, for a preview, and all the others when it is asked to cut."""

    def __init__(self, load: Load, listings: list[Listing], context: Context, opener: Opener | None = None) -> None:
        self._load, self._context, self._open = load, context, opener or _open
        self._known = known_header(load, context)
        groups = arrange(listings, context.one_split)
        self._groups = sorted(groups, key=lambda group: (group.split != "train", group.split))
        self._splits = list(dict.fromkeys(group.split for group in self._groups))
        if isinstance(load.sheet, dict):
            self._check_sheets(load.sheet)
        self._folders: dict[str, str] = {}
        self._files: list[File | EmptyFile] = []
        self.inputs: list[Input] = []
        self.notes: list[str] = []
        self.first = self._first_with_content()

    def _check_sheets(self, sheets: Mapping[str, object]) -> None:
        if strange := [split for split in sheets if split not in self._splits]:
            fact = f"`sheet` names {listed(strange)}, but the table's splits are {listed(self._splits)}."
            raise OptionError(fact, "Name only those, or give one sheet for all.")
        workbooks = [group.listing.path_of(group.names[0]) for group in self._groups]
        for group, workbook in zip(self._groups, workbooks, strict=True):
            if group.split not in sheets and workbooks.count(workbook) > 1:  # it would take train's rows again
                raise OptionError(f"{workbook} holds several splits.", f"Give `sheet` one for {group.split} too.")

    def _first_with_content(self) -> File:
        group = self._groups[0]
        for name in group.names:
            [(_, file)] = self._opened([(group, [name])], peek=True)
            if not isinstance(file, EmptyFile):
                return file
        raise ZeromeanError(*EMPTY, place=group.listing.folder + group.names[0])

    def _opened(self, parts: Sequence[tuple[Group, Sequence[str]]], peek: bool) -> list[tuple[str, File | EmptyFile]]:
        """Each file with its split. The files of one part are opened by one task."""
        load, scratch, files = self._load, self._context.scratch, []
        is_by_split, tasks = len(self._splits) > 1 or isinstance(load.sheet, dict), []
        for group, names in parts:
            tree, split = group.listing.tree.only(names), group.split if is_by_split else None
            tasks.append(Opening(tree, names, group.listing.folder, load, scratch, peek, self._known, split))
        for (group, _), found in zip(parts, list(self._context.engine.map("open", self._open, tasks)), strict=True):
            self._folders |= {file.file.location: group.listing.folder for file in found}
            files += [(group.split, file) for file in found]
        return files

    def shown(self, file: File) -> str:
        return self._folders[file.file.location] + file.file.name

    def names_in_any_file(self) -> set[str]:
        files = self._opened([(group, group.names) for group in self._groups], peek=True)
        return {name for _, file in files if not isinstance(file, EmptyFile) for name in column_names(file)}

    def _common(self, file: Stamped, split: str, reading: Reading) -> _Common:
        return split, self._folders[file.location], self._load, reading.names, reading.requests

    def preview(self, file: File, reading: Reading) -> TablePiece:
        """The first rows of a file."""
        common = self._common(file.file, self._groups[0].split, reading)
        if isinstance(file, ColumnarFile):
            return ColumnarPiece(*common, file.file, file.read, row_groups.first_rows(file))
        lines = file.dialect.lines if file.dialect else 0
        start = Segment(file.file, file.start, file.start + self._preview_size(file), lines, True, False, ())
        if file.dialect:
            start = start._replace(header=file.dialect.header)
            return CsvPiece(
                *common, (start,), file.dialect.delimiter, preview=True, quotes_text=self._quotes_text(file.dialect)
            )
        return JsonPiece(*common, (start,))

    def _preview_size(self, file: TextFile) -> int:
        try:
            return len(textfile.whole_lines(file.file, file.start, file.stop, _PREVIEW_BYTES))
        except BadLine as error:
            raise error.in_file(self.shown(file)) from None

    def previews_all(self, file: File) -> bool:
        return isinstance(file, TextFile) and file.stop - file.start <= _PREVIEW_BYTES

    def rows_like(self, previewed_rows: int) -> int:
        """The rows of all files, once they are cut. Those of text are judged by the start of the first file."""
        files = self._files or [self.first]
        stated = sum(rows for file in files if isinstance(file, ColumnarFile) for rows, _ in file.groups)
        text_bytes = sum(file.stop - file.start for file in files if isinstance(file, TextFile))
        if isinstance(self.first, ColumnarFile):
            return stated + text_bytes // (8 * max(len(self.first.names), 1))
        return stated + round(previewed_rows * text_bytes / max(self._preview_size(self.first), 1))

    def cut(self, reading_of: Callable[[File, str], Reading]) -> Iterator[TablePiece]:
        count = sum(len(group.names) for group in self._groups)
        step = min(ceil(count / _FEW_FILES), 256)
        parts = [
            (group, group.names[start : start + step])
            for group in self._groups
            for start in range(0, len(group.names), step)
        ]
        files = self._opened(parts, peek=False)
        self._files = [file for _, file in files]
        self.first = next((file for file in self._files if not isinstance(file, EmptyFile)), self.first)  # a new copy
        # Every header is checked before any large file is hashed.
        readings = [
            Reading({}, {}) if isinstance(file, EmptyFile) else reading_of(file, split) for split, file in files
        ]
        scans = self._scans([file for _, file in files if isinstance(file, TextFile) and not file.digest])
        hashes = self._hashes([file.file for _, file in files if isinstance(file, ColumnarFile)])
        batch, unread = list[Segment](), dict[str, None]()
        for index, ((split, file), reading) in enumerate(zip(files, readings, strict=True)):
            common, blocks = self._common(file.file, split, reading), ceil(file.file.stamp[0] / BLOCK)
            if isinstance(file, EmptyFile):
                file_hash = file.digest
                yield EmptyPiece(*common, file.file.name)
            elif isinstance(file, ColumnarFile):
                file_hash = digest_of_blocks(list(islice(hashes, blocks)))
                unread |= dict.fromkeys(file.unread)
                yield from (
                    ColumnarPiece(*common, file.file, file.read, span) for span in row_groups.spans(file, file_hash)
                )
            else:
                scanned = [] if file.digest else list(islice(scans, blocks))
                file_hash = file.digest or digest_of_blocks([block.digest for block in scanned])
                # Files of one form and split have the very same reading.
                alike = count > _FEW_FILES and index + 1 < count and readings[index + 1] is reading
                joins_next = alike and _is_small(file) and _is_small(files[index + 1][1])
                for segment in segments.cut(file, scanned, _blocks_in_piece(len(reading.names))):
                    batch.append(segment)
                    if not joins_next or _ends_batch(batch):
                        yield self._text_piece(common, file, tuple(batch))
                        batch = []
                self._note_titles(file)
            self.inputs.append((split, file.file.name, file_hash))
        if unread:
            self.notes.append(
                f"left out {listed(unread)}, of folder names or an index. To read one, name it in `types`"
            )

    def _scans(self, files: list[TextFile]) -> Iterator[Scanned]:
        blocks = [segments.Block(file, start) for file in files for start in range(0, file.file.stamp[0], BLOCK)]
        return iter(list(self._context.engine.map("hash", segments.scan, blocks)))

    def _hashes(self, files: list[Stamped]) -> Iterator[str]:
        step = 4 * BLOCK
        spans = [
            (file, start, min(start + step, file.stamp[0])) for file in files for start in range(0, file.stamp[0], step)
        ]
        return chain(*self._context.engine.map("hash", parquet.hash_blocks, spans))

    def _text_piece(self, common: _Common, file: TextFile, parts: tuple[Segment, ...]) -> TablePiece:
        if file.dialect:
            is_new_data = self._context.expected is not None and self._context.one_split
            quotes_text = self._quotes_text(file.dialect)
            return CsvPiece(
                *common, parts, file.dialect.delimiter, keeps_empty_rows=is_new_data, quotes_text=quotes_text
            )
        return JsonPiece(*common, parts, closed=self._context.expected is not None)

    def _quotes_text(self, dialect: Dialect) -> bool:
        """A saved fit that took a bare NA for a category goes on doing so."""
        if not dialect.quotes_text:
            return False
        knows_na = any("NA" in known for known in self._context.categories.values())
        return not knows_na or "quotes-text" in self._context.found

    def _note_titles(self, file: TextFile) -> None:
        if file.dialect and file.dialect.titles and len(self.notes) < 3:
            self.notes.append(f"{file.file.name}: left out above the rows: {' / '.join(file.dialect.titles)[:100]!r}")
        if file.footnotes and len(self.notes) < 3:
            self.notes.append(f"{file.file.name}: left out below the table: {' / '.join(file.footnotes)[:100]!r}")


def _open(task: Opening) -> list[File | EmptyFile]:
    files: list[File | EmptyFile] = []
    for open_columnar, names in groupby(task.names, lambda name: _columnar_opener(task.tree, name)):
        if open_columnar:
            files += [open_columnar(task.tree, name, task.scratch, task.load) for name in names]
        else:
            files += textfile.open_files(task._replace(names=list(names)))
    return files


def _columnar_opener(tree: Tree, name: str) -> Callable[[Tree, str, str, Load], ColumnarFile] | None:
    if feather.is_feather(name):
        return feather.open_feather
    return parquet.open_parquet if parquet.is_parquet(tree, name) else None


def _is_small(file: File | EmptyFile) -> bool:
    return isinstance(file, TextFile) and file.digest is not None


def _blocks_in_piece(columns: int) -> int:
    """A wide table needs many rows a piece, or the work for each column outweighs its cells."""
    return min(ceil(columns / 600), 4) or 1


def _ends_batch(batch: list[Segment]) -> bool:
    """Content-defined chunking: a batch of small files ends at one whose name hashes to zero.

    A new file then changes only one batch, and the others are still in the cache.
    """
    last = batch[-1]
    odds = max((2 << 20) // max(last.stop, 8192), 1)  # batches of about 2 MB, or 256 files
    is_cut = int(digest(last.file.name.encode(errors="replace")), 16) % odds == 0
    return is_cut or sum(segment.stop for segment in batch) > BLOCK
