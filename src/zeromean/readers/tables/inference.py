"""Decides each column's type and decimal mark from the evidence of all pieces."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import add
from typing import NamedTuple, TypeAlias

import msgspec
import pyarrow as pa

from zeromean.core.errors import ZeromeanError
from zeromean.core.source import Findings
from zeromean.core.wording import as_key
from zeromean.readers.tables import numbers
from zeromean.readers.tables.cells import is_numeric
from zeromean.readers.tables.evidence import Evidence, TypeRequest
from zeromean.readers.tables.piece import BatchEvidence, TablePiece
from zeromean.readers.tables.sample import choices

#: The decimal mark by dialect and column. None where no cell tells.
Marks: TypeAlias = dict[tuple[str | None, str], str | None]

_NULL, STRING, INTEGER, FLOAT = pa.null(), pa.string(), pa.int64(), pa.float64()
_REQUESTED = {"integer": INTEGER, "number": FLOAT, "text": STRING, "boolean": pa.bool_()}


@lru_cache(4)
def _types(schema: bytes) -> list[tuple[str, pa.DataType]]:
    read = pa.ipc.read_schema(pa.py_buffer(schema))
    return list(zip(read.names, read.types, strict=True))


def columns_seen(findings: Findings) -> Iterator[tuple[str, pa.DataType, Evidence]]:
    for seen in msgspec.msgpack.decode(findings.evidence, type=list[BatchEvidence]):
        for (name, type), evidence in zip(_types(seen.schema), seen.evidence, strict=True):
            yield name, type, evidence


@dataclass
class Tally:
    """All that was seen of one column."""

    #: The first file that holds it.
    file: str
    #: What the pieces made of it, where it had a value.
    types: list[pa.DataType] = field(default_factory=list)
    #: Each dialect may have its own decimal mark.
    by_dialect: dict[str | None, Evidence] = field(default_factory=dict)
    #: Counted only where there are other splits too.
    in_train: Evidence = field(default_factory=Evidence)

    @property
    def in_csv(self) -> bool:
        return any(dialect is not None for dialect in self.by_dialect)


def tally(pieces: Sequence[TablePiece], findings: Sequence[Findings]) -> dict[str, Tally]:
    """Adds up the evidence of the pieces, by column."""
    tallies: dict[str, Tally] = {}
    held_out = any(piece.split != "train" for piece in pieces)
    for piece, found in zip(pieces, findings, strict=True):
        dialect, file = piece.dialect(), piece.folder + piece.file()
        for name, type, evidence in columns_seen(found):
            column = tallies.get(name) or tallies.setdefault(name, Tally(file))
            if type not in column.types and type != _NULL:
                column.types.append(type)
            earlier = column.by_dialect.get(dialect)
            column.by_dialect[dialect] = evidence if earlier is None else earlier + evidence
            if piece.split == "train" and held_out:
                column.in_train += evidence
    return tallies


class InferredType(NamedTuple):
    type: pa.DataType
    total: Evidence
    #: Over half of it is numbers, but not all. It is text only if no stage would scale it.
    partly_numeric: bool = False


def judge(name: str, column: Tally, pinned: TypeRequest | None, is_id: bool) -> InferredType:
    """The type of a column. `pinned` is the one that `types` or a saved fit asks for."""
    total = reduce(add, column.by_dialect.values())
    if pinned and pinned.type:
        if pinned.type == "number" and len(column.types) == 1 and pa.types.is_floating(column.types[0]):
            return InferredType(column.types[0], total)
        return InferredType(_REQUESTED[pinned.type], total)
    if is_id and column.in_csv and (total.fractions or total.markers):
        return InferredType(STRING, total)
    if STRING not in column.types:
        return InferredType(_common_type(name, column.types), total)
    others = [type for type in column.types if type != STRING]
    mostly_numbers = total.numbers * 2 > total.filled or (not total.filled and bool(others))
    all_numbers = total.numbers == total.filled
    stated_as_text = all_numbers and not others and not column.in_csv
    # Held-out cells must not take a column of numbers out of the fit.
    train = column.in_train
    if train.numbers * 2 > train.filled and not train.is_code and (total.is_code or not mostly_numbers):
        return InferredType(FLOAT, total, partly_numeric=True)
    if total.is_code or stated_as_text or not mostly_numbers or not all(map(is_numeric, others)):
        return InferredType(STRING, total)
    return InferredType(
        INTEGER if all_numbers and not total.fractions else FLOAT, total, partly_numeric=not all_numbers
    )


def _common_type(name: str, types: list[pa.DataType]) -> pa.DataType:
    if len(types) < 2:
        return types[0] if types else FLOAT
    if pa.uint64() in types and any(map(pa.types.is_signed_integer, types)):
        return STRING  # no integer type holds both
    if all(map(is_numeric, types)) and len(set(map(pa.types.is_decimal, types))) > 1:
        return FLOAT  # Arrow would choose a decimal or a float that is too short
    try:
        return pa.unify_schemas([pa.schema([(name, type)]) for type in types], promote_options="permissive").types[0]
    except pa.ArrowException:
        kinds = " and ".join(map(str, types))
        remedy = f"Set `types: {{{as_key(name)}: text}}`, or `drop` it."
        raise ZeromeanError(f"column {name!r} holds {kinds}.", remedy, names_option=True) from None


def decimal_marks(
    tallies: Mapping[str, Tally], numeric: Iterable[str], given: str | None, usual: Callable[[str | None], str | None]
) -> Marks:
    """A column's own cells decide, or else those of the other columns, or else what is `usual` in the dialect."""
    columns = {(dialect, name): seen for name in numeric for dialect, seen in tallies[name].by_dialect.items()}
    if given:
        return dict.fromkeys(columns, given)
    proven = defaultdict[str | None, set[str]](set)
    for (dialect, _), seen in columns.items():
        proven[dialect].update(seen.vote or ())
    marks: Marks = {}
    for (dialect, name), seen in columns.items():
        if dialect is None:  # JSON and Parquet write true numbers with a point
            mark = None if seen.vote == "," and seen.either else seen.vote or "."
        elif dialect == "," and seen.vote == "," and seen.either > seen.comma:
            mark = None  # a few stray commas must not make thousands of the rest
        elif seen.vote or len(proven[dialect]) > 1:
            mark = seen.vote
        else:
            mark = next(iter(proven[dialect]), usual(dialect))
        marks[dialect, name] = mark
    return marks


def check_decided(marks: Marks, tallies: Mapping[str, Tally]) -> None:
    for (dialect, name), mark in marks.items():
        if mark is None and (seen := tallies[name].by_dialect[dialect]).either:
            fact = f"in column {name!r}, {seen.example!r} could have decimals or thousands."
            readings = {f"decimal: '{mark}'": f"it is {numbers.value(seen.example, mark):.12g}" for mark in ".,"}
            raise ZeromeanError(fact, choices(readings), place=tallies[name].file)


def binding_request(type: pa.DataType, decimal: str | None, finite: bool) -> TypeRequest:
    """The request that yields this type, where there is one."""
    if pa.types.is_floating(type):
        return TypeRequest("number", decimal, True, finite)
    if pa.types.is_integer(type):
        return TypeRequest("integer", decimal, True, finite)
    return TypeRequest("text", decimal, True, finite) if type == STRING else TypeRequest(None, decimal, False, finite)


def agrees(type: pa.DataType, evidence: Evidence, final: pa.DataType, request: TypeRequest) -> bool:
    """Whether a column as it was read can be cast to what it should be, with nothing lost."""
    if type == _NULL:
        return final != STRING or not evidence.markers
    if (type == STRING) != (final == STRING):
        return False
    return evidence.decimal in (None, request.decimal) and not (request.finite and evidence.infinite)
