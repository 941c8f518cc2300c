"""Labels that do not come from folders: WebDataset's `.cls` members, or a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from msgspec import structs

from zeromean.core import arrow
from zeromean.core.batch import Cells
from zeromean.core.errors import OptionError, ZeromeanError, suggestion
from zeromean.core.schema import Column
from zeromean.core.source import Context
from zeromean.readers.images.pairing import partners
from zeromean.readers.listing import Listing
from zeromean.readers.runs import Label, Run, Runs, by_path, qualified_ids
from zeromean.readers.tables.naming import free_name
from zeromean.routing.load import Load

if TYPE_CHECKING:
    from zeromean.readers.lookup_table import LookupTable


def from_sidecars(listing: Listing, names: Sequence[str]) -> list[Label] | None:
    """WebDataset keeps the class of KEY.jpg in KEY.cls."""
    members = listing.tree.members or {}
    if not any(name.endswith(".cls") for name in members):
        return None
    sidecars = list(map(_sidecar, names))
    present = [name for name in sidecars if name in members]
    texts = {}
    for name, content in zip(present, listing.tree.read_each(present), strict=True):
        if not isinstance(content, bytes):
            raise ZeromeanError(content.fact, content.remedy, place=listing.folder + name)
        texts[name] = content.decode(errors="replace").strip()
    return _typed([texts.get(name) for name in sidecars])


def _sidecar(name: str) -> str:
    folder, slash, base = name.rpartition("/")
    return f"{folder}{slash}{base.partition('.')[0]}.cls"


def _typed(texts: Sequence[str | None]) -> list[Label]:
    """Whole numbers are class numbers as they stand. pandas writes 3 as 3.0 where a cell is empty."""
    distinct = {text for text in texts if text}
    if all(text.removesuffix(".0").isdecimal() and len(text) < 19 for text in distinct):
        return [int(text.removesuffix(".0")) if text else None for text in texts]
    return [text or None for text in texts]


def from_table(load: Load, found: Runs, context: Context) -> None:
    """Gives the runs that a table covers its columns, and their labels if `labels` names a column of those."""
    labels = load.labels if isinstance(load.labels, dict) else {}
    key, column = labels.get("id"), labels.get("column")
    if labels.keys() - {"column"} != {"path", "id"} or not isinstance(key, str) or isinstance(column, dict):
        raise OptionError("for pictures, `labels` is a table.", "Give {path: labels.csv, id: file, column: class}.")
    taken, known, uncovered = ["label", *found.schema, *["id"] * (load.id != "id")], list[Label](), list(found.runs)
    for path, runs in by_path("labels", labels["path"], found.runs).items():
        table = _opened(load, path, key, column, runs[0] is found.runs[0], context)
        places = _places(table, key, qualified_ids(load, runs), found)
        others = {name: free_name(name, taken) for name in table.schema if name not in (key, column)}
        for old, new in others.items():
            _add_column(found, new, table.schema[old], table.types[old])
        found.infinite += table.infinite_columns(others | ({column: "label"} if column else {}))
        cells = {new: table.rows.columns[old] for old, new in others.items()}
        table_labels = _labels_in(table.rows.columns[column]) if column in table.schema else []
        known += table_labels
        for run in runs:
            rows, places = places[: len(run.ids)], places[len(run.ids) :]
            if rows.count(None) < len(rows):
                _fill(run, rows, table_labels, cells)
                uncovered = [other for other in uncovered if other is not run or not table_labels]
    for run in found.runs:
        run.columns |= {name: run.columns[name].cast(type) for name, type in found.types.items() if name in run.columns}
    for run in uncovered if column else ():
        _keep_folders_that_are_classes(run, known)


def _opened(load: Load, path: str, key: str, column: str | None, needs_column: bool, context: Context) -> "LookupTable":
    """The table of a held-out split may lack the labels."""
    from zeromean.readers.lookup_table import LookupTable  # the readers of tables are slow to import

    options = structs.replace(load, target=column, types=(load.types or {}) | {key: "text"})
    table = LookupTable(options, path, [key], context)
    if column and needs_column and column not in table.schema:
        raise ZeromeanError(f"has no column {column!r}.", suggestion(column, table.schema), place=path)
    return table


def _places(table: "LookupTable", key: str, ids: list[str], found: Runs) -> list[int | None]:
    """Each image's row in the table."""
    names = table.keys.to_pylist()
    places = partners(ids, names)
    if not (matched := len(places) - places.count(None)):
        example = f"{next(iter(names), '')!r} fits none, or several, of names like {ids[0]!r}"
        raise ZeromeanError(
            f"column {key!r} names no image: {example}.", "Check `id` in `labels`.", place=table.path, names_option=True
        )
    found.notes += table.notes
    if matched < len(names):
        found.notes.append(f"rows of the label table that name no image: {len(names) - matched:,}")
    found.inputs += [("labels", name, digest) for _, name, digest in table.inputs]
    return places


def _add_column(found: Runs, name: str, column: Column, type: pa.DataType) -> None:
    """The tables of two splits may give a column different types."""
    if found.types.setdefault(name, type) != type:
        are_numbers = column.kind == found.schema[name].kind == "number"
        found.types[name] = pa.float64() if are_numbers else pa.string()
        found.schema[name] = Column(kind="number") if are_numbers else Column(kind="text", dtype="string")
    found.schema.setdefault(name, column)


def _labels_in(cells: Cells) -> list[Label]:
    """Numbers stay numbers, and whole ones are class numbers."""
    if arrow.dtype_of(cells.type) is None:
        return _typed(arrow.text(cells).to_pylist())
    numbers = [None if number != number else number for number in cells.to_pylist()]
    are_whole = all(number is None or (number % 1 == 0 and abs(number) < 2**63) for number in numbers)
    return [None if number is None else int(number) for number in numbers] if are_whole else numbers


def _fill(run: Run, places: list[int | None], labels: list[Label], others: dict[str, Cells]) -> None:
    if labels:
        run.labels = [None if place is None else labels[place] for place in places]
    rows = np.array([-1 if place is None else place for place in places])
    run.columns |= {name: cells.take(arrow.from_numpy(rows, rows >= 0)) for name, cells in others.items()}


def _keep_folders_that_are_classes(run: Run, labels: list[Label]) -> None:
    """For a split that no table gives labels. The folder `3` is the class number 3 of the table."""
    by_name = {str(label): label for label in set(labels)}
    has_classes = not by_name.keys().isdisjoint(map(str, set(run.labels) - {None}))
    run.labels = [
        by_name.get(str(folder), folder) if has_classes and folder is not None else None for folder in run.labels
    ]
