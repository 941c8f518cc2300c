"""Picture files in folders and archives, with their labels, masks and boxes."""

import re
from collections import Counter
from itertools import compress, groupby, islice
from posixpath import dirname

import numpy as np
import pyarrow as pa

from zeromean.core import arrow
from zeromean.core.errors import OptionError, ZeromeanError, listed
from zeromean.core.schema import Column, mask_of, pixels
from zeromean.core.source import Context, Fault
from zeromean.readers.images import labels as labelling
from zeromean.readers.images import webdataset
from zeromean.readers.images.pairing import partners, plain
from zeromean.readers.layouts import yaml_line
from zeromean.readers.layouts.classes import Group, arrange, check_classes
from zeromean.readers.layouts.words import split_in
from zeromean.readers.listing import Listing, list_path
from zeromean.readers.names import Names, spread
from zeromean.readers.patterns import AS_TYPED
from zeromean.readers.runs import Label, Run, Runs, by_path, qualified_ids
from zeromean.routing.load import Load, check_split_name

_NO_MASK, _NO_IMAGE = "Give each mask its image's name.", "Add the image or remove the mask."
_WORD_AND_NUMBER = re.compile(r"(?:^|/)([A-Za-z]+)([-_.])\d+\.\w+$")


def list_files(load: Load, listings: list[Listing], context: Context) -> Runs:
    """One run a split."""
    shards = [webdataset.shards_in(listing) for listing in listings]
    members = webdataset.picture_columns(shards[0], load, context) if shards[0] else {}
    if members:
        shards = [keyed or webdataset.plain(listing) for keyed, listing in zip(shards, listings, strict=True)]
        listings = [webdataset.one_name_a_key(keyed, next(iter(members))) for keyed in shards if keyed]
    one_split = context.one_split or bool(load.lists)
    groups = sorted(_groups(listings, one_split), key=lambda group: (group.split != "train", group.split))
    if not (load.labels or context.one_split):
        check_classes(groups, load, must_be_labelled=context.labelled and load.on_error == "fail")
    runs = [_run(split, list(alike)) for split, alike in groupby(groups, lambda group: group.split)]
    found = Runs(runs, {"image": pixels("uint8", (None, None, None))})
    found.notes += [note for listing in listings for note in listing.notes]
    if not (load.labels or load.masks or load.boxes or load.join or context.one_split or _has_classes(runs)):
        found.notes += _classes_in_names(listings[0])
    if load.lists and not context.one_split:
        from zeromean.readers.images.split_lists import divide

        divide(load, found, context)
    if load.masks and not load.masks_have_fields and "mask" not in members.values():
        found.schema["mask"] = mask_of("image")
        _pair_masks(load, runs, context)
    if load.boxes:
        from zeromean.readers.boxes.listing import add_boxes

        add_boxes(load, found, context)
    if (load.masks or load.boxes) and not _has_classes(runs):
        for run in runs:
            run.labels = [None] * len(run.ids)
    for name in dict.fromkeys(name for run in runs for name in run.columns if name != AS_TYPED):
        found.schema[name], found.types[name] = Column(kind="text", dtype="string", role="key"), pa.string()
    if load.labels:
        labelling.from_table(load, found, context)
    if members:
        webdataset.add_members(found, list(filter(None, shards)), members, load)
    return found


def _has_classes(runs: list[Run]) -> bool:
    """A lone folder such as `images` is not a class, and nor is a sample's own, as with 1/scan.png and 2/scan.png."""
    labels = {label for run in runs for label in run.labels}
    if len(labels) < 2 or labels == {None, "images"}:  # as with val/a.png beside val/images/b.png
        return False
    stems = (name.rpartition("/")[2].partition(".")[0] for run in runs for name in run.ids)
    first = next(stems)
    have_one_name = first.isalpha() and len(first) > 1 and all(stem == first for stem in stems)
    return not have_one_name


def _classes_in_names(listing: Listing) -> list[str]:
    """A note on names such as cat.7.jpg and dog.7.jpg. They are no proof, as IMG_7 and DSC_7 show."""
    some = [] if listing.matcher else spread(listing.names, 64)
    found = [match for name in some if (match := _WORD_AND_NUMBER.search(name))]
    words = Counter(match[1] for match in found)
    if len(words) < 2 or min(words.values()) < 2 or len(found) < 0.9 * len(some):
        return []
    pattern = f"{listing.start}/{dirname(found[0].string)}".rstrip("/") + f"/{{label}}{found[0][2]}*"
    return [f"names start with {listed(words, 3)}. If those are classes, give load `{yaml_line('path', pattern)}`"]


def _groups(listings: list[Listing], one_split: bool) -> list[Group]:
    """A pattern says what the folders mean. It leaves the splits to them only if it has no `{split}`."""
    groups = arrange([listing for listing in listings if not _has_split_field(listing)], one_split)
    for listing in filter(_has_split_field, listings):
        assert listing.matcher
        if listing.split:
            raise OptionError(
                f"the path of {listing.split} has {{split}} too.", "Write the split's folder in its place."
            )
        number, by_split = listing.matcher.fields.index("split"), dict[str, list[str]]()
        for name in listing.names:
            word = "train" if one_split else (listing.matcher.fields_of(name) or ())[number]
            by_split.setdefault(split_in(word) or word, []).append(name)
        for split, names in by_split.items():
            try:
                check_split_name(split)
            except ValueError as error:
                raise OptionError(f"{{split}} matches too much: {error}") from None
            groups.append(Group(listing, split, Names.of(names)))
    return groups


def _has_split_field(listing: Listing) -> bool:
    return listing.matcher is not None and "split" in listing.matcher.fields


def _run(split: str, groups: list[Group]) -> Run:
    listing, labels = groups[0].listing, list[Label]()
    for group in groups:
        labels += [group.label and plain(group.label)] * len(group.names)
    ids = names = Names.joined(group.names for group in groups)
    if not bytes(names).isascii():
        rows = sorted(zip(map(plain, names), names, labels, strict=True), key=lambda row: row[:2])
        ids, names = Names.of(row[0] for row in rows), Names.of(row[1] for row in rows)
        labels = [row[2] for row in rows]
    run = Run(split, listing.folder, ids, labels, {"image": (listing.tree, names)})
    if listing.matcher:
        _read_fields(run, listing, names)
    run.labels = labelling.from_sidecars(listing, names) or run.labels
    return run


def _read_fields(run: Run, listing: Listing, names: Names) -> None:
    """`{label}` is the class, and each other field but `{split}` becomes a text column."""
    assert listing.matcher
    run.labels = [None] * len(names)
    rows = (listing.matcher.fields_of(name) or () for name in names)
    for field, cells in zip(listing.matcher.fields, zip(*rows, strict=True), strict=True):
        if field in ("id", "image", "mask"):
            raise OptionError(f"the field {{{field}}} has the name of another column.", "Rename it, as {name}.")
        if field == "label":
            run.labels = list(map(plain, cells))
        if field != "split":
            # As they are spelled on the disk, since they may go into the names of other files.
            texts = arrow.binaries([cell.encode(errors="backslashreplace") for cell in cells], pa.string())
            run.columns[AS_TYPED if field == "label" else field] = texts


def _pair_masks(load: Load, runs: list[Run], context: Context) -> None:
    for path, masked in by_path("masks", load.masks or {}, runs).items():
        masks = list_path(path, None, context, context.excluded, "image")
        names, ids = list(masks.names), qualified_ids(load, masked)
        places = partners(ids, names, are_parts=True)
        alone = [name for name, place in zip(ids, places, strict=True) if place is None]
        unpaired = set(range(len(names))).difference(places)
        orphans = [] if load.lists else [names[place] for place in sorted(unpaired)]  # lists may take only some
        if alone and load.on_error == "fail":
            raise ZeromeanError(f"has no mask for {listed(alone)}.", _NO_MASK, place=masks.shown)
        if orphans and load.on_error == "fail":
            raise ZeromeanError(f"there is no image for {listed(orphans)}.", _NO_IMAGE, place=masks.shown)
        masked[0].faults += [
            Fault(plain(name), None, "is a mask with no image.", _NO_IMAGE, is_unusable=True) for name in orphans
        ]
        paired = ("" if place is None else names[place] for place in places)
        for run in masked:
            run.files["mask"] = masks.tree, Names.of(islice(paired, len(run.ids)))
            if alone:
                has_mask = np.array(list(map(bool, run.files["mask"][1])))
                run.faults += [Fault(name, None, "has no mask.", _NO_MASK) for name in compress(run.ids, ~has_mask)]
                run.keep(has_mask)
