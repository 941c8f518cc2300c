"""Opens CSV, JSON Lines and Excel files as UTF-8 text, and finds where their rows begin and end."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

from msgspec import structs

from zeromean.core.hashing import BLOCK, digest, digest_of
from zeromean.readers.listing import suffix_of
from zeromean.readers.tables import footer
from zeromean.readers.tables.dialect import Dialect, sniff
from zeromean.readers.tables.foreign import ENCODING, refuse_other_formats
from zeromean.readers.tables.piece import Stamped
from zeromean.readers.tables.sample import BadLine
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import COMPRESSED, unpacked
from zeromean.routing.load import Load
from zeromean.system import storage

ROW_LIMIT = 64 << 20
JSON_LINES, EXCEL = ("jsonl", "ndjson", "json"), ("xlsx", "xlsm", "xls", "ods")
_HEAD, _TAIL = 1 << 18, 1 << 16
_UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
#: A cell between tabs that starts with a quote, and one in which words go on after the closing quote.
_OPENS_QUOTE, _QUOTATION = re.compile(rb'(?<![^\t])"[^\t\r\n]*'), re.compile(rb'(?<![^\t])"[^"\t]+" *[A-Za-z]')


class TextFile(NamedTuple):
    file: Stamped
    #: None for JSON Lines.
    dialect: Dialect | None
    start: int
    stop: int
    #: The hash of a file of one block.
    digest: str | None
    #: The lines past `stop` that were left out unasked.
    footnotes: tuple[str, ...] = ()


class EmptyFile(NamedTuple):
    file: Stamped
    digest: str


class Opening(NamedTuple):
    tree: Tree
    names: Sequence[str]
    folder: str
    load: Load
    scratch: str
    #: Copy only the start.
    peek: bool
    #: For new data, the cells that the header of the fit's own data had.
    known: frozenset[str] = frozenset()
    #: The files' split, where each split may have a sheet of its own.
    split: str | None = None

    def __str__(self) -> str:
        return f"{self.folder}{self.names[0]}"


def open_files(task: Opening) -> list[TextFile | EmptyFile]:
    files: list[TextFile | EmptyFile] = []
    dialects: dict[bytes, Dialect] = {}
    for name in task.names:
        try:
            files.append(_opened(task, name, dialects))
        except BadLine as error:
            raise error.in_file(task.folder + name) from None
    return files


def _opened(task: Opening, name: str, dialects: dict[bytes, Dialect]) -> TextFile | EmptyFile:
    """`dialects` has those of earlier files by the bytes above their rows, since files that start alike share one."""
    suffix = suffix_of(name)
    file, delimiter = _from_excel(task, name) if suffix in EXCEL else (_as_utf8(task, name), None)
    size = file.stamp[0]
    head = storage.read(file.location, 0, size if size <= BLOCK else _HEAD)
    file_hash = digest(head) if size <= BLOCK else None
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    if file_hash and (size == start or head[start:].isspace()):
        return EmptyFile(file, file_hash)
    if suffix in JSON_LINES:
        return TextFile(file, None, start, size, file_hash)
    dialect = next((dialect for top, dialect in dialects.items() if head.startswith(top)), None)
    if dialect is None:
        refuse_other_formats(head, is_skipping=bool(task.load.skip_rows))
        load = structs.replace(task.load, delimiter=delimiter) if delimiter else task.load
        dialect = sniff(whole_lines(file, 0, size, _HEAD), load, task.known)
        # With one column, it is the rows that tell the delimiter.
        if head[: dialect.start].endswith(b"\n") and len(dialect.names) > 1:
            dialects[head[: dialect.start]] = dialect
    is_cut_short = task.peek and size > 4 * BLOCK
    stop, footnotes = (size, ()) if is_cut_short else _end(file, head, dialect, task.load)
    return TextFile(file, dialect, dialect.start, stop, file_hash, footnotes)


def whole_lines(file: Stamped, start: int, stop: int, size: int) -> bytes:
    """About `size` bytes from `start`, or more to make a few lines."""
    while True:
        data = storage.read(file.location, start, min(start + size, stop))
        if start + size >= stop:
            return data
        if data.count(b"\n") > 3 or (size > ROW_LIMIT and b"\n" in data):
            return data[: data.rindex(b"\n") + 1]
        if size > ROW_LIMIT:
            raise BadLine(None, f"has a line of more than {ROW_LIMIT >> 20} MB.", "Check that it is a table.")
        size *= 4


def _from_excel(task: Opening, name: str) -> tuple[Stamped, str]:
    """A copy of the sheet as CSV, and its delimiter."""
    from zeromean.readers.tables.excel import as_csv

    stem = f"{task.scratch}/{digest_of(task.tree.root, name, task.load.sheet, task.split)}"
    copies = {delimiter: f"{stem}.{ord(delimiter)}.text" for delimiter in ",;"}
    # The first file is opened twice, and converted once.
    delimiter = next((mark for mark, copy in copies.items() if storage.at(copy).kind(copy)), None)
    if delimiter is None:
        with unpacked(task.tree, name) as stream:
            workbook = stream.read()
        text, delimiter = as_csv(workbook, task.load, task.split)
        storage.write(copies[delimiter], text)
    return Stamped(name, copies[delimiter], storage.at(stem).stamp(copies[delimiter])), delimiter


def _as_utf8(task: Opening, name: str) -> Stamped:
    """The file itself where it is plain UTF-8, else a copy that is, so that every core can read a part of it."""
    location, encoding = task.tree.location(name), codecs.lookup(task.load.encoding).name
    copy = f"{task.scratch}/{digest_of(task.tree.root, name)}.text"
    is_plain = encoding in ("utf-8", "utf-8-sig") and not name.lower().endswith(COMPRESSED)
    start = storage.read(location, 0, _TAIL) if location and is_plain else None
    if location is None or start is None or start.startswith(_UTF16_MARKS):
        with unpacked(task.tree, name) as stream:
            _write_copy(copy, _utf8_blocks(stream, task.load.encoding), task.peek)
        location, start = copy, storage.read(copy, 0, _TAIL)
    mended: Iterable[bytes] | None = None
    if b"\r" in start.rstrip(b"\r\n") and b"\n" not in start.rstrip(b"\r\n"):  # the line ends of old Macs
        mended = (block.replace(b"\r", b"\n") for block in _lines_of(location))
    elif b"\t" in start and task.load.separator in (None, "\t") and _is_unquoted_tsv(storage.read(location, 0, _HEAD)):
        mended = (_OPENS_QUOTE.sub(_in_quotes, line) if b'"' in line else line for line in _lines_of(location))
    if mended:
        location = f"{copy}.mended"
        _write_copy(location, mended, task.peek)
    return Stamped(name, location, storage.at(location).stamp(location))


def _write_copy(location: str, parts: Iterable[bytes], only_start: bool) -> None:
    with storage.create(location) as file:
        for part in parts:
            file.write(part)
            if only_start and file.size > 4 * BLOCK:
                break


def _utf8_blocks(stream: BinaryIO, encoding: str) -> Iterator[bytes]:
    first = stream.read(1 << 20)
    blocks = chain([first], iter(lambda: stream.read(1 << 20), b""))
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        if not first.startswith(_UTF16_MARKS):
            yield from blocks
            return
        encoding = "utf-32" if first.startswith(codecs.BOM_UTF32_LE) else "utf-16"  # the mark states it
    try:
        yield from (text.encode() for text in codecs.iterdecode(blocks, encoding))
    except UnicodeError as error:
        raise BadLine(None, f"is not {encoding} ({error}).", ENCODING) from None


def _lines_of(location: str) -> Iterator[bytes]:
    """A file with no line feed comes in parts as long as the longest row."""
    with storage.at(location).open(location) as stream:
        yield from iter(lambda: stream.readline(ROW_LIMIT), b"")


def _is_unquoted_tsv(head: bytes) -> bool:
    """Whether quotes are plain text, as in corpora: a row has some that no writer of quoted cells would leave."""
    first, *lines = head.split(b"\n")
    rows = (line for line in lines if b'"' in line and line.count(b"\t") == first.count(b"\t"))
    starts_quoted = _OPENS_QUOTE.search(first.removeprefix(codecs.BOM_UTF8)) and not _QUOTATION.search(first)
    return b"\t" in first and not starts_quoted and any(map(_QUOTATION.search, rows))


def _in_quotes(cell: re.Match[bytes]) -> bytes:
    return b'"' + cell[0].replace(b'"', b'""') + b'"'


def _end(file: Stamped, head: bytes, dialect: Dialect, load: Load) -> tuple[int, tuple[str, ...]]:
    """Where the rows end, and the footnotes below them. `skip-last` states their number instead."""
    size = file.stamp[0]
    start = max(dialect.start, size - (BLOCK if load.skip_last else _TAIL))
    tail = head[start:] if len(head) == size else storage.read(file.location, start, size)
    is_whole = start == dialect.start
    count = load.skip_last
    if count is None:
        count = footer.count_footnotes(tail, dialect.delimiter, len(dialect.names), is_whole, load)
    left_out = list(islice(footer.last_lines(tail, dialect.delimiter, is_whole), min(count, len(tail))))
    if len(left_out) < count and not is_whole:
        raise BadLine(None, f"has more than {BLOCK >> 20} MB in its last rows.", "Lower `skip-last`.")
    if not left_out and len(dialect.names) > 1:
        return size, ()
    # Nor are the empty lines above them rows, or the blank ones that end a single column.
    rows = tail[: left_out[-1][0] if left_out else None].rstrip(f"\r\n\t {dialect.delimiter}".encode())
    stop = (tail.find(b"\n", len(rows)) + 1 or len(tail)) if rows else 0
    notes = [" ".join(line.cells) for _, line in reversed(left_out)] if load.skip_last is None else []
    return start + stop, tuple(notes)
