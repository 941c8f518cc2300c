"""Tables of any format, as pieces with one schema.

The types are first guessed from a preview at the start of a file, which lets clean pieces parse at full speed.
Once every piece has been read they are settled by all the data, and the pieces that disagree are read again.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import pyarrow as pa
from msgspec import structs

from zeromean.core import arrow
from zeromean.core.batch import Batch
from zeromean.core.conform import VectorType
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Column, Kind, Schema
from zeromean.core.source import Context, Findings, Input, Piece, Source
from zeromean.core.stage import several
from zeromean.core.vectors import is_list_of_numbers
from zeromean.core.wording import as_key
from zeromean.readers.layouts import versions, yaml_line
from zeromean.readers.listing import Listing, suffix_of
from zeromean.readers.tables import cutting, digits, inference, naming, numbers
from zeromean.readers.tables.bad_cells import affixes_in
from zeromean.readers.tables.cells import is_numeric
from zeromean.readers.tables.cutting import File
from zeromean.readers.tables.evidence import TypeRequest
from zeromean.readers.tables.held import HeldCutter
from zeromean.readers.tables.inference import FLOAT, STRING, InferredType, Marks, Tally
from zeromean.readers.tables.lists import VectorRequest, survey, vector_column
from zeromean.readers.tables.naming import UNNAMED
from zeromean.readers.tables.piece import Reading, TablePiece, given_decimal, lists_seen
from zeromean.readers.tables.requests import requests_for
from zeromean.readers.tables.textfile import EXCEL
from zeromean.routing.load import Load

Value = TypeVar("Value")
#: The first bytes of a digit, a sign or a currency.
_STARTS_AMOUNT = b"0123456789+-$\xc2\xe2"


class _Cutter(Protocol[Value]):
    """Cuts files, or tables in memory, into pieces."""

    first: Value
    notes: list[str]

    @property
    def inputs(self) -> list[Input]: ...

    def shown(self, file: Value, /) -> str: ...

    def names_in_any_file(self) -> set[str]: ...

    def preview(self, file: Value, reading: Reading, /) -> TablePiece: ...

    def previews_all(self, file: Value, /) -> bool: ...

    def rows_like(self, previewed_rows: int) -> int: ...

    def cut(self, reading_of: Callable[[Value, str], Reading]) -> Iterable[TablePiece]: ...


def _cutter_for(load: Load, listings: list[Listing], context: Context, opener: cutting.Opener | None) -> _Cutter[Any]:
    """With nothing listed, the input is the context's frames."""
    if listings:
        return cutting.Cutter(load, listings, context, opener)
    return HeldCutter(load, context)


class _Preview(NamedTuple):
    """What the first rows of a file show."""

    findings: Findings
    inferred: dict[str, InferredType]
    requests: dict[str, TypeRequest]
    #: The text columns that hold amounts such as $5 or 12 kg, each with an example of every unit.
    amounts: dict[str, list[str]]


class TableSource(Source):
    def __init__(
        self,
        load: Load,
        listings: list[Listing],
        context: Context,
        check_names: bool = True,
        opener: cutting.Opener | None = None,
    ) -> None:
        super().__init__()
        has_excel = any(suffix_of(name) in EXCEL for listing in listings for name in listing.names[:100])
        self.libraries = ("python-calamine",) if has_excel else ()
        self._load, self._context = load.without_paths(), context
        self._decimal = given_decimal(load)
        self._pinned = _pinned(load, context)
        self._tallies: dict[str, Tally] = {}
        self._cutter = _cutter_for(self._load, listings, context, opener)
        first = self._cutter.first
        header, self._place = cutting.column_names(first), self._cutter.shown(first)
        is_open = context.expected is None and listings and listings[0].split is None
        apart = versions.each_alone(listings[0].names, listings[0].start) if is_open else ()
        self._matcher = naming.Matcher(load, context, header, self._place, apart)
        self._first_names = self._matcher.match(header, self._place, "train")
        self._first = self._preview(first, self._first_names)
        # A key with fractions or gaps is read as text from the start, so that it stays as typed.
        if as_typed := [key for key in context.keys if key in self._first.inferred and self._is_text(key)]:
            self._pinned |= dict.fromkeys(as_typed, TypeRequest("text", binding=True))
            self._first = self._preview(first, self._first_names)
        self.may_gain_columns = not header and context.expected is None
        self._unchecked = check_names and context.expected is None
        if not header and not self._first.inferred:
            self._refuse_first()
        if header or self._cutter.previews_all(first):  # later lines of JSON may bring more keys
            self._check_options(header or list(self._first.inferred))
        previewed = [("train", self._first.findings)]
        self.schema = dict(context.expected or self._schema(self._first.inferred, previewed))

    def _is_text(self, name: str) -> bool:
        return bool(self._first.inferred[name].type == STRING)

    def _refuse_first(self) -> None:
        """The start of a JSON file gave no column."""
        for fault in self._first.findings.faults:
            folder = self._place.removesuffix(fault.name)
            raise ZeromeanError(fault.fact, fault.remedy, place=folder + fault.place(), names_option=True)

    def _check_options(self, names: Sequence[str]) -> None:
        if self._unchecked:
            load, has_header = self._load, bool(cutting.column_names(self._cutter.first))
            drop = several(load.drop)
            if has_header and not all(naming.matches_any(name, names) for name in drop):
                # Only a later file may have it.
                later = self._cutter.names_in_any_file().difference(names)
                load = structs.replace(load, drop=tuple(name for name in drop if not naming.matches_any(name, later)))
            naming.check_options(load, names, has_header)
        self._unchecked = False

    def rows(self) -> int:
        return self._cutter.rows_like(self._first.findings.count)

    def preview(self) -> Piece:
        return self._cutter.preview(self._cutter.first, Reading(self._first_names, self._first.requests))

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
        batches = [batch for batch, _ in piece.read(findings)]
        tallies = inference.tally([piece], [findings])
        inferred = self._judged(tallies)
        floats = [
            name for name, column in inferred.items() if pa.types.is_floating(column.type) and not column.partly_numeric
        ]
        requests = {}
        for (_, name), mark in self._marks(tallies, floats).items():
            total = inferred[name].total
            if mark and total.fractions:
                requests[name] = TypeRequest("number", mark, unproven="" if total.vote else total.example)
        for name, pin in self._pinned.items():
            guess = requests.get(name, pin)
            requests[name] = pin._replace(decimal=guess.decimal or self._decimal, unproven=guess.unproven)
        return _Preview(findings, inferred, _shared(requests), _amounts(batches[0]) if batches else {})

    def _judged(self, tallies: dict[str, Tally]) -> dict[str, InferredType]:
        pinned, as_typed = self._pinned, {self._load.id, *self._context.keys}
        return {
            name: inference.judge(name, tally, pinned.get(name), name in as_typed) for name, tally in tallies.items()
        }

    def _marks(self, tallies: dict[str, Tally], numeric: list[str]) -> Marks:
        return inference.decimal_marks(tallies, numeric, self._decimal, self._usual_mark)

    def _usual_mark(self, dialect: str | None) -> str | None:
        saved = self._context.found
        mark = saved.get("decimal") if saved.get("delimiter") == dialect else None
        return mark or ("." if dialect == "," else None)

    def propose(self, findings: Sequence[Findings]) -> Schema:
        self._tallies = inference.tally(cast(list[TablePiece], self.pieces), findings)
        self._check_options(list(self._tallies))
        return self._schema(self._wanted(self._judged(self._tallies)), self._with_splits(findings))

    def _with_splits(self, findings: Sequence[Findings]) -> list[tuple[str, Findings]]:
        return [(piece.split, found) for piece, found in zip(self.pieces, findings, strict=True)]

    def settle(self, findings: Sequence[Findings], as_numbers: set[str]) -> list[int]:
        pieces, tallies = cast(list[TablePiece], self.pieces), self._tallies
        inferred = self._wanted(self._judged(tallies))
        for name, inferred_type in inferred.items():
            # A target with fractions is an amount, which `encode` must not take for classes.
            is_amount = name in as_numbers or (name in self._load.targets and inferred_type.total.fractions)
            if inferred_type.partly_numeric and not is_amount:
                inferred[name] = InferredType(STRING, inferred_type.total)
        self.schema = self._schema(inferred, self._with_splits(findings))
        stand_ins = {name: FLOAT if column.kind == "number" else STRING for name, column in self.schema.items()}
        self.types = _shared(
            {name: inferred[name].type if name in inferred else stand_in for name, stand_in in stand_ins.items()}
        )
        marks = self._marks(
            tallies, [name for name, inferred_type in inferred.items() if is_numeric(inferred_type.type)]
        )
        inference.check_decided(marks, tallies)
        self._record(marks)
        self._note_numbers_in_text(inferred)
        self.numbers_in_text = {
            name: self._load.decimal or total.vote or self.found.get("decimal") or "."
            for name, (type, total, _) in inferred.items()
            if type == STRING and total.numbers * 2 >= total.filled > 0
        }
        self._note_gaps(pieces, findings)
        again = self._rebind(pieces, findings, marks, as_numbers)
        return sorted({*again, *self._bind_vectors(pieces, findings, as_numbers)})

    def _wanted(self, inferred: dict[str, InferredType]) -> dict[str, InferredType]:
        """In the build's order, and without the blank columns of a spreadsheet, which have neither name nor value."""
        columns, required = self._matcher.columns, self._context.required - set(self._load.targets)
        if absent := [name for name in columns if name in required and name not in inferred]:
            raise ZeromeanError(f"has no column {listed(absent)}.", "Add it.", place=self._place)
        return {
            name: inferred[name]
            for name in [*columns, *inferred]
            if name in inferred
            and (not name.startswith(UNNAMED) or inferred[name].total.filled or name in self._pinned)
        }

    def _schema(self, inferred: dict[str, InferredType], findings: list[tuple[str, Findings]]) -> Schema:
        found = _shared({name: _column(name, inferred_type, self._load) for name, inferred_type in inferred.items()})
        found |= self._vectors(inferred, findings)
        if (expected := self._context.expected) is None:
            return found
        # Booleans and dates that no stage took stay so, though a CSV gives them as text.
        found |= {
            name: found[name].but(kind="other") for name in found.keys() & expected if expected[name].kind == "other"
        }
        return {
            name: found[name].but(role=column.role) if name in found else column.but(gaps=True)
            for name, column in expected.items()
        }

    def _vectors(self, inferred: dict[str, InferredType], findings: list[tuple[str, Findings]]) -> Schema:
        """The list columns that are vectors. A list that names its row or a partner stays a list."""
        expected, vectors = self._context.expected or {}, {}
        for name, (type, total, _) in inferred.items():
            saved = expected.get(name)
            may_be_vector = saved.axes == ("channel",) if saved else is_list_of_numbers(type)
            if not may_be_vector or name == self._load.id or name in self._context.keys:
                continue
            is_target = name in self._load.targets
            by_piece = [(split, lists_seen(found, name)) for split, found in findings if found.count]
            train, gaps = survey(by_piece, is_target)
            column = vector_column(
                name, type if total.filled else pa.list_(FLOAT), train, gaps or total.gaps > 0, saved
            )
            if column:
                vectors[name] = column.but(role="target") if is_target else column
        return vectors

    def _bind_vectors(self, pieces: list[TablePiece], findings: Sequence[Findings], as_numbers: set[str]) -> list[int]:
        """Gives the vectors their types. A piece with a list that does not fit is read again, to name the row."""
        requests = {}
        for name, column in self.schema.items():
            if column.axes == ("channel",) and (length := column.shape[0]):
                requests[name] = VectorRequest(length, finite=name in as_numbers)
                self.types[name] = VectorType(column.dtype, length, self.types[name])
        again = []
        for number, found in enumerate(findings):
            if not all(request.is_met_by(lists_seen(found, name)) for name, request in requests.items()):
                pieces[number] = replace(pieces[number], vectors=requests)
                again.append(number)
        return again

    def _rebind(
        self, pieces: list[TablePiece], findings: Sequence[Findings], marks: Marks, as_numbers: set[str]
    ) -> list[int]:
        """Binds the pieces that were read in another way to the settled types, and returns their places."""
        types, again = self.types, []
        final = {
            dialect: {
                name: inference.binding_request(type, marks.get((dialect, name)), name in as_numbers)
                for name, type in types.items()
            }
            for dialect in {piece.dialect() for piece in pieces}
        }
        for number, (piece, found) in enumerate(zip(pieces, findings, strict=True)):
            requests = final[piece.dialect()]
            seen = (column for column in inference.columns_seen(found) if column[0] in types)
            if not all(inference.agrees(type, evidence, types[name], requests[name]) for name, type, evidence in seen):
                # What a saved fit asks of its text still holds.
                pinned = {name: pin for name, pin in self._pinned.items() if pin.categories or pin.type == "boolean"}
                pieces[number] = replace(piece, requests=requests | pinned)
                again.append(number)
        return again

    def _record(self, marks: Marks) -> None:
        if (dialect := getattr(self._cutter.first, "dialect", None)) is not None:
            used = {mark for (delimiter, _), mark in marks.items() if delimiter == dialect.delimiter and mark}
            decimal = used.pop() if len(used) == 1 else None
            self.found = {"delimiter": dialect.delimiter, "decimal": decimal, "header-lines": dialect.lines}
            self.found |= {"header": list(dialect.replaced)} if dialect.replaced else {}
            self.found |= {"quotes-text": True} if dialect.quotes_text else {}

    def _note_numbers_in_text(self, inferred: dict[str, InferredType]) -> None:
        """A text column that the user may take for numbers is never left unscaled in silence."""
        notes = []
        for name, (type, total, _) in inferred.items():
            if type != STRING or name in self._pinned or name == self._load.id:
                continue
            remedy = f"To read it as numbers, set `types: {{{as_key(name)}: number}}`"
            if name in self._first.amounts:
                examples = self._first.amounts[name]
                note = f"{name!r} is kept as text: its numbers have a unit, as in {listed(examples, 3)}"
                if len(examples) == 1 and (units := affixes_in(examples)):  # minutes and hours are not one scale
                    note += f". To read it as numbers, set `{yaml_line('strip', [*self._load.affixes, *units])}`"
                notes.append(note)
            elif total.numbers * 2 > total.filled:
                what = "has codes such as 007" if total.is_code else "is stored as text"
                what = "is mostly numbers" if total.numbers < total.filled else what
                notes.append(f"{name!r} {what}, and is kept as text. {remedy}")
        self.notes += notes if len(notes) < 10 else [*notes[:8], f"and {len(notes) - 8:,} more such columns"]

    def _note_gaps(self, pieces: Sequence[TablePiece], findings: Sequence[Findings]) -> None:
        """A column that a whole split lacks is not written there. Where only some rows lack it, they are missing."""
        present: dict[str, set[str]] = {}
        for piece, found in zip(pieces, findings, strict=True):
            if names := {name for name, _, _ in inference.columns_seen(found)}:
                present.setdefault(piece.split, set()).update(names)
                self.schema |= {name: self.schema[name].but(gaps=True) for name in self.schema.keys() - names}
        optional = set(self._load.targets)
        if self._context.expected:
            optional |= self.schema.keys() - self._context.required
        self.lacking = {split: optional - names for split, names in present.items()}

    def inputs(self) -> Iterator[Input]:
        return iter(self._cutter.inputs)


def _shared(by_name: dict[str, Value]) -> dict[str, Value]:
    """Equal values as one object, which a wide table's tasks then pickle once."""
    distinct: dict[Value, Value] = {}
    return {name: distinct.setdefault(value, value) for name, value in by_name.items()}


def _pinned(load: Load, context: Context) -> dict[str, TypeRequest]:
    """The types that the options or a saved fit have fixed."""
    pins = {name: TypeRequest(type, binding=True) for name, type in (load.types or {}).items()}
    return pins | requests_for(context.expected or {}, context.required, context.categories)


def column_of(type: pa.DataType) -> Column:
    kind: Kind = "number" if is_numeric(type) else "text" if type == STRING else "other"
    return Column(kind=kind, dtype=dtype.name if (dtype := arrow.dtype_of(type)) else str(type))


def _column(name: str, inferred: InferredType, load: Load) -> Column:
    column, total = column_of(inferred.type), inferred.total
    return column.but(role=load.role_of(name), gaps=total.gaps > 0 or (column.kind == "number" and total.markers > 0))


def _amounts(batch: Batch) -> dict[str, list[str]]:
    texts = {name: cells.drop_null() for name, cells in batch.columns.items() if cells.type == STRING}
    return {
        name: _one_of_each_unit(cells[:200].to_pylist()) or [cells[int(found.argmax())].as_py()]
        for name, cells in texts.items()
        if len(digits.starting_with(cells, _STARTS_AMOUNT)) * 2 > len(cells)  # which spares words the pattern
        and (found := digits.matching(cells, numbers.WITH_UNIT)).sum() * 2 > len(cells)
    }


def _one_of_each_unit(cells: list[str]) -> list[str]:
    by_unit: dict[tuple[str, ...], str] = {}
    for cell in cells:
        if unit := tuple(affixes_in([cell])):
            by_unit.setdefault(unit, cell)
    return list(by_unit.values())
