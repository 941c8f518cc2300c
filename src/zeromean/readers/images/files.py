"""Picture files in folders and archives, with their labels and masks."""

from contextlib import suppress
from itertools import groupby, islice

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.source import Context, Input
from zeromean.readers.images import labels as labelling
from zeromean.readers.images.pairing import partners, plain
from zeromean.readers.images.piece import Files
from zeromean.readers.images.samples import Label, Run, qualified_ids
from zeromean.readers.layout import Group, arrange
from zeromean.readers.listing import Listing, list_path
from zeromean.readers.names import Names
from zeromean.routing.load import Load


def list_files(
    load: Load, listings: list[Listing], context: Context, notes: list[str]
) -> tuple[list[Run], list[Input]]:
    """One run a split, and the inputs other than pictures."""
    groups = sorted(arrange(listings, context.one_split), key=lambda group: (group.split != "train", group.split))
    runs = [_run(split, list(own)) for split, own in groupby(groups, lambda group: group.split)]
    if load.masks:
        _pair_masks(load, runs, context)
    return runs, labelling.from_table(load, runs, context, notes) if load.labels else []


def _run(split: str, groups: list[Group]) -> Run:
    listing, labels = groups[0].listing, list[Label]()
    for group in groups:
        labels += [group.label and plain(group.label)] * len(group.names)
    ids = names = Names.joined(group.names for group in groups)
    if not bytes(names).isascii():
        rows = sorted(zip(map(plain, names), names, labels, strict=True), key=lambda row: row[:2])
        ids, names = Names.of(row[0] for row in rows), Names.of(row[1] for row in rows)
        labels = [row[2] for row in rows]
    files = Files(listing.tree, names)
    labels = labelling.from_sidecars(listing, names) or labels
    return Run(split, listing.folder, ids, labels, files.some, _typical_size(files))


def _typical_size(files: Files) -> int:
    sizes = []
    for at in range(0, len(files.names), len(files.names) // 8 + 1):
        with suppress(OSError):  # the read will name the file
            sizes.append(files.tree.size(files.names[at]))
    return sum(sizes) // max(len(sizes), 1)


def _pair_masks(load: Load, runs: list[Run], context: Context) -> None:
    splits = [run.split for run in runs]
    paths = load.masks if isinstance(load.masks, dict) else dict.fromkeys(splits, str(load.masks))
    if unknown := sorted(set(paths) - set(splits)):
        raise ZeromeanError(f"load: `masks` names {listed(unknown)}, but the splits are {listed(splits)}.")
    for path in dict.fromkeys(paths.values()):
        own = [run for run in runs if paths.get(run.split) == path]
        masks = list_path(path, None, context, context.excluded, "image")
        names = iter(_masks_of(qualified_ids(load, own), masks))
        for run in own:
            run.masks = Files(masks.tree, Names.of(islice(names, len(run.ids))))
    if len({label for run in runs for label in run.labels}) == 1:  # a lone folder such as `images` is no class
        for run in runs:
            run.labels = [None] * len(run.ids)


def _masks_of(ids: list[str], masks: Listing) -> list[str]:
    places = partners(ids, masks.names)
    if alone := [name for name, place in zip(ids, places, strict=True) if place is None]:
        raise ZeromeanError(f"{masks.shown}: has no mask for {listed(alone)}. Give each mask its image's name.")
    if spare := sorted(set(range(len(masks.names))) - set(places)):
        orphans = listed(masks.names[at] for at in spare)
        raise ZeromeanError(f"{masks.shown}: there is no image for {orphans}. Add the image or remove the mask.")
    names = list(masks.names)
    return [names[place] for place in places if place is not None]
