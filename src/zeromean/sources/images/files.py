"""Picture files in folders and archives, with their labels and masks."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from zeromean.core.errors import ZeromeanError, listed, suggestion
from zeromean.core.source import Context, Findings, Input
from zeromean.routing.load import Load
from zeromean.sources.images.piece import Files
from zeromean.sources.images.samples import Run
from zeromean.sources.layout import arrange
from zeromean.sources.listing import Listing, list_path
from zeromean.sources.trees import Tree


def list_files(
    load: Load, listings: list[Listing], context: Context, notes: list[str]
) -> tuple[list[Run], list[Input]]:
    """One run a split, and the inputs other than pictures."""
    runs, listing_of = [], {}
    groups = sorted(arrange(listings, context.one_split), key=lambda group: (group.split != "train", group.split))
    for split, own in groupby(groups, lambda group: group.split):
        names, labels = list[str](), list[Any]()
        for group in own:
            names += group.names
            labels += [group.label and _plain(group.label)] * len(group.names)
        listing = listing_of[split] = group.listing
        ids = names
        if not "".join(names).isascii():
            rows = sorted(zip(map(_plain, names), names, labels, strict=True), key=lambda row: row[:2])
            ids, names, labels = (list(column) for column in zip(*rows, strict=True))
        labels = _sidecar_labels(listing, names) or labels
        reader = partial(_some, listing.tree, names)
        runs.append(Run(split, listing.folder, ids, labels, reader, _typical_size(listing.tree, names)))
    if load.masks:
        _pair_masks(load, runs, context)
    return runs, _label_from_table(load, runs, context, notes) if load.labels else []


def _plain(name: str) -> str:
    """The same text on every system: macOS stores accents decomposed, and a name need not be UTF-8 at all."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def _some(tree: Tree, names: Sequence[str], start: int, stop: int) -> Files:
    return Files(tree.only(names[start:stop]), names[start:stop])


def _typical_size(tree: Tree, names: list[str]) -> int:
    sizes = []
    for name in names[:: len(names) // 8 + 1]:
        with suppress(OSError):  # the read will name the file
            sizes.append(tree.size(name))
    return sum(sizes) // max(len(sizes), 1)


def _sidecar_labels(listing: Listing, names: list[str]) -> list[Any] | None:
    """WebDataset keeps the class of KEY.jpg in KEY.cls."""
    members = listing.tree.members
    if not members or not any(name.endswith(".cls") for name in members):
        return None
    sidecars = [
        f"{folder}{slash}{base.partition('.')[0]}.cls" for folder, slash, base in (n.rpartition("/") for n in names)
    ]
    present = [name for name in sidecars if name in members]
    texts = {}
    for name, content in zip(present, listing.tree.read_each(present), strict=True):
        if not isinstance(content, bytes):
            raise ZeromeanError(f"{listing.folder}{name}: {content}")
        texts[name] = content.decode(errors="replace").strip()
    numbers = all(text.isdecimal() for text in texts.values())
    return [None if name not in texts else int(texts[name]) if numbers else texts[name] for name in sidecars]


def _stem(name: str) -> str:
    head, dot, suffix = name.rpartition(".")
    return head if dot and "/" not in suffix else name


def _match(ids: Sequence[str], others: Iterable[str]) -> list[int | None]:
    """For each id, the place of its partner: by the path, the path with no suffix, or the same of the last part.

    A shorter form counts only where it is unique on both sides.
    """
    names = [_plain(name).replace("\\", "/").removeprefix("./") for name in others]
    places: list[int | None] = [None] * len(ids)

    def last(parts: int, name: str) -> str:
        return "/".join(name.split("/")[-parts:])

    taken: set[int] = set()
    for shorten in (str, partial(last, 3), partial(last, 2), partial(last, 1)):
        for ours, theirs in ((str, str), (_stem, str), (_stem, _stem)):
            if None not in places:
                return places
            our_keys, their_keys = [ours(shorten(name)) for name in ids], [theirs(shorten(name)) for name in names]
            our_counts, their_counts = Counter(our_keys), Counter(their_keys)
            unique = {key: at for at, key in enumerate(their_keys) if their_counts[key] == 1 and at not in taken}
            for row, key in enumerate(our_keys):
                if places[row] is None and our_counts[key] == 1 and key in unique:
                    places[row] = unique[key]
                    taken.add(unique[key])
    return places


def _pair_masks(load: Load, runs: list[Run], context: Context) -> None:
    paths = load.masks if isinstance(load.masks, dict) else {run.split: str(load.masks) for run in runs}
    if unknown := set(paths) - {run.split for run in runs}:
        raise ZeromeanError(
            f"load: `masks` names {listed(unknown)}, but the splits are {listed(r.split for r in runs)}."
        )
    for path in dict.fromkeys(paths.values()):
        own = [run for run in runs if paths.get(run.split) == path]
        masks = list_path(path, None, context, context.excluded, "image")
        ids = [f"{run.split}/{name}" if isinstance(load.path, dict) else name for run in own for name in run.ids]
        places = _match(ids, masks.names)
        if alone := [name for name, place in zip(ids, places, strict=True) if place is None]:
            raise ZeromeanError(f"{masks.shown}: has no mask for {listed(alone)}. Give each mask its image's name.")
        if spare := sorted(set(range(len(masks.names))) - set(places)):
            orphans = listed(masks.names[at] for at in spare)
            raise ZeromeanError(f"{masks.shown}: there is no image for {orphans}. Add the image or remove the mask.")
        names = iter([masks.names[place] for place in places if place is not None])
        for run in own:
            run.masks = Files(masks.tree, [next(names) for _ in run.ids])
    for run in runs:
        if len(set(run.labels)) == 1 and len({label for each in runs for label in each.labels}) == 1:
            run.labels = [None] * len(run.ids)  # a lone folder such as `images` is no class


def _label_from_table(load: Load, runs: list[Run], context: Context, notes: list[str]) -> list[Input]:
    from msgspec import structs

    from zeromean.sources.tables.source import TableSource

    table = load.labels
    if not isinstance(table, dict) or set(table) != {"path", "id", "column"}:
        raise ZeromeanError("load: for pictures, `labels` is a table: {path: labels.csv, id: file, column: class}.")
    options = structs.replace(load, path=table["path"], types={table["id"]: "text", table["column"]: "text"})
    plain = replace(context, expected=None, one_split=True)
    source = TableSource(options, [list_path(table["path"], "train", plain, (), "table")], plain, check_names=False)
    for name in (table["id"], table["column"]):
        if name not in source.schema:
            raise ZeromeanError(f"{table['path']}: has no column {name!r}. {suggestion(name, source.schema)}")
    source.cut()
    pairs: dict[str, str | None] = {}
    for piece in source.pieces:
        findings = Findings()
        for batch in piece.read(findings, lambda digest: None):
            for name, label in zip(*(batch.columns[table[key]].to_pylist() for key in ("id", "column")), strict=True):
                if name and pairs.setdefault(name, label) != label:
                    raise ZeromeanError(f"{table['path']}: {name!r} is both {pairs[name]!r} and {label!r}. Keep one.")
        for fault in findings.faults:
            raise ZeromeanError(f"{piece.folder}{fault.place()}: {fault.fact} {fault.remedy}")
    labels: list[Any] = list(pairs.values())
    if all(label is None or label.removesuffix(".0").isdecimal() for label in labels):
        labels = [label and int(label.removesuffix(".0")) for label in labels]
    places = _match([name for run in runs for name in run.ids], pairs)
    if not (matched := sum(place is not None for place in places)):
        example = f"{next(iter(pairs), '')!r} is not like {runs[0].ids[0]!r}"
        raise ZeromeanError(f"{table['path']}: column {table['id']!r} names no image: {example}. Check `labels.id`.")
    if matched < len(pairs):
        notes.append(f"{len(pairs) - matched:,} rows of the label table name no image")
    found = iter(places)
    for run in runs:
        run.labels = [None if (place := next(found)) is None else labels[place] for _ in run.ids]
    return [each._replace(split="labels") for each in source.inputs([])]
