"""The table of a listing: rows of id, file and label, with whatever other columns came along."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.batch import Batch, Cells
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import Column, Schema, images_in
from zeromean.core.source import Context, Fault, Findings, Input, Locate, Piece, Source, without_rows
from zeromean.readers.images.classes import UNLABELLED, number_classes
from zeromean.readers.infinity import FiniteCheck, cure_for
from zeromean.readers.names import Names
from zeromean.readers.runs import Runs
from zeromean.readers.tables import naming
from zeromean.routing.load import Load

_PIECE_ROWS, _PREVIEW_ROWS = 1 << 14, 8


@dataclass(frozen=True)
class ListedPiece(Piece):
    split: str
    folder: str
    ids: Names
    files: dict[str, Names]
    columns: dict[str, Cells]
    read_more: Callable[[], dict[str, Cells]] | None
    faults: list[Fault]
    check: FiniteCheck | None = None

    def __str__(self) -> str:
        return listed((self.folder + name for name in self.ids[:65]), 64)

    def key(self) -> None:
        """Listing them again costs less than checking a copy."""

    def read(self, findings: Findings) -> Iterator[tuple[Batch, Locate]]:
        columns = {"id": arrow.strings(self.ids)} | self.columns
        columns |= {name: arrow.binaries(bytes(names).split(b"\0")[:-1]) for name, names in self.files.items()}
        if self.read_more:
            columns |= {name: cells[: len(self.ids)] for name, cells in self.read_more().items()}
        has_label = arrow.validity(columns["label"]) if "label" in self.columns else None
        unlabelled = [] if has_label is None else np.flatnonzero(~has_label).tolist()
        infinite = self.check.added(Batch(columns), self.split)[1] if self.check else {}
        bad = {row: (error.fact, error.remedy) for row, error in infinite.items()} | dict.fromkeys(
            unlabelled, UNLABELLED
        )
        findings.faults += [*self.faults, *(Fault(self.ids[row], None, *bad[row]) for row in sorted(bad))]
        batch, locate = without_rows(Batch(columns), lambda row: (self.ids[row], None), bad)
        findings.count = len(self.ids) + len(self.faults)
        findings.evidence = msgspec.msgpack.encode([name for name, cells in batch.columns.items() if _has_gaps(cells)])
        if len(batch):
            yield batch, locate


def _has_gaps(cells: Cells) -> bool:
    return bool(cells.null_count or (pa.types.is_floating(cells.type) and np.isnan(arrow.numbers(cells)[0]).any()))


class ListedSource(Source):
    def __init__(self, load: Load, found: Runs, shown: str, context: Context) -> None:
        super().__init__()
        self._runs = sorted((run for run in found.runs if run.ids), key=lambda run: run.split != "train")
        if not self._runs:
            raise ZeromeanError("holds no images.", "Check the path.", place=shown)
        self._inputs, self.notes, self.divisible = found.inputs, found.notes, found.divisible
        self._infinite, self.cure = found.infinite, cure_for(found.infinite)
        label, labels = number_classes(self._runs, context, may_skip=load.on_error == "skip")
        for run, cells in zip(self._runs, labels, strict=True):
            run.columns |= {} if cells is None else {"label": cells}
            run.labels = []  # a list of them all is no longer needed
            self.files[run.split] = {name: files for name, (files, _) in run.files.items()}
        self.schema = _schema(found.schema, label, load)
        self.types = {"id": pa.string(), **found.types, **dict.fromkeys(self.file_columns, pa.binary())}
        if label:
            self.label, self.types["label"] = (
                "label" if label.dtype == "int64" else None,
                pa.type_for_alias(label.dtype),
            )
        images = set(images_in(self.schema))
        for run in self._runs:
            has = {"id", *run.files, *run.columns, *(found.types if run.read_more else ())}
            has |= {name for name, column in self.schema.items() if column.is_ragged and column.follows in has - images}
            self.lacking[run.split] = self.schema.keys() - has
        if context.expected is not None:
            self._match(context.expected, context, shown)
        self.types = {name: type for name, type in self.types.items() if name in self.schema}

    def _match(self, expected: Schema, context: Context, shown: str) -> None:
        """Keeps the columns of a saved fit. Pictures alone are transformed too, without the columns beside them."""
        absent = [name for name in expected if name not in self.schema and expected[name].role != "target"]
        needed = [name for name in absent if name in context.required or expected[name].shape]
        has_cells = any(not column.shape and column.role == "feature" for column in self.schema.values())
        if any(expected[name].shape for name in needed) or (needed and (has_cells or not context.one_split)):
            remedy = "Give load the `files`, `labels` or `join` that the fit had."
            raise ZeromeanError(
                f"has no column {listed(needed)}, which the saved fit needs.", remedy, place=shown, names_option=True
            )
        if needed:
            self.notes.append(f"the input has no {listed(needed)}, so only the pictures are transformed")
        for name in absent:
            self.types[name] = pa.float64() if expected[name].kind == "number" else pa.string()
        for lacking in self.lacking.values():
            lacking.update(absent)
        self.schema = {
            name: self.schema[name].but(role=column.role) if name in self.schema else column.but(gaps=True)
            for name, column in expected.items()
            if name in self.schema or name in absent
        }
        self.files = {
            split: {name: files for name, files in columns.items() if name in self.schema}
            for split, columns in self.files.items()
        }

    def _piece(self, number: int, start: int, stop: int) -> ListedPiece:
        run = self._runs[number]
        files = {name: names[start:stop] for name, (_, names) in run.files.items()}
        # A copy, since a slice would be sent to the worker with all that it is cut from.
        columns = {name: pa.concat_arrays([cells[start:stop]]) for name, cells in run.columns.items()}
        faults = [] if start else run.faults
        return ListedPiece(run.split, run.folder, run.ids[start:stop], files, columns, run.read_more, faults)

    def rows(self) -> int:
        return sum(len(run.ids) for run in self._runs)

    def preview(self) -> Piece:
        return self._piece(0, 0, _PREVIEW_ROWS)

    def cut(self) -> None:
        for number, run in enumerate(self._runs):
            step = len(run.ids) if run.read_more else _PIECE_ROWS
            self.pieces += [self._piece(number, start, start + step) for start in range(0, len(run.ids), step)]

    def settle(self, findings: Sequence[Findings], as_numbers: set[str]) -> list[int]:
        gaps = {name for found in findings for name in msgspec.msgpack.decode(found.evidence)}
        self.schema |= {name: self.schema[name].but(gaps=True) for name in gaps & self.schema.keys()}
        if not (check := FiniteCheck.of(self._infinite, as_numbers)).names:
            return []
        self.pieces = [replace(piece, check=check) for piece in self.pieces if isinstance(piece, ListedPiece)]
        return list(range(len(self.pieces)))

    def inputs(self) -> Iterator[Input]:
        return iter(self._inputs)


def _schema(found: Schema, label: Column | None, load: Load) -> Schema:
    """The id, the tensors, the label, and then the other columns."""
    tensors = {name: column for name, column in found.items() if column.shape}
    others = {name: found[name] for name in naming.kept(found, load) if name not in tensors}
    schema = {} if load.id in others else {"id": Column(kind="text", dtype="string", role="id")}
    schema |= tensors | ({"label": label} if label else {}) | others
    named = [name for name in (load.id, *load.targets) if name in found]
    return schema | {name: schema[name].but(role=load.role_of(name)) for name in named if name in schema}
