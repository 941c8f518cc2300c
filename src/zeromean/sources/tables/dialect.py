"""Reads the top of a CSV: its delimiter, its header, and where the rows begin."""

import csv
import io
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from zeromean.core.errors import BadInput, listed
from zeromean.routing.load import Load
from zeromean.sources.tables.numbers import MARKERS, is_number

UNNAMED = "unnamed-"
ENCODING = "Set `encoding` in load to the file's own, such as cp1252, gbk or utf-16."
_DELIMITERS = ",;\t|"
_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 20_000

csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))


class Dialect(NamedTuple):
    delimiter: str
    names: tuple[str, ...]
    #: The bytes and lines before the first row of data.
    start: int
    lines: int
    #: The lines above the header that were taken for a title.
    titles: tuple[str, ...] = ()


class _Row(NamedTuple):
    #: Stripped, and with no empty ones at the end.
    cells: list[str]
    width: int
    line: int
    #: The count of lines up to its end.
    end: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_number(self) -> bool:
        return any(map(is_number, self.cells))


class BadLine(BadInput):
    def __init__(self, line: int | None, fact: str, remedy: str) -> None:
        super().__init__(fact, remedy)
        self.line = line


def sniff(head: bytes, load: Load) -> Dialect:
    """`head` is whole lines from the start of the file."""
    if b"\0" in head[:4096]:
        raise BadLine(None, "is not UTF-8 text: it has zero bytes, as UTF-16 and binary files do.", ENCODING)
    raw = io.BytesIO(head).readlines()
    lines = []
    for number, line in enumerate(raw[:5000], 1):
        try:
            lines.append(line.decode("utf-8-sig" if number == 1 else "utf-8"))
        except UnicodeDecodeError:
            raise BadLine(number, "is not UTF-8.", ENCODING) from None
    skipped = set(range(1, load.skip_rows + 1) if isinstance(load.skip_rows, int) else load.skip_rows or ())
    lines = ["\n" if number in skipped else line for number, line in enumerate(lines, 1)]
    delimiter = load.separator or _delimiter(lines, load)
    rows = _rows(lines, delimiter)
    if not rows:
        raise BadLine(None, "is empty.", "Remove it, or name a file with rows.")
    at = _first_data(rows, load.names) if load.names else 0 if isinstance(load.skip_rows, int) else _header(rows)
    if load.names and [cell.casefold() for cell in rows[at].cells] != [name.casefold() for name in load.names]:
        names, end = load.names, rows[at].line - 1
        if load.skip_rows is None and not rows[at].has_number and _is_header(rows[at], rows[at + 1 :]):
            raise BadLine(rows[at].line, "reads as a header, but `names` is set.", f"Add `skip-rows: {rows[at].end}`.")
    else:
        names, end = load.names or _names(rows[at], rows[at + 1 :], delimiter), rows[at].end
    while end + 1 in skipped or (end < len(lines) and not lines[end].strip() and max(skipped, default=0) > end):
        end += 1
    if max(skipped, default=0) > end and isinstance(load.skip_rows, tuple):
        raise BadLine(max(skipped), "lies among the data.", "`skip-rows` takes lines above it; use `on-error: skip`.")
    start = sum(map(len, raw[:end])) or (3 if head.startswith(b"\xef\xbb\xbf") else 0)
    return Dialect(delimiter, tuple(names), start, end, tuple(lines[row.line - 1].strip() for row in rows[:at]))


def _rows(lines: list[str], delimiter: str) -> list[_Row]:
    reader = csv.reader((line.replace("\r", "") for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows, end, total = [], 0, 0
    for found in reader:
        cells = [cell.strip() for cell in found]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(_Row(cells, len(found), end + 1, reader.line_num))
        end, total = reader.line_num, total + len(found)
        if len(rows) > _SAMPLE_ROWS or (total > _SAMPLE_CELLS and len(rows) > 20):
            break
    return rows


def _usual_width(rows: list[_Row]) -> int:
    counts = Counter(row.width for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _delimiter(lines: list[str], load: Load) -> str:
    """The one that makes a table of the lines. Python's sniffer chooses where several do."""
    top, scores = "".join(lines[:_SAMPLE_ROWS]), {}
    for delimiter in _DELIMITERS:
        if delimiter in top and (rows := _rows(lines, delimiter)) and (width := _usual_width(rows)) > 1:
            table = [row for row in rows if row.width == width or len(row.cells) == width]
            # Decimal commas also make even rows, but under no header of their own.
            headed = width == len(load.names) if load.names else not table[0].has_number
            if headed or delimiter != "," or load.decimal != ",":
                scores[delimiter] = headed, len(table) / len(rows) > 0.5, table[0].line == rows[0].line, len(table)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        # Where a comma and a rarer mark both fit, the commas are in the text: "size, cm;weight, kg".
        sniffer = csv.Sniffer()
        sniffer.preferred = ["\t", ";", ",", "|"]
        with suppress(csv.Error):
            return sniffer.sniff("".join(lines[:20])[:4096], "".join(best)).delimiter
    return best[0] if best else ";" if load.decimal == "," else ","


def _header(rows: list[_Row]) -> int:
    """The header's place. Above it lie titles and notes, which fill few cells, or stand apart."""
    width = _usual_width(rows)
    most = max(len(row.cells) for row in rows if row.width == width)
    for at, (row, following) in enumerate(pairwise(rows[:50])):
        apart = following.line > row.end + 1 and not following.has_number and _is_header(following, rows[at + 2 :])
        wide = len(row.cells) >= most and (row.filled > 1 or most == 1 or not row.cells[0])
        if not apart and (wide or (row.filled > 1 and following.has_number and len(following.cells) >= most)):
            return at
        if row.filled > 1 and row.has_number and following.has_number and all(map(is_number, row.cells)):
            return 0  # data is never a title
    return 0 if len(rows) > 50 or len(rows[0].cells) >= len(rows[-1].cells) or rows[-1].has_number else len(rows) - 1


def _first_data(rows: list[_Row], names: tuple[str, ...]) -> int:
    def is_title(row: _Row) -> bool:
        return len(names) > 1 and row.width != len(names) and row.filled == 1 and not row.has_number

    return next((at for at, row in enumerate(rows) if not is_title(row)), 0)


def _numeric_columns(rows: list[_Row]) -> set[int]:
    votes: Counter[int] = Counter()
    for row in rows[:20]:
        for at, cell in enumerate(row.cells[:200]):
            votes[at] += 1 if is_number(cell) else 0 if cell.lower() in MARKERS else -1
    return {at for at, vote in votes.items() if vote > 0}


def _is_header(row: _Row, below: list[_Row]) -> bool:
    """Whether words stand above numbers."""
    above = [row.cells[at] for at in _numeric_columns(below) if at < len(row.cells)]
    return bool(above) and not any(is_number(cell) or cell.lower() in MARKERS for cell in above)


def _reads_as_data(header: _Row, below: list[_Row]) -> bool:
    numeric = _numeric_columns(below)
    above = {at: cell for at, cell in enumerate(header.cells) if is_number(cell) and (at in numeric or not below)}
    if not above:
        return False
    if not all(cell.isdecimal() for cell in above.values()):
        return len(above) * 2 > len(numeric) and not _is_axis(list(above.values()))
    values = [int(cell) for cell in above.values()]
    if len(values) == 1:
        [at] = above
        years = [
            cells[at].isdecimal() and 1800 <= int(cells[at]) <= 2200
            for cells, *_ in (header, *below)
            if at < len(cells)
        ]
        return len(numeric) < 2 and (not years[0] or any(years[1:]))
    steps = {after - before for before, after in pairwise(values)}
    side_by_side = max(above) - min(above) == len(above) - 1
    regular = max(steps) == 1 or (len(steps) == 1 and len(values) > 2) or (values[0] >= 1800 and values[-1] <= 2200)
    return len(above) * 2 > len(numeric) and not (min(steps) > 0 and side_by_side and regular)


def _is_axis(cells: list[str]) -> bool:
    """Many rising numbers name the columns of a spectrum."""
    with suppress(ValueError):
        return len(cells) >= 50 and all(float(before) < float(after) for before, after in pairwise(cells))
    return False


def _names(header: _Row, below: list[_Row], delimiter: str) -> tuple[str, ...]:
    if _reads_as_data(header, below):
        example = ", ".join(f"c{at + 1}" for at in range(min(len(header.cells), 30)))
        raise BadLine(
            header.line,
            f"reads as data, not as a header: {listed(header.cells, 4)}.",
            f"Name its {len(header.cells)} columns in load, as in `names: [{example}]`.",
        )
    split_numbers = any(len(row.cells) > 1 for row in below) and all(is_number(",".join(row.cells)) for row in below)
    if header.width == 1 and delimiter == "," and split_numbers:
        remedy = "If they are decimal marks, set `decimal: ','`; if they mark thousands, set `delimiter: ';'`."
        raise BadLine(header.line, "names one column, but the rows below it have commas.", remedy)
    width = min(header.width, max(len(row.cells) for row in (header, *below)))
    cells = [*header.cells, *[""] * (width - len(header.cells))]
    names = tuple(cell or f"{UNNAMED}{at}" for at, cell in enumerate(cells, 1))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        remedy = f"Rename one, or give all `names` with `skip-rows: {header.end}`."
        raise BadLine(header.line, f"the header has {listed(twice)} twice.", remedy)
    return names
