"""Parses a piece of JSON Lines: with Arrow, or line by line where a column's type varies or a line is bad."""

import json as standard
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import pyarrow as pa
from pyarrow import json

from zeromean.core.batch import Batch
from zeromean.core.source import Fault
from zeromean.routing.load import several
from zeromean.sources.tables.lines import Text, TextPiece
from zeromean.sources.tables.piece import Parsed


@dataclass(frozen=True)
class JsonPiece(TextPiece):
    """Any line may bring a new key, so `names` has only the known ones, in lower case."""

    #: Keys that are not in `names` are left out.
    closed: bool = False

    def parse(self, faults: list[Fault]) -> Iterator[Parsed]:
        text = Text(self.segments, self.folder)
        text.check_whole()
        text.check_utf8()
        try:
            columns = _with_arrow(text.data)
            declared = set(columns)
            lines = cache(lambda: [at for at, line in enumerate(text.data.split(b"\n")) if line.strip()])
        except (pa.ArrowInvalid, OverflowError):
            columns, declared, good = _line_by_line(text, faults)
            lines = cache(lambda: good)
        names = {key: self.names.get(key.casefold(), None if self.closed else key) for key in columns}
        names = {
            key: name
            for key, name in names.items()
            if not any(fnmatchcase(key, each) for each in several(self.load.drop))
        }
        kept = {name: columns[key] for key, name in names.items() if name is not None}
        yield Parsed(kept, lambda row: text.place(lines()[row]), frozenset(str(names.get(key)) for key in declared))


def _with_arrow(data: bytes) -> dict[str, pa.Array]:
    def read(schema: pa.Schema | None) -> pa.Table:
        options = json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        return json.read_json(pa.BufferReader(data), options, json.ParseOptions(explicit_schema=schema))

    table = read(None)
    # Arrow turns text that looks like a date into a timestamp, and an integer past int64 into a float.
    if dates := [(field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]:
        table = read(pa.schema(dates)).select(table.column_names)
    columns = {name: cells.combine_chunks() for name, cells in zip(table.column_names, table.columns, strict=True)}
    for cells in columns.values():
        if cells.type == pa.float64() and (abs(Batch({"": cells}).floats([""])) >= 2.0**63).any():
            raise OverflowError
    return columns


def _line_by_line(text: Text, faults: list[Fault]) -> tuple[dict[str, pa.Array], set[str], list[int]]:
    """The columns, those among them whose values have one type, and the lines that they came from."""
    rows, lines = [], []
    for at, line in enumerate(text.data.split(b"\n")):
        if not line.strip():
            continue
        try:
            row = standard.loads(line)  # it takes the NaN that Python and pandas write
            if not isinstance(row, dict):
                raise ValueError("it is no object")
        except (ValueError, RecursionError) as error:
            fact = f"is not a JSON object ({getattr(error, 'msg', error)})."
            faults.append(Fault(*text.place(at), fact, "Each line must hold one whole object."))
        else:
            rows.append(row)
            lines.append(at)
    columns, declared = {}, set()
    for key in dict.fromkeys(key for row in rows for key in row):
        values: list[Any] = [row.get(key) for row in rows]
        try:
            columns[key] = pa.array(values)
            declared.add(key)
        except (pa.ArrowException, OverflowError):
            columns[key] = pa.array(
                [each if each is None or isinstance(each, str) else standard.dumps(each) for each in values]
            )
    return columns, declared, lines
