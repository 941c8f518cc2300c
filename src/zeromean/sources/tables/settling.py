"""Decides each column's type from the evidence of all pieces."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec
import pyarrow as pa

from zeromean.core.errors import ZeromeanError
from zeromean.core.source import Findings
from zeromean.sources.tables.cells import Evidence, Wish, vote
from zeromean.sources.tables.piece import Seen, TablePiece

_COUNTS = ("filled", "markers", "numbers", "fractions", "codes", "point", "comma", "either", "infinite", "gaps")
_NULL, _STRING = pa.null(), pa.string()


@lru_cache(4)
def _types(schema: bytes) -> list[tuple[str, pa.DataType]]:
    read = pa.ipc.read_schema(pa.py_buffer(schema))
    return list(zip(read.names, read.types, strict=True))


def columns_seen(findings: Findings) -> Iterable[tuple[str, pa.DataType, Evidence]]:
    for seen in msgspec.msgpack.decode(findings.evidence, type=list[Seen]):
        for (name, type), evidence in zip(_types(seen.schema), seen.evidence, strict=True):
            yield name, type, evidence


@dataclass
class Tally:
    """All that was seen of one column."""

    types: list[pa.DataType] = field(default_factory=list)
    #: By dialect, since each may have its own decimal mark.
    seen: dict[str | None, list[Evidence]] = field(default_factory=dict)
    #: The first file that holds it.
    file: str = ""

    def total(self, dialects: Iterable[str | None] | None = None) -> Evidence:
        parts = [each for dialect in dialects or self.seen for each in self.seen.get(dialect, ())]
        sums = [
            sum(counts)
            for counts in zip(*(msgspec.structs.astuple(each)[: len(_COUNTS)] for each in parts), strict=True)
        ]
        total = Evidence(**dict(zip(_COUNTS, sums, strict=False)))  # type: ignore[arg-type]
        total.example = next((each.example for each in parts if each.example), "")
        return total


def tally(pieces: Sequence[TablePiece], findings: Sequence[Findings]) -> dict[str, Tally]:
    tallies: dict[str, Tally] = {}
    for piece, found in zip(pieces, findings, strict=True):
        dialect = piece.dialect()
        for name, type, evidence in columns_seen(found):
            own = tallies.get(name) or tallies.setdefault(name, Tally(file=piece.folder + piece.file()))
            if type not in own.types:
                own.types.append(type)
            own.seen.setdefault(dialect, []).append(evidence)
    return tallies


@dataclass(frozen=True)
class Verdict:
    type: pa.DataType
    total: Evidence
    #: Over half of it is numbers. It is text only if no stage would scale it.
    doubtful: bool = False


def judge(name: str, own: Tally, pinned: Wish | None, is_id: bool) -> Verdict:
    total, types = own.total(), [type for type in own.types if type != _NULL]
    if pinned and pinned.type:
        native = pinned.type == "number" and len(types) == 1 and pa.types.is_floating(types[0])
        return Verdict(
            types[0] if native else {"integer": pa.int64(), "number": pa.float64(), "text": _STRING}[pinned.type], total
        )
    in_text_file = any(dialect is not None for dialect in own.seen)
    if is_id and in_text_file and (total.fractions or total.markers):
        return Verdict(_STRING, total)
    others = [type for type in types if type != _STRING]
    if len(others) == len(types):
        if len(types) < 2:
            return Verdict(types[0] if types else pa.float64(), total)
        try:
            merged = pa.unify_schemas([pa.schema([(name, type)]) for type in types], promote_options="permissive")
        except pa.ArrowException:
            kinds = " and ".join(map(str, types))
            raise ZeromeanError(
                f"column {name!r} holds {kinds}. Set `types: {{{name}: text}}`, or `drop` it."
            ) from None
        return Verdict(merged.field(0).type, total)
    is_code = bool(total.codes and not total.fractions)
    all_numbers = total.numbers == total.filled
    if (
        is_code
        or (total.numbers * 2 <= total.filled and (total.filled or not others))
        or (all_numbers and not others and not in_text_file)
    ):
        return Verdict(_STRING, total)
    return Verdict(pa.float64() if total.fractions or not all_numbers else pa.int64(), total, doubtful=not all_numbers)


def decimal_marks(
    tallies: Mapping[str, Tally],
    numeric: Iterable[str],
    given: str | None,
    fallback: Callable[[str | None], str | None],
) -> dict[tuple[str | None, str], str | None]:
    """The mark of each numeric column in each dialect: its own cells decide, or else those of the other columns."""
    votes = {
        (dialect, name): vote(tallies[name].total([dialect])) for name in numeric for dialect in tallies[name].seen
    }
    if given:
        return dict.fromkeys(votes, given)
    usual: dict[str | None, set[str]] = {}
    for (dialect, _), mark in votes.items():
        usual.setdefault(dialect, set()).update([mark] if mark else [])
    agreed = {dialect: next(iter(marks)) if len(marks) == 1 else fallback(dialect) for dialect, marks in usual.items()}
    return {(dialect, name): mark or agreed[dialect] for (dialect, name), mark in votes.items()}


def agrees(type: pa.DataType, evidence: Evidence, final: pa.DataType, wish: Wish) -> bool:
    """Whether a column as it was read can be cast to what it should be, with nothing lost."""
    if type == _NULL:
        return final != _STRING or not evidence.markers
    if (type == _STRING) != (final == _STRING):
        return False
    return evidence.decimal in (None, wish.decimal) and not (wish.finite and evidence.infinite)
