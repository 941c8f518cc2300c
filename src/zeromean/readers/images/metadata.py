"""Finds the tables among pictures that name them, as a competition's train.csv does. The rule is in `questions.py`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
from msgspec import structs

from zeromean.core import arrow
from zeromean.core.batch import Cells
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.source import Context, Findings
from zeromean.core.wording import counted
from zeromean.readers.choosing import is_sample_submission
from zeromean.readers.images.pairing import partners
from zeromean.readers.layout import Group, arrange, with_field
from zeromean.readers.listing import Listing, is_table, list_path
from zeromean.readers.questions import Reading, question
from zeromean.readers.splits import split_in, split_of_path
from zeromean.routing.load import Load

#: More tables than this are notes on single pictures.
_FEW = 8
_LABEL_WORDS = {"label", "labels", "class", "category", "target"}


class _Table(NamedTuple):
    path: str
    #: The column that names the pictures, and all columns as text.
    key: str
    cells: dict[str, Cells]
    #: The picture of each name that has one.
    pictures: dict[str, str]
    has_repeats: bool

    @property
    def columns(self) -> list[str]:
        return [name for name in self.cells if name != self.key]


def tables_among(listing: Listing) -> list[str]:
    """A sample of a submission is no data."""
    names = [name for name in listing.ignored if is_table(name)]
    return [name for name in names if not is_sample_submission(name)] if len(names) <= _FEW else []


def with_tables(load: Load, listings: list[Listing], context: Context) -> Reading | None:
    """None if no table says anything of the pictures."""
    by_split = defaultdict[str, list[Group]](list)
    for group in sorted(arrange(listings), key=lambda group: group.split != "train"):
        by_split[group.split].append(group)
    found = defaultdict[str, list[_Table]](list)
    unreadable: list[ZeromeanError] = []
    for listing in listings:
        for name in tables_among(listing):
            told = split_of_path(name)
            splits = [split for split, groups in by_split.items() if groups[0].listing is listing]
            try:
                cells = _read(load, f"{listing.start}/{name}", _stems(listing.names), context)
            except ZeromeanError as error:  # beside folders of classes, the summary lists it as ignored
                unreadable.append(error)
                continue
            for split in [told] if told in splits else splits:
                pictures = [picture for group in by_split[split] for picture in group.names]
                if table := _naming(f"{listing.start}/{name}", cells, pictures, told == split or len(splits) == 1):
                    found[split].append(table)
    listing, alone = listings[0], _pictures_alone(by_split)
    if not found:
        if len(by_split) == 1 and not (load.masks or _has_classes(*by_split.values())):
            if unreadable:
                raise unreadable[0]
            tables = [
                Reading(f"the table {name!r}", {"path": f"{listing.start}/{name}"}) for name in tables_among(listing)
            ]
            raise question(listing.shown, "holds pictures, and a table that does not name them.", [*tables, alone])
        return None
    if len(by_split) == 1 and (reading := _split_by_tables(next(iter(found.values())), listing)):
        return reading
    doubts = filter(None, (_doubt(tables, by_split[split]) for split, tables in found.items()))
    tables_by_split = {split: found[split][0] for split in by_split if split in found}
    if len({table.key for table in tables_by_split.values()}) > 1:
        doubts = filter(None, ["its tables name the pictures in columns of different names."])
    if fact := next(doubts, None):
        first = next(iter(found.values()))
        rows = [_rows_of({"train": table}, listing) for table in first]
        named = {split_in(table.path) or "": table for table in first if split_in(table.path)}
        if "train" in named and len(named) > 1:
            rows.insert(0, _rows_of({"train": named["train"]} | named, listing))
        raise question(listing.shown, fact, [*filter(None, rows), alone])
    return _as_labels(tables_by_split, by_split)


def _read(load: Load, path: str, stems: set[str], context: Context) -> dict[str, Cells]:
    """Its cells as typed. There are none if its first piece names no picture."""
    from zeromean.readers.tables.source import TableSource

    options = structs.replace(load, id=None, target=None, drop=(), types=None, on_error="skip")
    context = replace(context, expected=None, required=frozenset(), found={}, one_split=True)
    parts = defaultdict[str, list[Cells]](list)
    listing = list_path(path, "train", context, (), "table")
    schema = TableSource(options, [listing], context, check_names=False).schema
    plain = [name for name, column in schema.items() if column.kind != "other" and not column.shape]
    source = TableSource(structs.replace(options, types=dict.fromkeys(plain, "text")), [listing], context, False)
    source.cut()
    for batch, _ in (read for piece in source.pieces for read in piece.read(Findings())):
        cells = {name: arrow.text(batch.columns.get(name, pa.nulls(len(batch)))) for name in plain}
        if not parts and not any(_names_any(column.to_pylist(), stems) for column in cells.values()):
            break
        for name, column in cells.items():
            parts[name].append(column)
    return {name: pa.concat_arrays(columns) for name, columns in parts.items()}


def _stems(pictures: Iterable[str]) -> set[str]:
    return {picture.rpartition("/")[2].rpartition(".")[0] for picture in pictures}


def _names_any(cells: Iterable[str | None], stems: set[str]) -> bool:
    bases = (cell.replace("\\", "/").rpartition("/")[2] for cell in cells if cell)
    return any(base in stems or base.rpartition(".")[0] in stems for base in bases)


def _naming(path: str, cells: dict[str, Cells], pictures: list[str], is_for_them: bool) -> _Table | None:
    """The table, with the column that names the most pictures. `is_for_them` says that no other split may be meant."""
    stems, tables = _stems(pictures), list[_Table]()
    for column in cells:
        texts = list(filter(None, cells[column].to_pylist()))
        if not _names_any(texts, stems):
            continue
        names = list(dict.fromkeys(texts))
        places = partners(pictures, names)
        matched = {names[place]: picture for picture, place in zip(pictures, places, strict=True) if place is not None}
        # Bare numbers, such as those of classes, may match some numbered files by chance.
        least = (len(pictures) // 2 + 1 if is_for_them else len(pictures)) if all(map(str.isdecimal, names)) else 1
        if len(matched) >= least:
            tables.append(_Table(path, column, cells, matched, len(names) < len(texts)))
    # A column of row numbers fits numbered files too, but less well than one that has their suffixes.
    return max(tables, key=lambda table: (len(table.pictures), "." in min(table.pictures)), default=None)


def _doubt(tables: list[_Table], groups: list[Group]) -> str | None:
    """Why one split's tables are not simply its labels."""
    table, count = tables[0], sum(len(group.names) for group in groups)
    if len(tables) > 1:
        return f"{listed(table.path for table in tables)} name the same split's pictures."
    if len(table.pictures) < count:
        return f"{table.path!r} names only {len(table.pictures):,} of {counted(count, 'picture')}."
    if table.has_repeats:
        return f"{table.path!r} has several rows for one picture."
    if _has_classes(groups) and table.columns and _agreeing(table, groups) is None:
        return f"the pictures lie in folders like classes, but no column of {table.path!r} agrees with those."
    return None


def _has_classes(groups: list[Group]) -> bool:
    return len({group.label for group in groups}) > 1


def _agreeing(table: _Table, groups: list[Group]) -> str | None:
    """The column that sorts the pictures as their folders do."""
    folder_of = {name: group.label for group in groups for name in group.names}
    for column in table.columns:
        rows = zip(table.cells[table.key].to_pylist(), table.cells[column].to_pylist(), strict=True)
        pairs = {(folder_of[table.pictures[key]], cell) for key, cell in rows if key in table.pictures}
        if len(pairs) == len({folder for folder, _ in pairs}) == len({cell for _, cell in pairs}):
            return column
    return None


def _label_of(tables: dict[str, _Table]) -> str | None:
    """The only column, the only one that a held-out table lacks, or the only one that is named so."""
    first = tables.get("train") or next(iter(tables.values()))
    lacking = [name for name in first.columns if any(name not in table.cells for table in tables.values())]
    columns = lacking or first.columns
    named = columns if len(columns) == 1 else [name for name in columns if name.lower() in _LABEL_WORDS]
    cells = first.cells[named[0]].to_pylist() if len(named) == 1 else [None]
    is_caption = all(cell and " " in cell for cell in cells) and len(set(cells)) == len(cells)
    return None if None in cells or is_caption else named[0]


def _as_labels(tables: dict[str, _Table], by_split: dict[str, list[Group]]) -> Reading | None:
    split, first = next(iter(tables.items()))
    has_classes = _has_classes(by_split[split])
    label = _agreeing(first, by_split[split]) if has_classes else _label_of(tables)
    if not first.columns or (has_classes and first.columns == [label] and len(tables) == len(by_split)):
        return None
    paths = {split: table.path for split, table in tables.items()}
    is_one = len(set(paths.values())) == 1 and len(paths) == len(by_split)
    labels = {"path": first.path if is_one else paths, "id": first.key} | ({"column": label} if label else {})
    return Reading(f"the columns {listed(first.columns, 4)} of a table that names the pictures", {"labels": labels})


def _split_by_tables(tables: list[_Table], listing: Listing) -> Reading | None:
    """train.csv and test.csv divide one folder of pictures between them."""
    by_split = {split_in(table.path) or "": table for table in tables}
    pictures = [picture for table in tables for picture in table.pictures.values()]
    if "" in by_split or "train" not in by_split or not len(by_split) == len(tables) > 1:
        return None
    if not len(pictures) == len(set(pictures)) == len(listing.names) or any(table.has_repeats for table in tables):
        return None
    return _rows_of(dict(sorted(by_split.items(), key=lambda item: item[0] != "train")), listing)


def _rows_of(tables: dict[str, _Table], listing: Listing) -> Reading | None:
    """The tables as the input, if one pattern leads from each row to its picture."""
    first, patterns = tables["train"], set()
    for table in tables.values():
        for cell, picture in table.pictures.items():
            before, found, after = picture.rpartition(cell.replace("\\", "/").removeprefix("./"))
            patterns.add(f"{listing.start}/{before}{{{table.key}}}{after}" if found else "")
    if len(patterns) > 1 or "" in patterns:
        return None
    paths = {split: table.path for split, table in tables.items()}
    column = "picture" if "image" in first.columns else "image"
    options: dict[str, Any] = {"path": paths if len(paths) > 1 else first.path, "files": {column: patterns.pop()}}
    if not first.has_repeats and first.key != column:
        options["id"] = first.key
    lacking = [name for name in first.columns if any(name not in table.cells for table in tables.values())]
    if targets := lacking or list(filter(None, [_label_of(tables)])):
        options["target"] = targets[0] if len(targets) == 1 else targets
    return Reading(f"a row for each row of {listed(path.rpartition('/')[2] for path in paths.values())}", options)


def _pictures_alone(by_split: dict[str, list[Group]]) -> Reading:
    groups = [group for groups in by_split.values() for group in groups]
    return Reading("the pictures alone", with_field(groups, "{label}/*"))
