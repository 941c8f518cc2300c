"""Turns a sheet into CSV, so that titles, totals and types are handled in one place."""

import csv
import io
from typing import Any, BinaryIO

from zeromean.core.errors import extra, listed, suggestion
from zeromean.sources.tables.dialect import BadLine
from zeromean.system.storage import Writer


def write_as_csv(workbook: BinaryIO, sheet: int | str | None, file: Writer) -> None:
    calamine = extra("python_calamine", "xlsx", "A spreadsheet")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(workbook.read()))
        rows = book.get_sheet_by_name(_chosen(book, sheet)).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise BadLine(None, f"cannot be read as a spreadsheet ({error}).", "Save it again, with no password.") from None
    text = io.TextIOWrapper(io.BufferedWriter(file), "utf-8", newline="")
    # Excel holds every number as a float.
    cells = (
        [int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell for cell in row]
        for row in rows
    )
    csv.writer(text, lineterminator="\n").writerows(cells)
    text.flush()
    text.detach().detach()


def _chosen(book: Any, sheet: int | str | None) -> str:
    names: list[str] = book.sheet_names
    if str(sheet) in names and sheet is not None:
        return str(sheet)
    if isinstance(sheet, int) and sheet < len(names):
        return names[sheet]
    if sheet is not None:
        raise BadLine(None, f"has no sheet {sheet!r}.", suggestion(str(sheet), names))
    filled = [name for name in names if book.get_sheet_by_name(name).height] if len(names) > 1 else names
    if len(filled) > 1:
        raise BadLine(None, f"has the sheets {listed(filled)}.", "Choose one with `sheet` in load.")
    return (filled or names)[0]
