"""Stacks of vectors, signals or volumes, as a table that is read in blocks. Nothing here is done row by row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeromean.core import arrow
from zeromean.core.batch import Array, Batch, Cells
from zeromean.core.conform import TensorType
from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import BLOCK, digest, digest_of
from zeromean.core.schema import Column
from zeromean.core.source import Context, Findings, Input, Locate, Piece, Source
from zeromean.readers.arrays.labels import label_values, label_vector
from zeromean.readers.arrays.stacks import Stack
from zeromean.readers.images.classes import number_classes
from zeromean.readers.names import Names
from zeromean.readers.runs import Label, Run

#: Limits a block's rows as well as its bytes, since the ids of short vectors take more memory than their values.
_MOST_ROWS = 1 << 17


@dataclass(frozen=True)
class BlockPiece(Piece):
    """The rows of one stack from `start` to `stop`."""

    split: str
    folder: str
    stack: Stack
    start: int
    stop: int
    #: The column of the labels, if it is written.
    label: Column | None = None
    #: The hash of its values and labels, once that is known.
    digest: str = ""

    def __str__(self) -> str:
        return repr(self.folder + self.stack.array.name)

    def key(self) -> None:
        """Never cached: reading the array again costs no more than reading a copy."""

    def stored(self) -> tuple[Array, Array | None, str]:
        """The values, the labels, and the hash of both."""
        values = np.ascontiguousarray(self.stack.array.rows(self.start, self.stop))
        labels = label_values(self.stack.labels, self.start, self.stop) if self.stack.labels else None
        arrays = [array for array in (values, labels) if array is not None]
        hashes = [(array.dtype.str, array.shape, digest(array.view(np.uint8).data)) for array in arrays]
        return values, labels, digest_of(hashes)

    def read(self, findings: Findings) -> Iterator[tuple[Batch, Locate]]:
        values, labels, found_digest = self.stored()
        name, layout = self.stack.array.name, self.stack.layout
        if self.digest and found_digest != self.digest:
            raise ZeromeanError("changed while it was read.", "Run again.", place=self.folder + name)
        tensors = np.ascontiguousarray(layout.arranged(values), _batch_dtype(values.dtype))
        columns = {"id": _ids(name, self.start, self.stop), layout.column_name: tensors}
        gaps = [layout.column_name] if _has_nan(tensors) else []
        if self.label and labels is not None:
            columns["label"] = _label_cells(labels, self.label)
            if _has_nan(labels):
                gaps.append("label")
        findings.count, findings.evidence = len(tensors), msgspec.msgpack.encode(gaps)
        yield Batch(columns), partial(_place, name, self.start)


def _batch_dtype(dtype: np.dtype[np.generic]) -> str:
    """The type that the values have in a batch: in native byte order, and with booleans as uint8."""
    return "uint8" if dtype.kind == "b" else dtype.name


def _has_nan(values: Array) -> bool:
    return values.dtype.kind == "f" and bool(np.isnan(values).any())


def _ids(name: str, start: int, stop: int) -> Cells:
    """The ids that `readers.runs.numbered` gives, such as `a.npy#000000007`, made without a loop."""
    numbers = pc.utf8_lpad(arrow.text(np.arange(start, stop)), 9, "0")
    prefix, separator = arrow.strings([name, "#"])
    return pc.binary_join_element_wise(prefix, numbers, separator)


def _place(name: str, start: int, row: int) -> tuple[str, None]:
    return f"{name}#{start + row:09}", None


def _label_cells(labels: Array, column: Column) -> Cells:
    if column.shape:
        return labels.astype(column.dtype)
    if labels.dtype.kind != "U":
        return arrow.from_numpy(labels.astype(column.dtype))
    names, indices = np.unique(labels, return_inverse=True)
    numbers = {name: number for number, name in enumerate(column.names)}
    return arrow.from_numpy(np.array([numbers[name] for name in names.tolist()], np.int64)[indices])


def _survey(piece: BlockPiece) -> tuple[str, list[Label]]:
    """A block's hash and its distinct labels. For numeric labels only the type matters, so one zero stands for all."""
    _, labels, found_digest = piece.stored()
    if labels is None:
        return found_digest, [None]
    distinct = np.unique(labels) if labels.dtype.kind == "U" else np.zeros(1, labels.dtype)
    return found_digest, distinct.tolist()


class BlockSource(Source):
    """Stacks as a table of id, tensor and label. Opening it reads them once, to hash them and find their classes."""

    def __init__(self, stacks: list[Stack], notes: list[str], shown: str, context: Context) -> None:
        super().__init__()
        self.notes, self._inputs = notes, list[Input]()
        blocks = [block for stack in stacks for block in _blocks(stack)]
        if not blocks:
            raise ZeromeanError("has no rows.", "Name an array with data.", place=shown)
        name = stacks[0].layout.column_name
        tensor = _column(stacks, (context.expected or {}).get(name))
        self.schema = {"id": Column(kind="text", dtype="string", role="id"), name: tensor}
        self.types = {"id": pa.string(), name: TensorType(tensor.dtype, stacks[0].row_shape[-1])}
        self._blocks = self._surveyed(blocks, context)
        if context.expected is not None:
            self._match(context.expected, shown)

    def _surveyed(self, blocks: list[BlockPiece], context: Context) -> list[BlockPiece]:
        """Adds the label's column to the schema, and returns the blocks with that column and their hashes."""
        digests, distinct = zip(*context.engine.map("hash", _survey, blocks), strict=True)
        runs = []
        for block, labels in zip(blocks, distinct, strict=True):
            runs.append(Run(block.split, block.folder, Names.of([block.stack.array.name] * len(labels)), labels, {}))
        label, numbered = number_classes(runs, context, may_skip=False)
        if label and any(isinstance(labels[0], float) for labels in distinct):
            label = label.but(dtype="float64")  # `number_classes` took the 0.0 from `_survey` for an integer
        if label and (vector := label_vector([block.stack.labels for block in blocks if block.stack.labels])):
            self.schema["label"] = label = vector
            self.types["label"] = TensorType(vector.dtype, vector.shape[0] or 0)
        elif label:
            self.schema["label"], self.types["label"] = label, pa.type_for_alias(label.dtype)
            self.label = "label" if label.dtype == "int64" else None
        self.lacking = {run.split: {"label"} for run, cells in zip(runs, numbered, strict=True) if cells is None}
        return [replace(block, label=label, digest=found) for block, found in zip(blocks, digests, strict=True)]

    def _match(self, expected: dict[str, Column], shown: str) -> None:
        """Makes the schema that of a saved fit. Only a target may be absent."""
        for name, column in expected.items():
            if name not in self.schema and column.role != "target":
                fact = f"has no column {name!r}, which the saved fit needs."
                raise ZeromeanError(fact, "Name the kind of input that the fit had.", place=shown)
        absent = [name for name in expected if name not in self.schema]
        self.schema = {name: self.schema.get(name, column.but(gaps=True)) for name, column in expected.items()}
        self.types = {name: self.types.get(name, pa.float64()) for name in expected}
        for block in self._blocks:
            self.lacking.setdefault(block.split, set()).update(absent)

    def rows(self) -> int:
        return sum(block.stop - block.start for block in self._blocks)

    def preview(self) -> Piece:
        return replace(self._blocks[0], stop=min(self._blocks[0].stop, 8), digest="")

    def cut(self) -> None:
        self.pieces = list(self._blocks)

    def settle(self, findings: Sequence[Findings], as_numbers: set[str]) -> list[int]:
        gaps = {name for found in findings for name in msgspec.msgpack.decode(found.evidence)}
        self.schema |= {name: self.schema[name].but(gaps=True) for name in gaps & self.schema.keys()}
        return []

    def inputs(self) -> Iterator[Input]:
        for (split, name), blocks in groupby(self._blocks, lambda block: (block.split, block.stack.array.name)):
            yield split, name, digest_of([block.digest for block in blocks])


def _blocks(stack: Stack) -> Iterator[BlockPiece]:
    count, step = stack.array.shape[0], min(max(BLOCK // stack.array.row_bytes, 1), _MOST_ROWS)
    for start in range(0, count, step):
        yield BlockPiece(stack.split, stack.folder, stack, start, min(start + step, count))


def _column(stacks: list[Stack], saved: Column | None) -> Column:
    """The tensor's column, with a type that holds the values of every stack. It must suit the `saved` fit's column."""
    first = stacks[0]
    for stack in stacks:
        if stack.row_shape != first.row_shape:
            fact = f"its rows have the shape {stack.row_shape}, but those of {first.array.name} have {first.row_shape}."
            raise ZeromeanError(fact, "Give every array one shape.", place=stack.folder + stack.array.name)
    dtype = np.result_type(*{_batch_dtype(stack.array.dtype) for stack in stacks}).name
    column = first.layout.column(dtype, first.row_shape)
    if saved is None:
        return column
    if (saved.axes, saved.shape[-1:]) != (column.axes, column.shape[-1:]):
        fact = f"its rows have the shape {column.shape}, but the saved fit is for {saved.shape}."
        raise ZeromeanError(
            fact, "Check the array and `layout`.", place=first.folder + first.array.name, names_option=True
        )
    if saved.is_dense and np.dtype(saved.dtype).kind == "f":
        return column.but(dtype=saved.dtype, range=saved.range, full_scale=saved.full_scale)
    if saved.is_dense and dtype != saved.dtype:
        fact = f"holds {dtype}, but the saved fit is for {saved.dtype}."
        raise ZeromeanError(fact, f"Convert it to {saved.dtype}.", place=first.folder + first.array.name)
    return column
