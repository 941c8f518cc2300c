"""Parquet with a column of encoded images, as Hugging Face datasets stores it."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from zeromean.core.errors import BadInput, ZeromeanError, listed, suggestion
from zeromean.readers.images.samples import Run, numbered
from zeromean.readers.layout import arrange
from zeromean.readers.listing import Listing
from zeromean.readers.tables.parquet import image_column, opened
from zeromean.routing.load import Load


class _RowGroup(NamedTuple):
    location: str
    column: str
    group: int
    start: int
    stop: int

    def contents(self) -> Iterator[bytes | BadInput]:
        with opened(self.location, buffer_size=1 << 20) as file:
            for batch in file.iter_batches(16, [self.group], [self.column], use_threads=False):
                for cell in batch[0].to_pylist():
                    data = cell["bytes"] if isinstance(cell, dict) else cell
                    yield (
                        BadInput("holds no image bytes.", "Save the file with its images embedded.")
                        if data is None
                        else data
                    )


def list_embedded(load: Load, listings: list[Listing], one_split: bool, notes: list[str]) -> list[Run]:
    column, runs = str(image_column(listings[0], load)), []
    unread: set[str] = set()
    for group in arrange(listings, one_split):
        for name in group.names:
            location = f"{group.listing.tree.root}/{name}"
            with opened(location) as file:
                schema, start = file.schema_arrow, 0
                if column not in schema.names:
                    raise ZeromeanError(f"{group.listing.folder}{name}: has no column {column!r}, as the others do.")
                label = _label_column(load, schema, name)
                unread |= set(schema.names) - {column, label}
                for at in range(file.num_row_groups):
                    rows, size = file.metadata.row_group(at).num_rows, file.metadata.row_group(at).total_byte_size
                    labels = file.read_row_group(at, [label])[0].to_pylist() if label else [None] * rows
                    labels = [None if value == -1 else value for value in labels]  # Hugging Face's "no label"
                    reader, ids = partial(_RowGroup, location, column, at), numbered(name, start, start + rows)
                    run = Run(
                        group.split, group.listing.folder, ids, labels, reader, size // max(rows, 1), divisible=False
                    )
                    run.classes = _class_names(schema, label)
                    runs.append(run)
                    start += rows
    if unread:
        notes.append(f"only the image and its label are read, not {listed(sorted(unread))}")
    return runs


def _label_column(load: Load, schema: pa.Schema, name: str) -> str | None:
    named = load.labels.get("column") if isinstance(load.labels, dict) else load.labels
    if named and named not in schema.names:
        raise ZeromeanError(f"{name}: has no column {named!r} for `labels`. {suggestion(named, schema.names)}")
    found = named or next((each for each in ("label", "labels") if each in schema.names), None)
    if found and (pa.types.is_nested(type := schema.field(found).type) or pa.types.is_floating(type)):
        raise ZeromeanError(f"{name}: {found!r} holds {type}, but a label is a class's name or number. Set `labels`.")
    return found


def _class_names(schema: pa.Schema, label: str | None) -> list[str]:
    about: Any = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return list(about.get("info", {}).get("features", {}).get(label, {}).get("names") or ())
