"""Sorts a listing's files by split and class. The classes are the first level of folders that is not a wrapper."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from typing import NamedTuple

from zeromean.core.errors import listed
from zeromean.readers.layouts import Options, Reading, question, skipping
from zeromean.readers.layouts.globs import glob_of
from zeromean.readers.layouts.lists import keeping_lists
from zeromean.readers.layouts.splits import find_splits
from zeromean.readers.layouts.words import is_no_class, split_in
from zeromean.readers.listing import Listing, is_archive
from zeromean.readers.names import Names
from zeromean.routing.load import Load


class Group(NamedTuple):
    """Neighbouring files of one split and class."""

    listing: Listing
    split: str
    names: Names
    #: The parts of their folder's path, and the levels of those that may be the class.
    path: Sequence[str] = ()
    levels: Sequence[int] = ()
    #: Whether a list gave their split, so that no path can tell it.
    is_listed: bool = False

    def folder_at(self, depth: int) -> str | None:
        return self.path[self.levels[depth]] if depth < len(self.levels) else None

    @property
    def path_key(self) -> str:
        """The key in `path` that takes them."""
        return "train" if self.is_listed else self.split

    @property
    def label(self) -> str | None:
        return self.folder_at(0)

    @property
    def class_level(self) -> int:
        return self.levels[0] if self.levels else len(self.path)


def arrange(listings: list[Listing], one_split: bool = False, may_leave_out: bool = False) -> list[Group]:
    """Every file in a group, in the order of the names. See `find_splits` for the flags."""
    groups = [group for listing in listings for group in _groups(listing, one_split, may_leave_out)]
    depths = _wrapper_depths(groups)
    return [
        group._replace(split="train" if one_split else group.split, levels=group.levels[depths[group.split] :])
        for group in groups
    ]


def _groups(listing: Listing, one_split: bool, may_leave_out: bool) -> Iterator[Group]:
    splits = find_splits(listing, one_split, may_leave_out)
    for folder, names in listing.folders:
        path = folder.split("/") if folder else []
        levels = [level for level, part in enumerate(path) if level != splits.levels.get(folder)]
        levels = [level for level in levels if not _is_packaging(path, level)]
        if splits.by_name:
            runs = names.runs(splits.by_name.__getitem__)
            yield from (Group(listing, split, run, path, levels, splits.are_listed) for split, run in runs)
        else:
            yield Group(listing, splits.by_folder.get(folder, listing.split or "train"), names, path, levels)


def _is_packaging(path: list[str], level: int) -> bool:
    """An archive is not a class, nor is `p1` in p1.zip/p1/cat."""
    is_namesake = level > 0 and is_archive(path[level - 1]) and path[level - 1].startswith(f"{path[level]}.")
    return is_archive(path[level]) or (is_namesake and level + 1 < len(path) and not is_no_class(path[level + 1]))


def _wrapper_depths(groups: list[Group]) -> dict[str, int]:
    """For each split, how many lone folders lie above its classes."""
    by_split = defaultdict[str, list[Group]](list)
    for group in groups:
        by_split[group.split].append(group)
    depths = {}
    for split, members in by_split.items():
        first, depth = members[0], 0
        while first.folder_at(depth) and all(group.folder_at(depth) == first.folder_at(depth) for group in members):
            holds_files = not all(group.folder_at(depth + 1) for group in members)
            if holds_files and not _names_the_whole(first.folder_at(depth) or "", first.listing):
                break
            depth += 1
        depths[split] = depth
    # A split of one class must not lose it as a wrapper: that folder's name is a class elsewhere.
    classes = {group.folder_at(depths[group.split]) for group in groups}
    return {
        split: next((depth for depth in range(depths[split]) if members[0].folder_at(depth) in classes), depths[split])
        for split, members in by_split.items()
    }


def _names_the_whole(folder: str, listing: Listing) -> bool:
    """Whether a lone folder is not a class, such as `images`, or `photos` in photos.zip."""
    whole = listing.shown.rpartition("/")[2]
    is_namesake = whole == folder or (is_archive(whole) and whole.startswith(f"{folder}."))
    return is_namesake or bool(split_in(folder)) or is_no_class(folder)


def check_classes(groups: list[Group], load: Load, must_be_labelled: bool) -> None:
    """Asks if the class folders do not account for every picture, or if other folders would do as well."""
    by_split = defaultdict[str, dict[str, set[str]]](dict)  # each class with its subfolders
    for group in groups:
        if group.label and not group.listing.matcher:
            subfolder = group.path[group.class_level + 1 : group.class_level + 2]
            by_split[group.split].setdefault(group.label, set()).update(subfolder)
    train = by_split.pop("train", {})
    if len(train) < 2:
        return

    def reading(gives: str, pattern: str) -> Reading:
        return Reading(gives, options_with(pattern, groups, load))

    classes, unlabelled = reading(f"the classes {listed(train, 4)}", "{label}/*"), reading("no classes", "**/{name}")
    nested = [label for label in train if len(train[label]) > 1][:50]
    holders = [label for label in train if is_no_class(label) and label.lower() not in ("unknown", "train")]
    strangers = [split for split in by_split if train.keys().isdisjoint(by_split[split]) and not groups[0].is_listed]
    loose = [name for group in groups if group.split == "train" and not group.label for name in group.names]
    if any(len(train[one] & train[other]) > 1 for one, other in combinations(nested, 2)):
        fact = f"{listed(nested, 4)} hold folders of the same names."
        splits = [_as_splits(groups, classes)] if groups[-1].split == "train" and len(train) <= 8 else []
        readings = [*splits, classes, reading("the folders within those as classes", "*/{label}/*")]
    elif any(len(train[label] & labels.get(label, set())) > 1 for label in nested for labels in by_split.values()):
        fact = f"the folders within {listed(nested, 4)} recur in other splits, as classes do."
        readings = [reading("the innermost folders as classes", "**/{label}/*"), classes]
    elif holders:
        fact = f"{listed(holders, 4)} may not be a class."
        readings = [_within(label, groups, load) for label in holders[:2] if label in nested and not by_split]
        readings += [classes, unlabelled]
    elif strangers:
        fact = f"train has no class like {listed(by_split[strangers[0]], 3)} in {strangers[0]}."
        paths = classes.options["path"] | {split: unlabelled.options["path"][split] for split in strangers}
        readings = [classes, Reading(f"{listed(strangers)} with no class", classes.options | {"path": paths})]
    elif loose and must_be_labelled:
        fact = f"there is no class folder for {listed(loose, 3)}."
        # Their masks then have no picture.
        orphans = skipping(len(loose), sum(len(group.names) for group in groups)) if load.masks else {}
        readings = [Reading(classes.gives, classes.options | orphans, loose), unlabelled]
    else:
        return
    by_key = defaultdict[str, list[str]](list)
    for group in groups:
        by_key[group.path_key] += group.names
    raise question(groups[0].listing.shown, fact, keeping_lists(readings, groups[0].listing, by_key))


def options_with(pattern: str, groups: list[Group], load: Load) -> Options:
    """A `path` with this pattern at the level of each split's classes, and the masks, boxes and lists of `load`."""
    paths = {}
    for split in dict.fromkeys(group.path_key for group in groups):
        members = [group for group in groups if group.path_key == split]
        labelled = [group for group in members if group.label]
        above = glob_of(["/".join(group.path[: group.class_level]) for group in labelled or members])
        below = _keeping_names(pattern if labelled else "**/{name}", members[0].listing)
        if below.startswith("**") and members[0].listing.notes and labelled == members:
            below = f"*/{below}"  # which keeps out the figures that lie beside the README
        paths[split] = "/".join(filter(None, [members[0].listing.start, above, below]))
    options = {"path": paths["train"] if list(paths) == ["train"] else paths, "masks": load.masks, "boxes": load.boxes}
    options["lists"] = load.lists
    return {option: value for option, value in options.items() if value}


def _keeping_names(pattern: str, listing: Listing) -> str:
    """Where `path` ends in a glob such as *.bmp, the pattern must not bring back the files that it left out."""
    glob = listing.shown.rpartition("/")[2]
    if "*" not in glob or not glob.strip("*") or not fnmatchcase(listing.names[0].rpartition("/")[2], glob):
        return pattern
    folders, _, last = pattern.rpartition("/")
    if last != "{name}":
        return f"{folders}/**/{glob}"
    # A star may stand for nothing, as in img*.png, but a field may not.
    is_in_folders = all(folder for folder, _ in listing.folders)
    return f"{{folder}}/**/{glob}" if is_in_folders and glob[0] != "*" else f"**/{glob.replace('*', last, 1)}"


def _within(label: str, groups: list[Group], load: Load) -> Reading:
    """One folder alone, whose subfolders are the classes."""
    inside = [
        group._replace(levels=group.levels[1:]) for group in groups if group.label == label and group.folder_at(1)
    ]
    others = [name for group in groups if group.label != label or not group.folder_at(1) for name in group.names]
    classes = dict.fromkeys(group.label for group in inside)
    return Reading(f"the classes {listed(classes, 4)}", options_with("{label}/*", inside, load), others)


def _as_splits(groups: list[Group], classes: Reading) -> Reading:
    """The class folders as splits, with the largest as train."""
    sizes, folders = Counter[str](), {}
    for group in groups:
        if group.label:
            sizes[group.label] += len(group.names)
            folders[group.label] = "/".join([group.listing.start, *group.path[: group.class_level + 1]])
    largest, *others = (label for label, _ in sizes.most_common())
    paths = {"train": folders[largest]} | {re.sub(r"\W+", "-", label): folders[label] for label in others}
    # Masks and boxes within these folders will be found again, split by split.
    above = posixpath.dirname(folders[largest])
    outside = {name: path for name, path in classes.options.items() if not f"{path}/*".startswith(f"{above}/*")}
    return Reading(f"{largest!r} as train and {listed(others)} held out", outside | {"path": paths})
