"""Tables of any format, as pieces with one schema."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal

import pyarrow as pa
from msgspec import structs

from zeromean.core import arrow
from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.schema import Column, Schema
from zeromean.core.source import Conform, Context, Findings, Input, Source
from zeromean.routing.load import Load, several
from zeromean.sources.listing import Listing, suffix_of
from zeromean.sources.tables import cutting, settling
from zeromean.sources.tables.cells import Wish
from zeromean.sources.tables.dialect import UNNAMED
from zeromean.sources.tables.piece import TablePiece
from zeromean.sources.tables.textfile import EXCEL

_WishType = Literal["integer", "number", "text"]


class TableSource(Source):
    has_samples = False

    def __init__(self, load: Load, listings: list[Listing], context: Context, check_names: bool = True) -> None:
        super().__init__()
        has_excel = any(suffix_of(name) in EXCEL for listing in listings for name in listing.names[:100])
        self.libraries = ("python-calamine",) if has_excel else ()
        self._load, self._context = structs.replace(load, path=""), context
        self._cutter = cutting.Cutter(self._load, listings, context)
        self._decimal = load.decimal or {".": ",", ",": "."}.get(load.thousands or "")
        first = self._cutter.first
        self._expected = context.expected
        self._own = list(context.expected or self._kept(cutting.column_names(first)))
        self._by_plain = {name.casefold(): name for name in self._own}
        self._pinned = self._pins()
        self._guesses: dict[object, dict[str, Wish]] = {}
        glance = self._cutter.glance(first, self._names(first, "train"), self._pinned)
        findings = _read(glance)
        self._rows = self._cutter.rows_like(findings.count)
        tallies = settling.tally([glance], [findings])
        if check_names and self._expected is None:
            self._check_names([*cutting.column_names(first), *tallies], open_ended=not cutting.column_names(first))
        verdicts = {
            name: settling.judge(name, own, self._pinned.get(name), name == load.id) for name, own in tallies.items()
        }
        self._guess(first, tallies, verdicts)
        self.schema = self._expected or {name: self._column(name, verdict) for name, verdict in verdicts.items()}
        self._types: dict[str, pa.DataType] = {}

    def _kept(self, names: Iterable[str]) -> list[str]:
        drop = several(self._load.drop)
        return [name for name in names if name not in drop and not any(fnmatchcase(name, each) for each in drop)]

    def _check_names(self, names: list[str], open_ended: bool) -> None:
        load, mistakes = self._load, []
        named: dict[str, Iterable[str]] = {"id": several(load.id), "target": load.targets, "types": load.types or ()}
        named |= {
            "missing": load.missing if isinstance(load.missing, dict) else (),
            "drop": () if open_ended else several(load.drop),
        }
        for option, wanted in named.items():
            for name in wanted:
                if name not in names and not (option == "drop" and any(fnmatchcase(each, name) for each in names)):
                    mistakes.append(f"load: `{option}` names {name!r}, which is no column. {suggestion(name, names)}")
                elif option in ("id", "target") and not self._kept([name]):
                    mistakes.append(f"load: {name!r} is the `{option}`, but `drop` removes it. Keep it.")
        if names and not self._kept(names):
            mistakes.append("load: `drop` removes every column. Keep some.")
        if mistakes:
            raise ZeromeanError("\n".join(mistakes))

    def _pins(self) -> dict[str, Wish]:
        """The types that the options or a saved fit have fixed."""
        types: dict[str, _WishType] = {}
        for name, column in (self._expected or {}).items():
            if column.kind == "text":
                types[name] = "text"
            elif column.kind == "number" and name in self._context.required:
                types[name] = "number"
        pins = {
            name: Wish(type, None, True, type == "number" and name in self._context.required)
            for name, type in types.items()
        }
        pins |= {name: Wish(type, None, True) for name, type in (self._load.types or {}).items() if name not in pins}
        return pins

    def _names(self, file: cutting.File, split: str) -> dict[str, str | None]:
        """Matches a file's columns to the build's, by name in any letter case."""
        theirs = cutting.column_names(file)
        if not theirs:
            return dict(self._by_plain)
        kept, exact = set(self._kept(theirs)), set(theirs) & set(self._own)
        names = {
            name: name if name in exact else self._by_plain.get(name.casefold()) if name in kept else None
            for name in theirs
        }
        names = {key: None if name in exact and key != name else name for key, name in names.items()}
        place, extra = self._cutter.shown(file), [key for key, name in names.items() if name is None and key in kept]
        absent = [name for name in self._own if name not in set(names.values())] if len(exact) < len(self._own) else []
        optional = set(self._load.targets) if split != "train" or self._context.one_split else set()
        if self._context.one_split and self._expected:
            optional |= set(self._own) - self._context.required
        if needed := [name for name in absent if name not in optional and not name.startswith(UNNAMED)]:
            hint = (
                f"It has {listed(extra)}: rename, or add what is missing." if extra else "Add it, or `drop` it in load."
            )
            raise ZeromeanError(f"{place}: has no column {listed(needed)}. {hint}")
        if extra and self._expected is None and self._own:
            raise ZeromeanError(
                f"{place}: has {listed(extra)}, unlike {self._cutter.shown(self._cutter.first)}. `drop` that in load."
            )
        if extra and self._own and (note := f"left out {listed(extra)}, which the fit does not know") not in self.notes:
            self.notes.append(note)
        return names if self._own else {name: name if name in kept else None for name in theirs}

    def _guess(
        self, file: cutting.File, tallies: dict[str, settling.Tally], verdicts: dict[str, settling.Verdict]
    ) -> None:
        """Wishes that make the files of this form parse fast."""
        numeric = [
            name for name, verdict in verdicts.items() if pa.types.is_floating(verdict.type) and not verdict.doubtful
        ]
        marks = settling.decimal_marks(tallies, numeric, self._decimal, self._usual_mark)
        wishes = {name: Wish(decimal=self._decimal) for name in verdicts if self._decimal}
        for (_, name), mark in marks.items():
            if mark and verdicts[name].total.fractions:
                wishes[name] = Wish("number", mark)
        for name, pin in self._pinned.items():
            wishes[name] = pin._replace(decimal=wishes.get(name, pin).decimal or self._decimal)
        self._guesses[cutting.form(file)] = wishes

    def _usual_mark(self, dialect: str | None) -> str | None:
        saved = self._context.found
        return "." if dialect in (None, ",") else saved.get("decimal") if saved.get("delimiter") == dialect else None

    def _column(self, name: str, verdict: settling.Verdict) -> Column:
        type = verdict.type
        dtype = arrow.dtype_of(type)
        kind: Literal["number", "text", "other"] = "text" if type == pa.string() else "other"
        if dtype is not None or pa.types.is_decimal(type):
            kind = "number"
        role: Literal["id", "target", "feature"] = "target" if name in self._load.targets else "feature"
        gaps = verdict.total.gaps > 0 or (kind == "number" and verdict.total.markers > 0)
        return Column(
            kind=kind, dtype=dtype.name if dtype else str(type), role="id" if name == self._load.id else role, gaps=gaps
        )

    def rows(self) -> int:
        return self._rows

    def cut(self) -> None:
        known: dict[object, dict[str, str | None]] = {}

        def reading(file: cutting.File, split: str) -> tuple[dict[str, str | None], dict[str, Wish]]:
            form = cutting.form(file)
            names = known.get((form, split)) or known.setdefault((form, split), self._names(file, split))
            if form not in self._guesses:
                glance = self._cutter.glance(file, names, self._pinned)
                tallies = settling.tally([glance], [_read(glance)])
                judged = {
                    n: settling.judge(n, own, self._pinned.get(n), n == self._load.id) for n, own in tallies.items()
                }
                self._guess(file, tallies, judged)
            return names, self._guesses[form]

        self.pieces = list(self._cutter.cut(reading))
        self.notes += self._cutter.notes

    def settle(self, findings: Sequence[Findings], scaled: Callable[[Schema], set[str]]) -> list[int]:
        pieces: list[Any] = self.pieces
        tallies, load = settling.tally(pieces, findings), self._load
        verdicts = {
            name: settling.judge(name, own, self._pinned.get(name), name == load.id) for name, own in tallies.items()
        }
        # Blank columns of a spreadsheet have neither a name nor a value.
        names = [
            n
            for n in dict.fromkeys([*self._own, *verdicts])
            if n in verdicts and (not n.startswith(UNNAMED) or verdicts[n].total.filled or n in self._pinned)
        ]
        if absent := [
            name
            for name in self._own
            if name in self._context.required and name not in verdicts and name not in load.targets
        ]:
            raise ZeromeanError(f"{self._cutter.shown(self._cutter.first)}: has no column {listed(absent)}. Add it.")
        self.schema = {name: self._column(name, verdicts[name]) for name in names}
        if self._expected is not None:
            self.schema = {
                name: self.schema.get(name, column.but(gaps=True)) for name, column in self._expected.items()
            }
        to_scale = scaled(self.schema)
        for name in names:
            if verdicts[name].doubtful and name not in to_scale:
                verdicts[name] = replace(verdicts[name], type=pa.string(), doubtful=False)
                self.schema[name] = self._column(name, verdicts[name])
                self._pinned[name] = Wish("text", None, True)
                self.notes.append(f"{name!r} is mostly numbers, and is kept as text")
        self._types = {
            name: verdicts[name].type if name in verdicts else _stand_in(column) for name, column in self.schema.items()
        }
        numeric = [name for name in names if self.schema[name].kind == "number"]
        marks = settling.decimal_marks(tallies, numeric, self._decimal, self._usual_mark)
        for (dialect, name), mark in marks.items():
            if mark is None and (total := tallies[name].total([dialect])).either:
                raise ZeromeanError(
                    f"{tallies[name].file}: in column {name!r}, {total.example!r} could have decimals or thousands.\n"
                    "  Set `decimal: '.'` or `decimal: ','` in load."
                )
        self._record(marks)
        self._note_gaps(pieces, findings)
        again = []
        final = {each: self._final_wishes(each, marks, to_scale) for each in {piece.dialect() for piece in pieces}}
        for at, (piece, found) in enumerate(zip(pieces, findings, strict=True)):
            wishes, seen = final[piece.dialect()], settling.columns_seen(found)
            if not all(
                name not in wishes or settling.agrees(type, each, self._types[name], wishes[name])
                for name, type, each in seen
            ):
                pieces[at] = replace(piece, wishes=wishes)
                again.append(at)
        return again

    def _final_wishes(
        self, dialect: str | None, marks: dict[tuple[str | None, str], str | None], to_scale: set[str]
    ) -> dict[str, Wish]:
        wishes = {}
        for name, type in self._types.items():
            kind: _WishType | None = "text" if type == pa.string() else "integer" if pa.types.is_integer(type) else None
            kind = "number" if pa.types.is_floating(type) else kind
            wishes[name] = Wish(kind, marks.get((dialect, name)), kind is not None, name in to_scale)
        return wishes

    def _record(self, marks: dict[tuple[str | None, str], str | None]) -> None:
        if (dialect := getattr(self._cutter.first, "dialect", None)) is not None:
            used = {mark for (own, _), mark in marks.items() if own == dialect.delimiter and mark}
            self.found = {
                "delimiter": dialect.delimiter,
                "decimal": used.pop() if len(used) == 1 else None,
                "header-lines": dialect.lines,
            }

    def _note_gaps(self, pieces: Sequence[TablePiece], findings: Sequence[Findings]) -> None:
        """A column that a whole split lacks is not written there. Where only some rows lack it, they are missing."""
        present: dict[str, set[str]] = {}
        for piece, found in zip(pieces, findings, strict=True):
            own = {name for name, _, _ in settling.columns_seen(found)}
            present.setdefault(piece.split, set()).update(own)
            for name in self.schema.keys() - own:
                self.schema[name] = self.schema[name].but(gaps=True)
        optional = set(self._load.targets) | (self.schema.keys() - self._context.required if self._expected else set())
        self.lacking = {split: optional - own for split, own in present.items()}

    def conformer(self) -> Conform:
        return partial(_conform, self._types)

    def inputs(self, digests: Iterable[Sequence[str]]) -> Iterator[Input]:
        return iter(self._cutter.inputs)


def _stand_in(column: Column) -> pa.DataType:
    return pa.float64() if column.kind == "number" else pa.string()


def _read(piece: TablePiece) -> Findings:
    findings = Findings()
    for _ in piece.read(findings, lambda digest: None):
        pass
    return findings


def _conform(types: dict[str, pa.DataType], batch: Batch, names: Iterable[str] | None) -> Batch:
    rows, columns = len(batch), {}
    for name in types if names is None else names:
        cells, type = batch.columns.get(name), types[name]
        columns[name] = (
            pa.nulls(rows, type) if cells is None else cells if cells.type == type else cells.cast(type, safe=False)
        )
    return Batch(columns)
