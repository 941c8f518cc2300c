"""Parses a piece of JSON Lines: with Arrow, or line by line where a column's type varies or a line is bad."""

import json as standard
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec
import pyarrow as pa
from pyarrow import json

from zeromean.core.batch import Batch
from zeromean.core.errors import OptionError
from zeromean.core.source import Fault
from zeromean.readers.tables import naming
from zeromean.readers.tables.lines import Text, TextPiece
from zeromean.readers.tables.piece import MOST_FAULTS, Parsed, given_decimal

_ARRAY = "Write an array of objects as JSON Lines, one object a line: `jq -c '.[]'` does."
_SHALLOW = msgspec.json.Decoder(dict[str, msgspec.Raw])
_KEY = re.compile(rb'"((?:[^"\\]|\\.)*+)"(\s*:)?')
#: Each key, at any depth, takes a slot in every row of a piece.
_FEW_KEYS, _MOST_SLOTS = 100, 50_000_000
#: Arrow's files hold 64 levels, and Parquet takes two or three for each list.
_MOST_LEVELS = 20


@dataclass(frozen=True)
class JsonPiece(TextPiece):
    """Any line may bring a new key, so `names` has only the known ones, as they are and in lower case."""

    #: Keys that are not in `names` are left out.
    closed: bool = False

    def parse(self, faults: list[Fault]) -> Iterator[Parsed]:
        text = Text(self.segments, self.folder)
        text.check_whole()
        text.check_utf8()
        self._limit_keys(text)
        try:
            columns = _with_arrow(text.data)
            declared = set(columns)
            lines = cache(lambda: _object_lines(text.data))
        except (pa.ArrowInvalid, OverflowError):
            rows = _line_by_line(text, faults)
            columns, declared = _columns(list(rows.values()), given_decimal(self.load))
            lines = cache(lambda: list(rows))
        names = self._match(list(columns))
        if self.load.drop and not names and lines():
            raise OptionError(naming.DROPS_ALL)
        yield Parsed(
            {name: columns[key] for key, name in names.items()},
            lambda row: text.place(lines()[min(row, len(lines()) - 1)]),
            frozenset(name for key, name in names.items() if key in declared),
        )

    def _limit_keys(self, text: Text) -> None:
        """A look at every 32nd line spares a table with steady keys the full count."""
        lines = text.data.split(b"\n")
        if _count_keys(lines[::32]) <= max(_FEW_KEYS, 2 * _count_keys(lines[:1])):
            return
        if self.load.drop or self.closed:
            lines = list(map(self._without_unread_keys, lines))
            text.data = b"\n".join(lines)
        if _count_keys(lines) * len(lines) > _MOST_SLOTS:
            remedy = "Each key takes room in every row. `drop` the object whose keys vary, or store it as text."
            raise text.error(0, "the lines from here on bring ever new keys.", remedy)

    def _without_unread_keys(self, line: bytes) -> bytes:
        """Arrow cannot leave a key out, so an object that was dropped would still take its memory."""
        with suppress(msgspec.DecodeError, RecursionError):
            row = _SHALLOW.decode(line)
            return msgspec.json.encode({key: row[key] for key in self._match(list(row))})
        return line

    def _match(self, keys: list[str]) -> dict[str, str]:
        """The name in the build of each key that is kept. Another letter case counts if the name itself is absent."""
        names: dict[str, str] = {}
        keys = keys if self.closed else naming.kept(keys, self.load)  # a saved fit knows what it kept
        for key in keys:
            name = self.names.get(key) or self.names.get(key.casefold())
            if name is not None and (name == key or (name not in keys and name not in names.values())):
                names[key] = name
            elif not self.closed:
                names[key] = key
        return names


def _count_keys(lines: list[bytes]) -> int:
    return len({key for line in lines for key, colon in _KEY.findall(line) if colon})


def _object_lines(data: bytes) -> list[int]:
    return [number for number, line in enumerate(data.split(b"\n")) if line.lstrip().startswith(b"{")]


def _with_arrow(data: bytes) -> dict[str, pa.Array]:
    def read(schema: pa.Schema | None) -> pa.Table:
        options = json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        return json.read_json(pa.BufferReader(data), options, json.ParseOptions(explicit_schema=schema))

    table = read(None)
    table.validate()  # before version 27, Arrow loses the nulls that start a list, and shifts the values after them
    for column in table.columns:
        _check_writable(column)
    # Arrow turns text that looks like a date into a timestamp, and an integer past int64 into a float.
    if dated := [(field.name, type) for field in table.schema if (type := _undated(field.type)) != field.type]:
        table = read(pa.schema(dated)).select(table.column_names)
    columns = {name: cells.combine_chunks() for name, cells in zip(table.column_names, table.columns, strict=True)}
    for cells in columns.values():
        if cells.type == pa.float64() and (abs(Batch({"": cells}).floats([""])) >= 2.0**63).any():
            raise OverflowError
    return columns


def _undated(type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(type):
        return pa.struct([(field.name, _undated(field.type)) for field in type])
    if pa.types.is_list(type):
        return pa.list_(_undated(type.value_type))
    return pa.string() if pa.types.is_timestamp(type) else type


def _check_writable(cells: pa.Array | pa.ChunkedArray) -> None:
    level = [cells.type]
    for _ in range(_MOST_LEVELS):
        level = [parent.field(index).type for parent in level for index in range(parent.num_fields)]
    if level:
        raise pa.ArrowInvalid("it is nested too deeply")
    if "struct<>" in str(cells.type):
        raise pa.ArrowInvalid("Parquet has no object without keys")


def _line_by_line(text: Text, faults: list[Fault]) -> dict[int, dict[str, Any]]:
    """The good rows by their lines."""
    rows = {}
    for number, line in enumerate(text.data.split(b"\n")):
        if not line.strip():
            continue
        try:
            row = standard.loads(line)  # it takes the NaN that Python and pandas write
            if not isinstance(row, dict):
                raise ValueError("it is another kind of value")
            if b"\\u" in line:
                standard.dumps(row, ensure_ascii=False).encode()  # half of a surrogate pair is not text
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", getattr(error, "reason", error))
            remedy = _ARRAY if line.lstrip().startswith(b"[") else "Each line must hold one whole object."
            faults.append(Fault(*text.place(number), f"is not a JSON object ({reason}).", remedy))
            if len(faults) > MOST_FAULTS:
                break
        else:
            rows[number] = row
    return rows


def _columns(rows: list[dict[str, Any]], decimal: str | None) -> tuple[dict[str, pa.Array], set[str]]:
    """The columns, and those among them whose values have one type. The others are spelled out, as in a CSV."""

    def spelled(value: Any) -> str | None:
        if value is None or isinstance(value, str):
            return value
        text = standard.dumps(value, ensure_ascii=False)
        return text.replace(".", decimal or ".") if isinstance(value, float) else text

    columns, declared = {}, set()
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [row.get(key) for row in rows]
        try:
            columns[key] = pa.array(values)
            _check_writable(columns[key])
            declared.add(key)
        except (pa.ArrowException, OverflowError, RecursionError):
            columns[key] = pa.array(list(map(spelled, values)))
    return columns, declared
