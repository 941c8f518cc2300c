"""A source with the columns that `join`, `files` and a pattern of `masks` add to each of its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import pyarrow as pa
from msgspec import structs

from zeromean.core import arrow
from zeromean.core.batch import LINE, Batch, Cells
from zeromean.core.errors import BadInput, OptionError, suggestion
from zeromean.core.hashing import digest_of
from zeromean.core.schema import Column, Schema, images_in, mask_of, pixels
from zeromean.core.source import Context, Fault, FileSet, Findings, Input, Locate, Piece, Source, without_rows
from zeromean.readers.file_columns import FileColumn, NamedFiles
from zeromean.readers.images.pairing import plain
from zeromean.readers.infinity import FiniteCheck, InfiniteColumn, cure_for
from zeromean.readers.join import Join
from zeromean.readers.listing import is_array_file
from zeromean.readers.lookup_table import LookupTable
from zeromean.readers.tables.naming import free_name
from zeromean.routing.array_layout import ArrayLayout
from zeromean.routing.load import Load


class _Extension(Protocol):
    def identity(self, split: str) -> object:
        """Plain data that changes with what it adds."""

    def added(self, batch: Batch, split: str) -> tuple[dict[str, Cells], dict[int, BadInput]]:
        """The new columns, and the bad rows."""


@dataclass(frozen=True)
class _ExtendedPiece(Piece):
    split: str
    folder: str
    base: Piece
    extensions: tuple[_Extension, ...]
    #: Whether its rows name files, so that a bad file needs the line of its row.
    keeps_lines: bool

    def __str__(self) -> str:
        return str(self.base)

    def key(self) -> str | None:
        key = self.base.key()
        return key and digest_of(key, [extension.identity(self.split) for extension in self.extensions])

    def read(self, findings: Findings) -> Iterator[tuple[Batch, Locate]]:
        faults = []
        for batch, locate in self.base.read(findings):
            bad: dict[int, BadInput] = {}
            for extension in self.extensions:
                columns, errors = extension.added(batch, self.split)
                batch, bad = Batch(batch.columns | columns, batch.valid), errors | bad
            faults += [Fault(*locate(row), bad[row].fact, bad[row].remedy) for row in sorted(bad)]
            if self.keeps_lines:
                batch.columns[LINE] = _lines(locate, len(batch))
            if len(bad) < len(batch):
                yield without_rows(batch, locate, bad)
        findings.faults += faults


def _lines(locate: Locate, rows: int) -> Cells:
    """Each row's file and line as text. A few thousand at a time are Python objects."""
    slabs = (range(start, min(start + 4096, rows)) for start in range(0, rows, 4096))
    places = ((plain(Fault(*locate(row), "").place()) for row in slab) for slab in slabs)
    return pa.concat_arrays(list(map(arrow.strings, places)))


class Extensions:
    """What the options of load add. It is made first: the source must know the keys, and what it need not have."""

    def __init__(self, load: Load, context: Context) -> None:
        self.file_columns = [FileColumn(name, pattern) for name, pattern in load.file_patterns.items()]
        # These options describe the main table's layout, which another file need not share.
        options = structs.replace(
            load, header=None, names=None, skip_rows=None, skip_last=None, sheet=None, delimiter=None
        )
        self.tables = [(LookupTable(options, path, keys, context), keys) for path, keys in load.joins]
        self.keys = frozenset(key for column in self.file_columns for key in column.keys)
        self.keys |= {key for _, keys in self.tables for key in keys}

    def context_of_source(self, context: Context) -> Context:
        added = {column.name for column in self.file_columns}
        added |= {name for table, keys in self.tables for name in table.schema if name not in keys}
        if context.expected is None:
            return replace(context, keys=self.keys)
        # Of two columns with one name, the first is the source's own.
        added = {name for name in added if f"{name}_2" not in context.expected} | {f"{name}_2" for name in added}
        expected = {name: column for name, column in context.expected.items() if name not in added}
        required = (context.required | self.keys) & expected.keys()
        return replace(context, keys=self.keys, expected=expected, required=required)


def _may_name_arrays(pattern: object) -> bool:
    """A cell may hold the suffix."""
    return isinstance(pattern, str) and (is_array_file(pattern) or pattern.endswith("}"))


class ExtendedSource(Source):
    def __init__(self, base: Source, extensions: Extensions, load: Load, context: Context) -> None:
        super().__init__()
        self._base, self._keys, self._context = base, extensions.keys, context
        self._file_columns, self._joins = extensions.file_columns, list[Join]()
        self._added: Schema = {}
        self._added_types: dict[str, pa.DataType] = {}
        self._inputs: list[Input] = []
        #: Of the file columns whose files are arrays.
        self._layouts: dict[str, ArrayLayout] = {}
        self._max_pixels = load.max_pixels
        self._notes: list[str] = []
        self._infinite, self._checks = list[InfiniteColumn](), list[FiniteCheck]()
        self.divisible, self.label, self.ignored = base.divisible, base.label, base.ignored
        self.libraries = base.libraries
        for table, keys in extensions.tables:
            self._add_join(table, keys, load)
        self.cure = cure_for(self._infinite) or base.cure
        for column in self._file_columns:
            self._add_file_column(column, load)
        if load.layout and not (self._layouts or context.expected or any(c.shape for c in base.schema.values())):
            raise OptionError("`files` names no arrays, so there is no `layout`.", "Remove that.")
        self._follow_base()
        self._add_split(base.preview().split)

    def _check_keys(self, keys: Sequence[str], option: str) -> None:
        known = [name for name, column in (self._base.schema | self._added).items() if not column.shape]
        for key in keys:
            if key not in known:
                raise OptionError(f"`{option}` uses {key!r}, which is not a column.", suggestion(key, known))

    def _add_join(self, table: LookupTable, keys: Sequence[str], load: Load) -> None:
        self._check_keys(keys, "join")
        taken, expected = [*self._base.schema, *self._added], self._context.expected
        names = {name: free_name(name, taken) for name in table.schema if name not in keys}
        names = {old: new for old, new in names.items() if expected is None or new in expected}
        for old, new in names.items():
            role = load.role_of(new)
            self._added[new] = table.schema[old] if role == "feature" else table.schema[old].but(role=role)
            self._added_types[new] = table.types[old]
        self._joins.append(Join.of(table, keys, names, f"{self._context.scratch}/join-{len(self._joins)}.arrows"))
        self._inputs += [("join", name, digest) for _, name, digest in table.inputs]
        self._notes += table.notes
        self._infinite += table.infinite_columns(names)

    def _add_file_column(self, column: FileColumn, load: Load) -> None:
        is_mask = column.name not in (load.files or ())
        self._check_keys(column.keys, "masks" if is_mask else "files")
        if not column.keys:
            raise OptionError(f"the pattern of {column.name!r} names no column.", 'Write it as "jpeg/{name}.jpg".')
        schema = self._base.schema | self._added
        if column.name in schema and (schema[column.name].shape or column.name not in column.keys):
            raise OptionError(
                f"there is a column {column.name!r} already.", "Give the files another name, or `drop` it."
            )
        if is_mask and not images_in(schema):
            raise OptionError("`masks` needs images to follow.", "Name their files with `files`.")
        image = pixels("uint8", (None, None, None))
        if not is_mask and load.layout and _may_name_arrays(column.pattern):
            layout = self._layouts[column.name] = ArrayLayout(load.layout)
            if layout.is_stack:
                raise OptionError("a file that a row names is one sample.", "Take the n out of `layout`.")
            image = layout.column("float32", (None,) * len(layout.axes))
        image = image.but(role=load.role_of(column.name))
        self._added[column.name] = mask_of(images_in(schema)[0]) if is_mask else image
        self._added_types[column.name] = pa.binary()

    def _follow_base(self) -> None:
        """Takes over what the base has found so far."""
        base, expected = self._base, self._context.expected
        schema = {name: self._as_key(name, column) for name, column in (base.schema | self._added).items()}
        # What a look at the first files has shown still holds.
        schema |= {name: self.schema[name] for name in self.file_columns}
        self.schema = schema if expected is None else {name: schema[name] for name in expected if name in schema}
        self.may_gain_columns = base.may_gain_columns
        self.types, self.found = base.types | self._added_types, base.found
        self.notes, self.numbers_in_text = [*base.notes, *self._notes], base.numbers_in_text

    def _as_key(self, name: str, column: Column) -> Column:
        if self._context.expected and name in self._context.expected:
            return column.but(role=self._context.expected[name].role)
        return (
            column.but(role="key") if name in self._keys and column.role == "feature" and not column.shape else column
        )

    def _add_split(self, split: str) -> None:
        if split not in self.files:
            named = {column.name: column.file_set(split, self._context) for column in self._file_columns}
            self.files[split] = self._base.files.get(split, {}) | {
                name: self._as_arrays(files, self._layouts[name]) if name in self._layouts else files
                for name, files in named.items()
                if files
            }

    def _as_arrays(self, files: NamedFiles, layout: ArrayLayout) -> FileSet:
        from zeromean.readers.arrays.samples import SampleFiles

        return SampleFiles(files.tree, "", layout, self._max_pixels, self._context.scratch)

    def _extended(self, piece: Piece) -> Piece:
        keeps_lines = bool(self._file_columns) and not self._base.files
        extensions: tuple[_Extension, ...] = (*self._joins, *self._checks, *self._file_columns)
        return _ExtendedPiece(piece.split, piece.folder, piece, extensions, keeps_lines)

    def rows(self) -> int:
        return self._base.rows()

    def preview(self) -> Piece:
        return self._extended(self._base.preview())

    def cut(self) -> None:
        self._base.cut()
        self.pieces = list(map(self._extended, self._base.pieces))
        for piece in self.pieces:
            self._add_split(piece.split)
        for column in self._file_columns:
            for split in () if isinstance(column.pattern, str) else column.pattern.keys() - self.files.keys():
                raise OptionError(
                    f"the patterns of {column.name!r} name {split!r}, which is not a split.",
                    suggestion(split, self.files),
                )

    def propose(self, findings: Sequence[Findings]) -> Schema:
        self._base.pieces = [piece.base for piece in self.pieces if isinstance(piece, _ExtendedPiece)]
        self._base.schema = self._base.propose(findings)
        self._follow_base()
        return self.schema

    def settle(self, findings: Sequence[Findings], as_numbers: set[str]) -> list[int]:
        again = self._base.settle(findings, as_numbers)
        if (check := FiniteCheck.of(self._infinite, as_numbers)).names:
            self._checks, again = [check], list(range(len(self.pieces)))
        self.pieces = list(map(self._extended, self._base.pieces))
        self._follow_base()
        for split, files in self.files.items():
            absent = {column.name for column in self._file_columns} - files.keys()
            self.lacking[split] = self._base.lacking.get(split, set()) - self._added.keys() | absent
        return again

    def inputs(self) -> Iterator[Input]:
        yield from self._base.inputs()
        yield from self._inputs
