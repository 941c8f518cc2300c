"""Turns a sheet into CSV, so that titles, totals and types are handled in one place."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any
from xml.etree import ElementTree

from zeromean.core.errors import extra, listed, suggestion
from zeromean.readers.archives.members import is_bomb
from zeromean.readers.layouts import yaml_line
from zeromean.readers.tables import numbers
from zeromean.readers.tables.piece import given_decimal
from zeromean.readers.tables.sample import BadLine, choices
from zeromean.routing.load import Load

_WITH_POINT, _WITH_COMMA = re.compile(numbers.pattern(".")), re.compile(numbers.pattern(","))
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)([0-9]+)"[^>]*(?<!/)><(?!/)')
_STATED_EXTENT = re.compile(rb'dimension ref="[A-Z0-9]+:([A-Z]+)([0-9]+)"')
#: Calamine holds every cell up to the last filled row and column, so a larger sheet must be a tenth full.
_MOST_EMPTY_CELLS = 4_000_000
_LINKS = "xl/_rels/workbook.xml.rels"


def as_csv(workbook: bytes, load: Load, split: str | None) -> tuple[bytes, str]:
    """The text and its delimiter. `split` is the workbook's, where each split may have its own sheet."""
    calamine = extra("python_calamine", "xlsx", "A spreadsheet")
    _refuse_bomb(workbook)
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(workbook))
        rows = _sheet(workbook, book, _chosen(workbook, book, load, split)).to_python(
            skip_empty_area=False, preserve_errors=True
        )
    except calamine.CalamineError as error:
        raise BadLine(None, f"cannot be read as a spreadsheet ({error}).", "Save it again, with no password.") from None
    # True numbers are spelled like those that were typed as text, so that one decimal mark fits both.
    has_commas = given == "," if (given := given_decimal(load)) else _types_commas(rows)
    delimiter, decimal = ";," if has_commas else ",."

    def spelled(cell: Any) -> Any:
        if isinstance(cell, float):  # Excel holds every number as one
            return int(cell) if cell.is_integer() and abs(cell) < 1e16 else repr(cell).replace(".", decimal)
        return cell.value if isinstance(cell, calamine.CellError) else cell

    text = io.StringIO(newline="")
    csv.writer(text, delimiter=delimiter).writerows(map(spelled, row) for row in rows)
    return text.getvalue().encode(), delimiter


def _refuse_bomb(workbook: bytes) -> None:
    with suppress(zipfile.BadZipFile):  # an xls is not a zip
        for part in zipfile.ZipFile(io.BytesIO(workbook)).infolist():
            if is_bomb(part.file_size, part.compress_size):
                raise BadLine(None, f"claims to unpack to {part.file_size:,} bytes.", "If it does, save it as CSV.")


def _types_commas(rows: list[list[Any]]) -> bool:
    """Whether the numbers that are stored as text speak for a decimal comma."""
    texts = (cell.strip() for row in rows for cell in row if isinstance(cell, str) and cell)
    return sum(bool(_WITH_COMMA.match(text)) - bool(_WITH_POINT.match(text)) for text in texts) > 0


def _sheet(workbook: bytes, book: Any, name: str) -> Any:
    with suppress(zipfile.BadZipFile, KeyError, ElementTree.ParseError):  # no xlsx, or calamine names the damage
        _check_extent(zipfile.ZipFile(io.BytesIO(workbook)), name)
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _check_extent(archive: zipfile.ZipFile, name: str) -> None:
    """Refuses a sheet with a stray cell far from its table, before that takes gigabytes."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(archive.read(_LINKS))}
    ids = {sheet.get("name"): value for sheet in sheets for key, value in sheet.items() if key.endswith("}id")}
    path = "xl/" + links[ids[name]].removeprefix("/xl/")
    with archive.open(path) as xml:
        stated = _STATED_EXTENT.search(xml.read(4096))
    if stated and _column_number(stated[1]) * int(stated[2]) <= _MOST_EMPTY_CELLS:
        return
    filled, last_row, last_column = 0, 0, b"A"
    with archive.open(path) as xml:
        for cells in _filled_cells(xml):
            filled, last_row = filled + len(cells), max(last_row, int(cells[-1][1]))
            last_column = max({last_column, *(column for column, _ in cells)}, key=_column_number)
    if _column_number(last_column) * last_row > max(_MOST_EMPTY_CELLS, 10 * filled):
        fact = f"has only {filled:,} filled cells, but they reach to column {last_column.decode()} and row {last_row}."
        raise BadLine(None, fact, f"In the sheet {name!r}, delete the stray cells outside the table.")


def _filled_cells(xml: IO[bytes]) -> Iterator[list[tuple[bytes, bytes]]]:
    """The column and row of each, a block at a time."""
    rest = b""
    while block := xml.read(1 << 20):
        whole_rows, _, rest = (rest + block).rpartition(b"row>")
        rest = rest[-(1 << 22) :]
        if cells := _FILLED_CELL.findall(whole_rows):
            yield cells


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _chosen(workbook: bytes, book: Any, load: Load, split: str | None) -> str:
    names: list[str] = book.sheet_names
    by_split = load.sheet if isinstance(load.sheet, dict) else {}
    sheet = by_split.get(split or "") if isinstance(load.sheet, dict) else load.sheet
    if str(sheet) in names and sheet is not None:
        return str(sheet)
    if isinstance(sheet, int) and sheet < len(names):
        return names[sheet]
    if sheet is not None:
        raise BadLine(None, f"has no sheet {sheet!r}.", suggestion(str(sheet), names))
    heights = {name: _sheet(workbook, book, name).height for name in names} if len(names) > 1 else {}
    filled = [name for name, height in heights.items() if height]
    if len(filled) <= 1:
        return (filled or names)[0]
    if (of_train := str(by_split.get("train", ""))) in filled:
        return of_train
    outcomes = {}
    for name in sorted(filled, key=lambda name: -heights[name])[:4]:
        option = yaml_line("sheet", by_split | {split: name} if split else name)
        outcomes[option] = f"there are {heights[name]:,} lines"
    raise BadLine(None, f"has the sheets {listed(filled)}.", choices(outcomes))
