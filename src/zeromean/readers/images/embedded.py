"""Parquet with columns of encoded images, as Hugging Face datasets stores it. Its other columns come along."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, compress, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from zeromean.core import arrow
from zeromean.core.batch import Cells
from zeromean.core.errors import BadInput, OptionError, ZeromeanError, listed, suggestion
from zeromean.core.schema import mask_of, pixels
from zeromean.core.source import Context
from zeromean.readers.layouts import Reading, appearance, question
from zeromean.readers.layouts.classes import arrange
from zeromean.readers.listing import Listing
from zeromean.readers.runs import Run, Runs, file_and_row, numbered
from zeromean.readers.tables.naming import free_name, kept
from zeromean.readers.tables.parquet import opened, picture_columns
from zeromean.readers.tables.source import column_of
from zeromean.routing.load import Load


class ParquetCells(NamedTuple):
    """One column of the files in a folder, as a file set. A row group is read once, in order."""

    root: str
    column: str

    def only(self, names: Sequence[str]) -> "ParquetCells":
        return self

    def size(self, name: str) -> int:
        return 0

    def read_each(self, names: Sequence[str]) -> Iterator[bytes | BadInput]:
        for name, pairs in groupby(map(file_and_row, names), itemgetter(0)):
            with opened(f"{self.root}/{name}", buffer_size=1 << 20) as file:
                starts = _starts(file)
                for group, rows in groupby(map(itemgetter(1), pairs), partial(bisect_right, starts)):
                    yield from self._cells(file, group - 1, {row - starts[group - 1] for row in rows})

    def _cells(self, file: pq.ParquetFile, group: int, rows: set[int]) -> Iterator[bytes | BadInput]:
        batches = file.iter_batches(16, [group], [self.column], use_threads=False)
        for row, cell in enumerate(cell for batch in batches for cell in batch[0].to_pylist()):
            if row in rows:
                data = cell["bytes"] if isinstance(cell, dict) else cell
                absent = BadInput("holds no image bytes.", "Save the file with its images embedded.")
                yield absent if data is None else data


def _starts(file: pq.ParquetFile) -> list[int]:
    """The first row of each row group, and then the number of rows."""
    return [0, *accumulate(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))]


def _other_cells(location: str, group: int, names: dict[str, str]) -> dict[str, Cells]:
    with opened(location) as file:
        table = file.read_row_group(group, list(names), use_threads=False)
    return {new: arrow.whole(table[old]) for old, new in names.items()}


def list_embedded(load: Load, listings: list[Listing], context: Context) -> Runs:
    with opened(f"{listings[0].tree.root}/{listings[0].names[0]}") as file:
        first, rows = file.schema_arrow, file.metadata.num_rows
    pictures = _picture_names(listings[0], rows, load, context)
    found = Runs([], {name: pixels("uint8", (None, None, None)) for name in pictures.values()}, divisible=False)
    if "mask" in found.schema:
        found.schema["mask"] = mask_of(next(iter(found.schema)))
    label = _label_column(load, first, pictures, listings[0].shown)
    taken = [*found.schema, *["label"] * bool(label), *["id"] * (load.id != "id")]
    others = {name: free_name(name, taken) for name in kept(first.names, load) if name not in (*pictures, label)}
    found.types = {new: _plain_type(first.field(old).type) for old, new in others.items()}
    found.schema |= {name: column_of(type) for name, type in found.types.items()}
    for group in arrange(listings, context.one_split):
        for name in group.names:
            found.runs += _runs_of_file(group.listing, name, group.split, pictures, label, others)
    return found


def _runs_of_file(
    listing: Listing, name: str, split: str, pictures: dict[str, str], label: str | None, others: dict[str, str]
) -> Iterator[Run]:
    """One for each row group. `pictures` and `others` have each column's name in the build."""
    location = f"{listing.tree.root}/{name}"
    with opened(location) as file:
        stored, starts = file.schema_arrow, _starts(file)
        if absent := [old for old, new in pictures.items() if old not in stored.names and new != "mask"]:
            raise ZeromeanError(f"has no column {listed(absent)}, as the others do.", place=listing.folder + name)
        others = {old: new for old, new in others.items() if old in stored.names}
        for group in range(file.num_row_groups):
            ids = numbered(name, starts[group], starts[group + 1])
            labels: list[Any] = [None] * len(ids)
            if label in stored.names:
                labels = file.read_row_group(group, [label])[0].to_pylist()
                labels = [None if value == -1 and isinstance(value, int) else value for value in labels]  # "no label"
            files = {
                new: (ParquetCells(listing.tree.root, old), ids) for old, new in pictures.items() if old in stored.names
            }
            read_more = partial(_other_cells, location, group, others)
            yield Run(split, listing.folder, ids, labels, dict(files), {}, read_more, _class_names(stored, label))


def _picture_names(listing: Listing, rows: int, load: Load, context: Context) -> dict[str, str]:
    """Each column of pictures with its name in the build. The only image is `image`, and the masks are `mask`."""
    stored, shown = picture_columns(listing, load), listing.shown
    if load.masks and not load.masks_have_fields and load.masks not in stored:
        raise OptionError(f"`masks` names no column of pictures in {shown}.", suggestion(str(load.masks), stored))
    if load.masks or len(stored) == 1:
        masks = [name for name in stored if name == load.masks]
    else:
        first = list(numbered(listing.names[0], 0, min(rows, appearance.LOOKS)))
        files = {name: ParquetCells(listing.tree.root, name) for name in stored}
        rows *= len(listing.names)
        looks = [appearance.look_at(files[name], first, context.engine, rows) for name in stored]
        masks = list(compress(stored, appearance.which_are_masks(stored, looks)))
    if len(masks) > 1:
        readings = (Reading(f"{name!r} as the mask, and the others as images", {"masks": name}) for name in masks)
        raise question(listing.shown, f"the columns {listed(masks)} could all be the masks.", readings)
    if masks == stored:
        raise OptionError(f"{shown} has no pictures besides the masks.", "Remove `masks`.")
    images = sorted((name for name in stored if name not in masks), key=lambda name: name != "image")
    names = {name: "image" if len(images) == 1 else name for name in images}
    return names | dict.fromkeys(masks, "mask")


def _label_column(load: Load, schema: pa.Schema, pictures: dict[str, str], shown: str) -> str | None:
    named = str((load.labels.get("column") if isinstance(load.labels, dict) else load.labels) or "")
    usable = [field.name for field in schema if field.name not in pictures and not pa.types.is_nested(field.type)]
    if named and named not in usable:
        raise ZeromeanError(f"has no column of labels named {named!r}.", suggestion(named, usable), place=shown)
    return named or next((name for name in kept(["label", "labels"], load) if name in usable), None)


def _plain_type(type: pa.DataType) -> pa.DataType:
    type = type.value_type if pa.types.is_dictionary(type) else type
    return pa.string() if pa.types.is_large_string(type) or pa.types.is_string_view(type) else type


def _class_names(schema: pa.Schema, label: str | None) -> list[str]:
    about: Any = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return list(about.get("info", {}).get("features", {}).get(label, {}).get("names") or ())
