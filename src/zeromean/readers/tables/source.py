"""Tables of any format, as pieces with one schema.

The types are first guessed from a preview at the start of a file, which lets clean pieces parse at full speed.
Once every piece has been read they are settled by all the data, and the pieces that disagree are read again.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, TypeVar, cast

import pyarrow as pa
from msgspec import structs

from zeromean.core import arrow
from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Column, Schema
from zeromean.core.source import Conform, Context, Findings, Input, Source
from zeromean.readers.listing import Listing, suffix_of
from zeromean.readers.tables import cutting, digits, inference, naming, numbers
from zeromean.readers.tables.cells import is_numeric
from zeromean.readers.tables.cutting import File, Reading
from zeromean.readers.tables.evidence import TypeRequest
from zeromean.readers.tables.header import UNNAMED
from zeromean.readers.tables.inference import FLOAT, STRING, InferredType, Marks, Tally
from zeromean.readers.tables.piece import TablePiece, as_key, given_decimal
from zeromean.readers.tables.textfile import EXCEL
from zeromean.routing.load import Load

Value = TypeVar("Value")


class _Preview(NamedTuple):
    """What the first rows of a file show."""

    findings: Findings
    inferred: dict[str, InferredType]
    requests: dict[str, TypeRequest]
    #: The text columns that hold amounts such as $5 or 12 kg, each with one of them.
    amounts: dict[str, str]


class TableSource(Source):
    has_samples = False

    def __init__(self, load: Load, listings: list[Listing], context: Context, check_names: bool = True) -> None:
        super().__init__()
        has_excel = any(suffix_of(name) in EXCEL for listing in listings for name in listing.names[:100])
        self.libraries = ("python-calamine",) if has_excel else ()
        self._load, self._context = structs.replace(load, path=""), context
        self._decimal = given_decimal(load)
        self._pinned = _pinned(load, context)
        self._types: dict[str, pa.DataType] = {}
        self._cutter = cutting.Cutter(self._load, listings, context)
        first = self._cutter.first
        header, self._place = cutting.column_names(first), self._cutter.shown(first)
        self._matcher = naming.Matcher(load, context, header, self._place)
        self._first = self._preview(first, self._matcher.match(header, self._place, "train"))
        self._unchecked = check_names and context.expected is None
        if not header and not self._first.inferred:
            self._refuse_first()
        if header or self._cutter.previews_all(first):  # later lines of JSON may bring more keys
            self._check_options(header or list(self._first.inferred))
        self.schema = context.expected or self._schema(self._first.inferred)

    def _refuse_first(self) -> None:
        """The start of a JSON file gave no column."""
        for fault in self._first.findings.faults:
            folder = self._place.removesuffix(fault.name)
            raise ZeromeanError(f"{folder}{fault.place()}: {fault.fact}\n  {fault.remedy}")

    def _check_options(self, names: Sequence[str]) -> None:
        if self._unchecked:
            naming.check_options(self._load, names, has_header=bool(cutting.column_names(self._cutter.first)))
        self._unchecked = False

    def rows(self) -> int:
        return self._cutter.rows_like(self._first.findings.count)

    def cut(self) -> None:
        requests = {cutting.form(self._cutter.first): self._first.requests}
        readings: dict[tuple[object, str], Reading] = {}

        def reading(file: File, split: str) -> Reading:
            form = cutting.form(file)
            if (form, split) not in readings:
                names = self._matcher.match(cutting.column_names(file), self._cutter.shown(file), split)
                if form not in requests:
                    requests[form] = self._preview(file, names).requests
                readings[form, split] = Reading(names, requests[form])
            return readings[form, split]

        self.pieces = list(self._cutter.cut(reading))
        self.notes += self._cutter.notes
        if self._matcher.left_out:
            self.notes.append(f"left out {listed(self._matcher.left_out)}, which the fit does not know")

    def _preview(self, file: File, names: dict[str, str | None]) -> _Preview:
        piece, findings = self._cutter.preview(file, Reading(names, self._pinned)), Findings()
        batches = list(piece.read(findings, lambda digest: None))
        tallies = inference.tally([piece], [findings])
        inferred = self._judged(tallies)
        floats = [
            name for name, each in inferred.items() if pa.types.is_floating(each.type) and not each.partly_numeric
        ]
        requests = {}
        for (_, name), mark in self._marks(tallies, floats).items():
            if mark and inferred[name].total.fractions:
                requests[name] = TypeRequest("number", mark)
        for name, pin in self._pinned.items():
            requests[name] = pin._replace(decimal=requests.get(name, pin).decimal or self._decimal)
        return _Preview(findings, inferred, _shared(requests), _amounts(batches[0]) if batches else {})

    def _judged(self, tallies: dict[str, Tally]) -> dict[str, InferredType]:
        pinned, id = self._pinned, self._load.id
        return {name: inference.judge(name, own, pinned.get(name), name == id) for name, own in tallies.items()}

    def _marks(self, tallies: dict[str, Tally], numeric: list[str]) -> Marks:
        return inference.decimal_marks(tallies, numeric, self._decimal, self._usual_mark)

    def _usual_mark(self, dialect: str | None) -> str | None:
        saved = self._context.found
        return "." if dialect in (None, ",") else saved.get("decimal") if saved.get("delimiter") == dialect else None

    def settle(self, findings: Sequence[Findings], scaled: Callable[[Schema], set[str]]) -> list[int]:
        pieces = cast(list[TablePiece], self.pieces)
        tallies = inference.tally(pieces, findings)
        self._check_options(list(tallies))
        inferred = self._wanted(self._judged(tallies))
        to_scale = scaled(self._schema(inferred))
        for name, inferred_type in inferred.items():
            # A target with fractions is an amount, which `encode` must not take for classes.
            is_amount = name in to_scale or (name in self._load.targets and inferred_type.total.fractions)
            if inferred_type.partly_numeric and not is_amount:
                inferred[name] = InferredType(STRING, inferred_type.total)
        self.schema = self._schema(inferred)
        stand_ins = {name: FLOAT if column.kind == "number" else STRING for name, column in self.schema.items()}
        self._types = _shared(
            {name: inferred[name].type if name in inferred else each for name, each in stand_ins.items()}
        )
        marks = self._marks(
            tallies, [name for name, inferred_type in inferred.items() if is_numeric(inferred_type.type)]
        )
        inference.check_decided(marks, tallies)
        self._record(marks)
        self._note_numbers_in_text(inferred)
        self._note_gaps(pieces, findings)
        return self._rebind(pieces, findings, marks, to_scale)

    def _wanted(self, inferred: dict[str, InferredType]) -> dict[str, InferredType]:
        """In the build's order, and without the blank columns of a spreadsheet, which have neither name nor value."""
        own, required = self._matcher.own, self._context.required - set(self._load.targets)
        if absent := [name for name in own if name in required and name not in inferred]:
            raise ZeromeanError(f"{self._place}: has no column {listed(absent)}. Add it.")
        return {
            name: inferred[name]
            for name in [*own, *inferred]
            if name in inferred
            and (not name.startswith(UNNAMED) or inferred[name].total.filled or name in self._pinned)
        }

    def _schema(self, inferred: dict[str, InferredType]) -> Schema:
        found = _shared({name: _column(name, inferred_type, self._load) for name, inferred_type in inferred.items()})
        if (expected := self._context.expected) is None:
            return found
        # Booleans and dates that no stage took stay so, though a CSV gives them as text.
        found |= {
            name: found[name].but(kind="other") for name in found.keys() & expected if expected[name].kind == "other"
        }
        return {name: found.get(name) or column.but(gaps=True) for name, column in expected.items()}

    def _rebind(
        self, pieces: list[TablePiece], findings: Sequence[Findings], marks: Marks, to_scale: set[str]
    ) -> list[int]:
        """Binds the pieces that were read in another way to the settled types, and returns their places."""
        types, again = self._types, []
        final = {
            dialect: {
                name: inference.binding_request(type, marks.get((dialect, name)), name in to_scale)
                for name, type in types.items()
            }
            for dialect in {piece.dialect() for piece in pieces}
        }
        for at, (piece, found) in enumerate(zip(pieces, findings, strict=True)):
            requests = final[piece.dialect()]
            seen = (each for each in inference.columns_seen(found) if each[0] in types)
            if not all(inference.agrees(type, evidence, types[name], requests[name]) for name, type, evidence in seen):
                pieces[at] = replace(piece, requests=requests)
                again.append(at)
        return again

    def _record(self, marks: Marks) -> None:
        if (dialect := getattr(self._cutter.first, "dialect", None)) is not None:
            used = {mark for (own, _), mark in marks.items() if own == dialect.delimiter and mark}
            decimal = used.pop() if len(used) == 1 else None
            self.found = {"delimiter": dialect.delimiter, "decimal": decimal, "header-lines": dialect.lines}

    def _note_numbers_in_text(self, inferred: dict[str, InferredType]) -> None:
        """A text column that the user may take for numbers is never left unscaled in silence."""
        notes = []
        for name, (type, total, _) in inferred.items():
            if type != STRING or name in self._pinned or name == self._load.id:
                continue
            remedy = f"To read it as numbers, set `types: {{{as_key(name)}: number}}`"
            if name in self._first.amounts:
                notes.append(f"{name!r} is kept as text: its numbers have a unit, as in {self._first.amounts[name]!r}")
            elif total.numbers * 2 > total.filled:
                what = "has codes such as 007" if total.is_code else "is stored as text"
                what = "is mostly numbers" if total.numbers < total.filled else what
                notes.append(f"{name!r} {what}, and is kept as text. {remedy}")
        self.notes += notes if len(notes) < 10 else [*notes[:8], f"and {len(notes) - 8:,} more such columns"]

    def _note_gaps(self, pieces: Sequence[TablePiece], findings: Sequence[Findings]) -> None:
        """A column that a whole split lacks is not written there. Where only some rows lack it, they are missing."""
        present: dict[str, set[str]] = {}
        for piece, found in zip(pieces, findings, strict=True):
            if own := {name for name, _, _ in inference.columns_seen(found)}:
                present.setdefault(piece.split, set()).update(own)
                self.schema |= {name: self.schema[name].but(gaps=True) for name in self.schema.keys() - own}
        optional = set(self._load.targets)
        if self._context.expected:
            optional |= self.schema.keys() - self._context.required
        self.lacking = {split: optional - own for split, own in present.items()}

    def conformer(self) -> Conform:
        return partial(_conform, self._types)

    def inputs(self, digests: Iterable[bytes]) -> Iterator[Input]:
        return iter(self._cutter.inputs)


def _shared(by_name: dict[str, Value]) -> dict[str, Value]:
    """Equal values as one object, which a wide table's tasks then pickle once."""
    distinct: dict[Value, Value] = {}
    return {name: distinct.setdefault(value, value) for name, value in by_name.items()}


def _pinned(load: Load, context: Context) -> dict[str, TypeRequest]:
    """The types that the options or a saved fit have fixed."""
    pins = {name: TypeRequest(type, binding=True) for name, type in (load.types or {}).items()}
    for name, column in (context.expected or {}).items():
        if column.kind == "text":
            pins[name] = TypeRequest("text", binding=True)
        elif column.kind == "number" and name in context.required:
            pins[name] = TypeRequest("number", binding=True, finite=True)
    return pins


def _column(name: str, inferred_type: InferredType, load: Load) -> Column:
    type, total, _ = inferred_type
    kind: Literal["number", "text", "other"] = "number" if is_numeric(type) else "text" if type == STRING else "other"
    return Column(
        kind=kind,
        dtype=dtype.name if (dtype := arrow.dtype_of(type)) else str(type),
        role="id" if name == load.id else "target" if name in load.targets else "feature",
        gaps=total.gaps > 0 or (kind == "number" and total.markers > 0),
    )


def _amounts(batch: Batch) -> dict[str, str]:
    texts = {name: cells.drop_null() for name, cells in batch.columns.items() if cells.type == STRING}
    return {
        name: cells[int(found.argmax())].as_py()
        for name, cells in texts.items()
        if (found := digits.matching(cells, numbers.WITH_UNIT)).sum() * 2 > len(cells)
    }


def _conform(types: dict[str, pa.DataType], batch: Batch, names: Iterable[str] | None) -> Batch:
    rows, columns = len(batch), {}
    for name in types if names is None else names:
        cells, type = batch.columns.get(name), types[name]
        if cells is None:
            cells = pa.nulls(rows, type)
        try:
            columns[name] = cells if cells.type == type else cells.cast(type, safe=not pa.types.is_floating(type))
        except pa.ArrowException:
            fact = (
                f"column {name!r} holds {cells.type} in one file and {type} in another, which cannot hold its values."
            )
            raise ZeromeanError(f"{fact}\n  Set `types: {{{as_key(name)}: text}}`, or `drop` it.") from None
    return Batch(columns)
