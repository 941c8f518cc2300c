"""Finds the tables among pictures that name them, as a competition's train.csv does.

They are taken as `labels` if they name each picture of their splits once, or as the input if they divide the pictures.
Beside boxes, those that divide the pictures are taken as `lists`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
from msgspec import structs

from zeromean.core import arrow
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.source import Context, Findings
from zeromean.readers.layouts import Options, Reading, skipping
from zeromean.readers.layouts.classes import options_with
from zeromean.readers.layouts.kinds import is_sample_submission
from zeromean.readers.layouts.pictures import Pictures, stem_of
from zeromean.readers.layouts.words import marked_splits, split_of_path
from zeromean.readers.listing import Listing, is_table, list_path, suffix_of
from zeromean.routing.load import Load

#: More files of one kind and depth than this are notes on single pictures.
_FEW = 8
_LABEL_WORDS = {"label", "labels", "class", "category", "target"}


class _Table(NamedTuple):
    path: str
    #: What it must be read with.
    options: Options
    #: The split that its path names, and those whose pictures it names.
    named_for: str | None
    splits: list[str]
    #: The column that names the pictures, with its cells and the picture of each cell that has one.
    key: str
    names: list[str]
    pictures: dict[str, str]
    #: The other columns, as text.
    columns: dict[str, list[str]]

    @property
    def has_repeats(self) -> bool:
        return max(Counter(filter(None, self.names)).values()) > 1


def find_tables(load: Load, listings: list[Listing], context: Context) -> Reading | None:
    """None if the tables add nothing to the pictures."""
    files = [(listing, name) for listing in listings for name in _possible_tables(listing)]
    if not files:
        return None
    pictures, tables = Pictures(listings, context.one_split), list[_Table]()
    # Beside pictures that are a whole set as they are, other tables are only listed as ignored.
    is_whole = len(pictures.by_split) > 1 or load.masks or load.boxes or pictures.classes(pictures.by_split)
    for listing, name in files:
        try:
            tables += filter(None, [_opened(listing, name, pictures, load, context)])
        except ZeromeanError:
            if not is_whole:
                raise
    # A table with a row for each box says the same again, unless it also divides the pictures.
    if load.boxes and all(table.named_for in (None, *table.splits) for table in tables):
        tables = [table for table in tables if not table.has_repeats]
    parts = "with their boxes" if load.boxes else "with their masks" if load.masks else ""
    gives = f"the pictures {parts}, and no table" if parts else "the pictures alone"
    alone = Reading(gives, options_with("{label}/*", pictures.groups, load))
    if load.boxes and (lists := _as_lists(tables, pictures)):
        lists = lists._replace(options={"boxes": load.boxes} | lists.options)
        return pictures.choose("has tables of boxes that do not name each picture in just one split.", [lists], [alone])
    if tables:
        reading = _chosen(tables, pictures, alone)
        return reading if reading.options else None
    others = [
        Reading(f"the table {name!r}", {"path": listing.path_of(name)}) for listing, name in files if is_table(name)
    ]
    fact = "holds pictures, and a table that does not name them."
    return pictures.choose(fact, [], [*others, alone]) if others and not is_whole else None


def _possible_tables(listing: Listing) -> list[str]:
    by_kind = defaultdict[tuple[int, bool], list[str]](list)
    for name in listing.ignored:
        if (is_table(name) or name.lower().endswith(".txt")) and not is_sample_submission(name):
            by_kind[name.count("/"), is_table(name)].append(name)
    names = [name for names in by_kind.values() if len(names) <= _FEW for name in names]
    return [name for name in names if is_table(name) or _starts_with_a_row(listing, name)]


def _starts_with_a_row(listing: Listing, name: str) -> bool:
    """Whether one of several cells in its first line names a picture, as no header does."""
    line = listing.read(name, 4096).removeprefix(b"\xef\xbb\xbf").partition(b"\n")[0]
    cells = re.findall(rb'[^\s,;"]+', line) if suffix_of(name) in ("txt", "csv", "tsv", "tab") else []
    bases = [re.split(rb"[/\\]", cell)[-1] for cell in cells[:8] if re.search(rb".\.[A-Za-z]\w+$", cell)]
    return len(cells) > 1 and any(base + b"\0" in bytes(listing.names) for base in bases)


def _opened(listing: Listing, name: str, pictures: Pictures, load: Load, context: Context) -> _Table | None:
    """The table, with the column that names the most pictures. A text file is one only where there are no classes."""
    word = listing.split or split_of_path(name)
    split = pictures.split_like(word)
    if not is_table(name) and pictures.classes([split] if split else pictures.by_split):
        return None
    options = {"header": False} if _starts_with_a_row(listing, name) and not load.names else {}
    stems = pictures.stems
    cells, tables = _read(structs.replace(load, **options), listing.path_of(name), stems, context), []
    for key in (key for key in cells if _names_any(cells[key], stems)):
        # Where the splits number their files alike, a table that names no split is train's.
        pairs = pictures.pair(dict.fromkeys(cells[key], word)) or pictures.pair(
            dict.fromkeys(cells[key], word or "train")
        )
        covered = {split: paths for split, paths in pictures.by_split.items() if not pairs.keys().isdisjoint(paths)}
        # Bare numbers, such as those of classes, may match some numbered files by chance.
        is_chance = all(map(str.isdecimal, pairs.values())) and 2 * len(pairs) <= sum(map(len, covered.values()))
        if pairs and (word or not is_chance):
            by_name = {cell: picture for picture, cell in pairs.items()}
            columns = {column: values for column, values in cells.items() if column != key}
            path = listing.path_of(name)
            tables.append(_Table(path, options, split or word, list(covered), key, cells[key], by_name, columns))
    # A column of row numbers fits numbered files too, but less well than one that has their suffixes.
    return max(tables, key=lambda table: (len(table.pictures), "." in min(table.pictures)), default=None)


def _read(load: Load, path: str, stems: set[str], context: Context) -> dict[str, list[str]]:
    """Its cells as typed. There are none if its first piece names no picture."""
    from zeromean.readers.tables.source import TableSource

    load = structs.replace(load, id=None, target=None, drop=(), types=None, on_error="skip")
    context = replace(context, expected=None, required=frozenset(), found={}, one_split=True)
    listing = list_path(path, "train", context, (), "table")
    schema = TableSource(load, [listing], context, check_names=False).schema
    columns = {name: list[str]() for name, column in schema.items() if column.kind != "other" and not column.shape}
    source = TableSource(structs.replace(load, types=dict.fromkeys(columns, "text")), [listing], context, False)
    source.cut()
    for number, (batch, _) in enumerate(read for piece in source.pieces for read in piece.read(Findings())):
        for name, cells in columns.items():
            cells += (cell or "" for cell in arrow.text(batch.columns.get(name, pa.nulls(len(batch)))).to_pylist())
        if number == 0 and not any(_names_any(cells, stems) for cells in columns.values()):
            return {}
    return columns


def names_in_table(load: Load, path: str, pictures: Iterable[str], context: Context) -> list[str]:
    """The distinct cells of the column that names the most pictures. One with suffixes wins a tie."""
    stems = set(map(stem_of, pictures))

    def fit(cells: list[str]) -> tuple[int, bool]:
        return sum(_names_any([cell], stems) for cell in cells), any("." in cell for cell in cells)

    columns = _read(load, path, stems, context).values()
    return max((list(dict.fromkeys(filter(None, cells))) for cells in columns), key=fit, default=[])


def _names_any(cells: Iterable[str], stems: set[str]) -> bool:
    bases = (cell.replace("\\", "/").rpartition("/")[2] for cell in cells if cell)
    return any(base in stems or base.rpartition(".")[0] in stems for base in bases)


def _as_lists(tables: list[_Table], pictures: Pictures) -> Reading | None:
    """Tables with a row for each box, such as train_labels.csv and test_labels.csv, that divide one set of pictures."""
    divided = [table for table in tables if table.named_for or not table.has_repeats]
    divided.sort(key=lambda table: table.named_for != "train")
    paths = {table.named_for: table.path for table in divided}
    if not (pictures.is_undivided and any(table.has_repeats for table in divided)):
        return None
    if None in paths or "train" not in paths or len(paths) < max(len(divided), 2):
        return None
    counts = Counter(picture for table in divided for picture in table.pictures.values())
    # A picture in two tables is held out, so train goes without it.
    left_out = pictures.other_than({picture for picture, count in counts.items() if count == 1})
    return Reading("the splits of the tables of boxes", {"lists": paths} | divided[0].options, left_out)


def _chosen(tables: list[_Table], pictures: Pictures, alone: Reading) -> Reading:
    tables.sort(key=lambda table: (table.named_for != "train", "train" not in table.splits))
    first, label = tables[0], _label_of(tables, pictures)
    by_name = {table.named_for or "": table for table in tables}
    is_one_each = "train" in by_name and "" not in by_name and len(by_name) == len(tables)
    rows = list(_as_rows(by_name, label, pictures)) if is_one_each else []
    singles = [table for table in tables if table.named_for in (None, "train")]
    singly = [row for table in singles for row in _as_rows({"train": table}, _label_of([table], pictures), pictures)]
    has_classes, covered = pictures.classes(first.splits), [split for table in tables for split in table.splits]
    if repeating := [table.path for table in tables if table.has_repeats]:
        fact, candidates = f"{repeating[0]!r} has several rows for one picture's name.", []
    elif len(set(covered)) < len(covered) or any(table.key != first.key for table in tables):
        fact = f"{listed(table.path for table in tables)} do not name each picture once, and in the same way."
        are_apart = sum(len(table.names) for table in tables) == len(pictures.all)
        candidates = rows if are_apart and (label or not has_classes) else []
    elif label and has_classes and not _agrees(first, label, pictures):
        fact = f"the pictures lie in folders like classes, but {label!r} in {first.path!r} has other classes."
        candidates = [*_as_labels(tables, label, pictures), *_as_labels(tables, None, pictures)]
    else:
        fact = f"only some pictures are named in {listed(table.path for table in tables)}."
        candidates = list(_as_labels(tables, label, pictures))
    return pictures.choose(fact, candidates, [*rows, *singly, alone])


def _agrees(table: _Table, column: str, pictures: Pictures) -> bool:
    """Whether the column sorts the pictures as their folders do."""
    folders = {group.listing.path_of(name): group.label for group in pictures.groups for name in group.names}
    rows = zip(table.names, table.columns[column], strict=True)
    pairs = {(folders[table.pictures[name]], cell) for name, cell in rows if name in table.pictures}
    return len(pairs) == len({folder for folder, _ in pairs}) == len({cell for _, cell in pairs})


def _label_of(tables: list[_Table], pictures: Pictures) -> str | None:
    """The column that has the class folders. Or the only one, the only one that a table lacks, or the one named so."""
    first, classes = tables[0], pictures.classes(pictures.by_split)
    columns = {name: cells for name, cells in first.columns.items() if not marked_splits(name, set(cells))}
    for name, cells in columns.items():
        if _agrees(first, name, pictures) if pictures.classes(first.splits) else classes.issuperset(cells):
            return name
    names = [name for name in columns if any(name not in table.columns for table in tables)] or list(columns)
    names = names if len(names) == 1 else [name for name in names if name.lower() in _LABEL_WORDS]
    cells = columns[names[0]] if len(names) == 1 else [""]
    are_captions = all(" " in cell for cell in cells) and len(set(cells)) == len(cells)
    return None if "" in cells or are_captions else names[0]


def _as_labels(tables: list[_Table], label: str | None, pictures: Pictures) -> Iterator[Reading]:
    first, paths = tables[0], {split: table.path for table in tables for split in table.splits}
    named = {picture for table in tables for picture in table.pictures.values()}
    unnamed = [picture for split in paths for picture in pictures.by_split[split] if picture not in named]
    labels = {"path": pictures.one_or_each(paths), "id": first.key} | ({"column": label} if label else {})
    options = {"labels": labels} | first.options | skipping(len(unnamed) if label else 0, len(named) + len(unnamed))
    others = [name for name in first.columns if name != label]
    if others and "train" not in paths:  # nothing could be learned for them
        options["drop"] = others
    repeats_folders = label and paths.keys() == pictures.by_split.keys() and _agrees(first, label, pictures)
    if not others and not unnamed and (not label or (repeats_folders and pictures.classes(paths))):
        options = {}
    if (path := pictures.narrowed()[0]) is not None:
        gives = f"{label!r} as the label" if label else f"the columns {listed(first.columns, 4)}"
        yield Reading(f"{gives}, from {first.path!r}", path | options, [*unnamed, *pictures.unplaced])


def _as_rows(tables: dict[str, _Table], label: str | None, pictures: Pictures) -> Iterator[Reading]:
    """The tables as the input, if a pattern leads from each row to its picture."""
    first, patterns = tables["train"], {}
    for split, table in tables.items():
        parts = {
            picture.rpartition(name.replace("\\", "/").removeprefix("./"))[::2]
            for name, picture in table.pictures.items()
        }
        before, after = parts.pop()
        if parts or not before or table.key != first.key or table.splits not in (["train"], [split]):
            return
        patterns[split] = f"{before}{{{table.key}}}{after}"
    paths = {split: table.path for split, table in tables.items()}
    column = "picture" if "image" in first.columns else "image"
    files = {column: patterns if len(set(patterns.values())) > 1 else patterns["train"]}
    options: Options = {"path": paths if len(paths) > 1 else first.path, "files": files} | first.options
    if not any(table.has_repeats for table in tables.values()) and first.key != column:
        options["id"] = first.key
    lacking = [name for name in first.columns if any(name not in table.columns for table in tables.values())]
    if label or lacking:
        options["target"] = lacking if len(lacking) > 1 else label or lacking[0]
    found = [table.pictures.get(name) for table in tables.values() for name in table.names]
    gives = f"a row for each row of {listed(path.rpartition('/')[2] for path in paths.values())}"
    yield Reading(gives, options | skipping(found.count(None), len(found)), pictures.other_than(set(found)))
