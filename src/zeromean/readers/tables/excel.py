"""Turns a sheet into CSV, so that titles, totals and types are handled in one place."""

import csv
import io
import re
from typing import Any

from zeromean.core.errors import extra, listed, suggestion
from zeromean.readers.tables import numbers
from zeromean.readers.tables.header import BadLine
from zeromean.readers.tables.piece import given_decimal
from zeromean.routing.load import Load

_WITH_POINT, _WITH_COMMA = re.compile(numbers.pattern(".")), re.compile(numbers.pattern(","))


def as_csv(workbook: bytes, load: Load) -> tuple[bytes, str]:
    """The text and its delimiter."""
    calamine = extra("python_calamine", "xlsx", "A spreadsheet")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(workbook))
        rows = _sheet(book, _chosen(book, load.sheet)).to_python(skip_empty_area=False, preserve_errors=True)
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


def _types_commas(rows: list[list[Any]]) -> bool:
    """Whether the numbers that are stored as text speak for a decimal comma."""
    texts = (cell.strip() for row in rows for cell in row if isinstance(cell, str) and cell)
    return sum(bool(_WITH_COMMA.match(text)) - bool(_WITH_POINT.match(text)) for text in texts) > 0


def _sheet(book: Any, name: str) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _chosen(book: Any, sheet: int | str | None) -> str:
    names: list[str] = book.sheet_names
    if str(sheet) in names and sheet is not None:
        return str(sheet)
    if isinstance(sheet, int) and sheet < len(names):
        return names[sheet]
    if sheet is not None:
        raise BadLine(None, f"has no sheet {sheet!r}.", suggestion(str(sheet), names))
    filled = [name for name in names if _sheet(book, name).height] if len(names) > 1 else names
    if len(filled) > 1:
        raise BadLine(None, f"has the sheets {listed(filled)}.", "Choose one with `sheet` in load.")
    return (filled or names)[0]
