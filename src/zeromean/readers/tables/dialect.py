"""Reads the top of a CSV: its delimiter, its column names, and where the rows begin."""

import codecs
import csv
import io
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from zeromean.core.errors import listed
from zeromean.readers.tables import header
from zeromean.readers.tables.header import BadLine, Row
from zeromean.readers.tables.numbers import is_number
from zeromean.readers.tables.quoting import UNCLOSED, Quotes
from zeromean.routing.load import DELIMITERS, Load

ENCODING = "Set `encoding` in load to the file's own, such as cp1252, gbk or utf-16."
_SAMPLE_LINES, _SAMPLE_ROWS, _SAMPLE_CELLS = 5000, 200, 20_000

csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))


class Dialect(NamedTuple):
    delimiter: str
    names: tuple[str, ...]
    #: The bytes and lines before the first row of data.
    start: int
    lines: int
    #: The lines above the header that were taken for a title.
    titles: tuple[str, ...] = ()


def skipped_lines(load: Load) -> set[int]:
    return set(range(1, load.skip_rows + 1) if isinstance(load.skip_rows, int) else load.skip_rows or ())


def sniff(head: bytes, load: Load) -> Dialect:
    """`head` is whole lines from the start of the file."""
    if head[:4096].count(0) * 10 > len(head[:4096]):
        raise BadLine(None, "is not UTF-8 text: it has zero bytes, as UTF-16 and binary files do.", ENCODING)
    raw, skipped = list(islice(io.BytesIO(head), _SAMPLE_LINES)), skipped_lines(load)
    lines = ["\n" if number in skipped else _decoded(line, number) for number, line in enumerate(raw, 1)]
    delimiter = load.separator or _delimiter(lines, load)
    if not (rows := _rows(lines, delimiter)):
        raise BadLine(None, "has no header and no rows.", "Lower `skip-rows`." if skipped else "Remove it.")
    if load.names:
        at = header.first_data(rows, len(load.names))
        names, end = load.names, _lines_above_data(rows[at], rows[at + 1 :], load.names, load)
    else:
        at = 0 if isinstance(load.skip_rows, int) else header.find(rows)
        _check_closed(lines[: rows[at].end], delimiter)
        _check_single(rows[at], rows[at + 1 :], delimiter)
        names, end = header.names(rows[at], rows[at + 1 :]), rows[at].end
    end = _past_skipped(end, lines, skipped)
    start = sum(map(len, raw[:end])) or len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    return Dialect(delimiter, names, start, end, tuple(lines[row.line - 1].strip() for row in rows[:at]))


def _decoded(line: bytes, number: int) -> str:
    try:
        return line.decode("utf-8-sig" if number == 1 else "utf-8")
    except UnicodeDecodeError:
        raise BadLine(number, "is not UTF-8.", ENCODING) from None


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    """The first rows that are not empty."""
    reader = csv.reader((line.replace("\r", "") for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows, end, total = [], 0, 0
    for found in reader:
        cells = [cell.strip() for cell in found]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(cells, len(found), end + 1, reader.line_num))
        end, total = reader.line_num, total + len(found)
        if len(rows) > _SAMPLE_ROWS or (total > _SAMPLE_CELLS and len(rows) > 20):
            break
    return rows


def _delimiter(lines: list[str], load: Load) -> str:
    """The one that makes a table of the lines. Python's sniffer chooses where several do."""
    top = "".join(lines[:_SAMPLE_ROWS])
    scores = {each: score for each in DELIMITERS if each in top and (score := _score(lines, each, load))}
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        # Where a comma and a rarer mark both fit, the commas are in the text: "size, cm;weight, kg".
        sniffer = csv.Sniffer()
        sniffer.preferred = ["\t", ";", ",", "|"]
        with suppress(csv.Error):
            return sniffer.sniff("".join(lines[:20])[:4096], "".join(best)).delimiter
    if best == [","] and not load.names and _is_one_column_with_commas(_rows(lines, ",")):
        return ";"
    if not best and _is_aligned(_rows(lines, " ")):
        return " "
    return best[0] if best else ";" if load.decimal == "," else ","


def _score(lines: list[str], delimiter: str, load: Load) -> tuple[int, ...] | None:
    """How much of a table the delimiter makes, or None if it makes none."""
    rows = _rows(lines, delimiter)
    if not rows or (width := header.usual_width(rows)) < 2:
        return None
    table = [row for row in rows if width in (row.width, len(row.cells))]
    # Decimal commas also make even rows, but under no header of their own.
    headed = width == len(load.names) if load.names else not table[0].has_number
    if not headed and delimiter == load.decimal:
        return None
    return (
        headed,
        any(row.filled > 1 for row in table),
        len(table) * 2 > len(rows),
        table[0].line == rows[0].line,
        len(table),
    )


def _is_one_column_with_commas(rows: list[Row]) -> bool:
    """One name, and right below it numbers that the commas would cut in two."""
    (top, *below), joined = rows, (",".join(row.cells) for row in rows[1:])
    is_name = top.width == 1 and not top.has_number and bool(below) and below[0].line == top.end + 1
    return is_name and any(len(row.cells) > 1 for row in below) and all(map(is_number, joined))


def _is_aligned(rows: list[Row]) -> bool:
    """Columns of numbers with spaces between them, which cannot be the spaces between thousands."""
    even = all(len(row.cells) == len(rows[0].cells) and all(map(is_number, row.cells)) for row in rows[1:])
    return even and not all(is_number(" ".join(row.cells)) for row in rows[1:])


def _check_closed(lines: list[str], delimiter: str) -> None:
    data = "".join(lines).encode()
    if (offset := Quotes.find(data, delimiter).first_runaway(data, delimiter)) is not None:
        raise BadLine(data.count(b"\n", 0, offset) + 1, *UNCLOSED)


def _check_single(top: Row, below: list[Row], delimiter: str) -> None:
    if delimiter == "," and _is_one_column_with_commas([top, *below]):
        remedy = "If they are decimal marks, set `decimal: ','`; if they mark thousands, set `delimiter: ';'`."
        raise BadLine(top.line, "names one column, but the rows below it have commas.", remedy)


def _lines_above_data(top: Row, below: list[Row], names: tuple[str, ...], load: Load) -> int:
    """With `names`, the top row is data, unless it holds those very names."""
    if repeated := header.twice(names):
        raise BadLine(None, f"`names` has {listed(repeated)} twice.", "Rename one.")
    if [cell.casefold() for cell in top.cells] == [name.casefold() for name in names]:
        return top.end
    if load.skip_rows is None and header.heads_numbers(top, below):
        raise BadLine(top.line, "reads as a header, but `names` is set.", f"Add `skip-rows: {top.end}`.")
    if not any(len(row.cells) <= len(names) <= row.width for row in (top, *below)):
        raise BadLine(top.line, f"has {len(top.cells)} cells, but `names` has {len(names)}.", "Name every column.")
    return top.line - 1


def _past_skipped(end: int, lines: list[str], skipped: set[int]) -> int:
    """The lines before the data, with the skipped ones between the header and it."""
    last = max(skipped, default=0)
    if any(line.strip() for line in lines[end:last]) or last > _SAMPLE_LINES:
        raise BadLine(last, "lies among the data.", "`skip-rows` takes lines above it; use `on-error: skip`.")
    return max(end, last)
