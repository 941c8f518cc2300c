"""Labels that do not come from folders: WebDataset's `.cls` members, or a table."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from zeromean.core import arrow
from zeromean.core.batch import Cells
from zeromean.core.errors import OptionError, ZeromeanError, suggestion
from zeromean.core.source import Context
from zeromean.readers.images.pairing import partners
from zeromean.readers.listing import Listing
from zeromean.readers.runs import Label, Run, Runs, qualified_ids
from zeromean.routing.load import Load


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
            raise ZeromeanError(f"{listing.folder}{name}: {content}")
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
    """Gives the runs that the table covers their labels, and its other columns."""
    from zeromean.readers.lookup_table import LookupTable, free_name

    if not isinstance(load.labels, dict) or set(load.labels) != {"path", "id", "column"}:
        raise OptionError("for pictures, `labels` is a table.", "Give {path: labels.csv, id: file, column: class}.")
    path, key, column = load.labels["path"], load.labels["id"], load.labels["column"]
    options = structs.replace(load, target=column, types=(load.types or {}) | {key: "text"})
    table = LookupTable(options, path, [key], context)
    if column not in table.schema:
        raise ZeromeanError(f"has no column {column!r}.", suggestion(column, table.schema), place=path)
    names = table.keys.to_pylist()
    places = partners(qualified_ids(load, found.runs), names)
    if not (matched := len(places) - places.count(None)):
        example = f"{next(iter(names), '')!r} fits none, or several, of names like {found.runs[0].ids[0]!r}"
        raise ZeromeanError(f"column {key!r} names no image: {example}.", "Check `id` in `labels`.", place=path)
    found.notes += table.notes
    if matched < len(names):
        found.notes.append(f"rows of the label table that name no image: {len(names) - matched:,}")
    found.inputs += [("labels", name, digest) for _, name, digest in table.inputs]
    taken = ["label", *found.schema, *["id"] * (load.id != "id")]
    others = {name: free_name(name, taken) for name in table.schema if name not in (key, column)}
    found.schema |= {new: table.schema[old] for old, new in others.items()}
    found.types |= {new: table.types[old] for old, new in others.items()}
    labels, start = _labels_in(table.rows.columns[column]), 0
    for run in found.runs:
        cells = {new: table.rows.columns[old] for old, new in others.items()}
        _label_run(run, places[start : start + len(run.ids)], labels, cells)
        start += len(run.ids)


def _labels_in(cells: Cells) -> list[Label]:
    """Numbers stay numbers, and whole ones are class numbers."""
    if arrow.dtype_of(cells.type) is None:
        return _typed(arrow.text(cells).to_pylist())
    numbers = [None if number != number else number for number in cells.to_pylist()]
    are_whole = all(number is None or (number % 1 == 0 and abs(number) < 2**63) for number in numbers)
    return [None if number is None else int(number) for number in numbers] if are_whole else numbers


def _label_run(run: Run, places: list[int | None], labels: list[Label], others: dict[str, Cells]) -> None:
    if places.count(None) == len(places):
        # A split that the table does not cover keeps its folders, if those are classes of the table.
        by_name = {str(label): label for label in set(labels)}
        has_classes = not by_name.keys().isdisjoint(map(str, set(run.labels) - {None}))
        run.labels = _typed_like(run.labels, by_name) if has_classes else [None] * len(places)
        return
    run.labels = [None if place is None else labels[place] for place in places]
    rows = np.array([-1 if place is None else place for place in places])
    run.columns |= {name: cells.take(arrow.from_numpy(rows, rows >= 0)) for name, cells in others.items()}


def _typed_like(folders: list[Label], by_name: dict[str, Label]) -> list[Label]:
    """The folder `3` is the class number 3 of the table."""
    return [None if folder is None else by_name.get(str(folder), folder) for folder in folders]
