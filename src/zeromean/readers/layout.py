"""What the names in a listing say: each file's split and class. It follows the rule in `questions.py`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations, groupby
from operator import countOf
from typing import Any, NamedTuple

from zeromean.core.errors import listed
from zeromean.core.wording import counted
from zeromean.readers.listing import Listing, is_archive
from zeromean.readers.names import Names
from zeromean.readers.questions import Reading, question
from zeromean.readers.splits import archive_of, glob_of, is_holder, split_in, tell_splits


class Group(NamedTuple):
    """Neighbouring files of one split and class."""

    listing: Listing
    split: str
    label: str | None
    names: Names
    #: Their folder's path, and the level in it where a class would be.
    path: Sequence[str] = ()
    level: int = 0


class _Folder(NamedTuple):
    listing: Listing
    split: str
    path: list[str]
    #: The levels of the path that may be classes.
    levels: list[int]
    names: Names

    def name_at(self, depth: int) -> str | None:
        return self.path[self.levels[depth]] if depth < len(self.levels) else None


def arrange(listings: list[Listing], one_split: bool = False) -> list[Group]:
    """Every file in a group, in the order of the names."""
    folders = [folder for listing in listings for folder in _folders(listing, one_split)]
    depths, groups = _class_depths(folders), []
    for folder in folders:
        depth, split = depths[folder.split], "train" if one_split else folder.split
        level = folder.levels[depth] if depth < len(folder.levels) else len(folder.path)
        groups.append(Group(folder.listing, split, folder.name_at(depth), folder.names, folder.path, level))
    return groups


def _folders(listing: Listing, one_split: bool) -> Iterator[_Folder]:
    runs = list(_alike(listing.names, lambda name: name.rpartition("/")[0]))
    paths = {folder: folder.split("/") if folder else [] for folder, _ in runs}
    told = tell_splits(listing, paths, one_split)
    for folder, names in runs:
        path, split = paths[folder], told.by_folder.get(folder, listing.split or "train")
        free = [level for level, part in enumerate(path) if level != told.levels.get(folder) and not is_archive(part)]
        for named, alike in _alike(names, told.by_name.__getitem__) if told.by_name else [(split, names)]:
            yield _Folder(listing, named, path, free, alike)


def _alike(names: Names, key: Callable[[str], str]) -> Iterator[tuple[str, Names]]:
    """The runs of neighbours with one key."""
    stop = 0
    for shared, run in groupby(map(key, names)):
        start, stop = stop, stop + countOf(run, shared)
        yield shared, names[start:stop]


def _class_depths(folders: list[_Folder]) -> dict[str, int]:
    """For each split, how many wrapping folders lie above its classes."""
    _look_through_archives(folders)
    by_split = defaultdict[str, list[_Folder]](list)
    for folder in folders:
        by_split[folder.split].append(folder)
    depths = {}
    for split, alike in by_split.items():
        depth = 0
        while all(folder.name_at(depth + 1) and folder.name_at(depth) == alike[0].name_at(depth) for folder in alike):
            depth += 1
        tops = {folder.name_at(depth) or "" for folder in alike}
        depths[split] = depth + (len(tops) == 1 and _names_the_whole(tops.pop(), alike[0].listing))
    # A split of one class must not lose it as a wrapper: that folder's name is a class elsewhere.
    classes = {folder.name_at(depths[folder.split]) for folder in folders}
    return {
        split: next((depth for depth in range(depths[split]) if alike[0].name_at(depth) in classes), depths[split])
        for split, alike in by_split.items()
    }


def _look_through_archives(folders: list[_Folder]) -> None:
    """`p1` in p1.zip/p1/cat only wraps the archive's classes."""
    for archive, grouped in groupby(folders, lambda folder: archive_of("/".join(folder.path))):
        inside, level = list(grouped) if archive else [], archive.count("/") + 1
        if all(_wraps(folder, level) for folder in inside):
            for folder in inside:
                folder.levels[:] = [number for number in folder.levels if number != level]


def _wraps(folder: _Folder, level: int) -> bool:
    archive, *below = folder.path[level - 1 :]
    return len(below) > 1 and archive.startswith(f"{below[0]}.") and not is_holder(below[1])


def _names_the_whole(folder: str, listing: Listing) -> bool:
    """Whether a lone folder is no class, as `images` is not, nor `photos` in photos.zip."""
    whole = listing.shown.rpartition("/")[2]
    is_namesake = whole == folder or (is_archive(whole) and whole.startswith(f"{folder}."))
    return is_namesake or bool(split_in(folder)) or is_holder(folder)


def check_classes(groups: list[Group], must_be_labelled: bool) -> None:
    """Asks where the folders at the level of the classes may be something else."""
    train = [group for group in groups if group.split == "train" and not group.listing.matcher]
    subfolders = defaultdict[str, set[str]](set)
    for group in train:
        if group.label:
            subfolders[group.label].update(group.path[group.level + 1 : group.level + 2])
    if len(subfolders) < 2:
        return
    place = train[0].listing.shown
    classes = Reading(f"the classes {listed(subfolders, 4)}", with_field(groups, "{label}/*"))
    unlabelled = Reading("pictures with no class", with_field(groups, "**/{name}"))

    nested = [label for label in subfolders if len(subfolders[label]) > 1][:50]
    for one, other in combinations(nested, 2):
        if len(shared := subfolders[one] & subfolders[other]) > 1:
            inner = Reading(f"the classes {listed(sorted(shared), 4)}", with_field(groups, "*/{label}/*"))
            splits = [_as_splits(train, subfolders)] if len(train) == len(groups) and len(subfolders) <= 8 else []
            raise question(place, f"{listed(nested, 4)} hold folders of the same names.", [*splits, classes, inner])

    if holders := [label for label in subfolders if is_holder(label) and label.lower() not in ("unknown", "train")]:
        raise question(place, f"{listed(holders, 4)} may be no class.", [classes, unlabelled])

    for split in dict.fromkeys(group.split for group in groups if not group.listing.matcher):
        labels = sorted({group.label for group in groups if group.split == split and group.label})
        if labels and subfolders.keys().isdisjoint(labels):
            paths = classes.options["path"] | {split: unlabelled.options["path"][split]}
            readings = [classes._replace(gives="these as classes"), Reading(f"{split} with no class", {"path": paths})]
            raise question(place, f"train has no class like {listed(labels, 3)} in {split}.", readings)

    if must_be_labelled and (loose := [name for group in train if not group.label for name in group.names]):
        classes = classes._replace(gives=f"{classes.gives}, without {counted(len(loose), 'picture')}")
        raise question(place, f"there is no class folder for {listed(loose, 3)}.", [classes, unlabelled])


def with_field(groups: list[Group], pattern: str) -> dict[str, Any]:
    """A `path` that has this pattern at the level of each split's classes."""
    paths = {}
    for split in dict.fromkeys(group.split for group in groups):
        alike = [group for group in groups if group.split == split]
        labelled = [group for group in alike if group.label]
        above = glob_of(["/".join(group.path[: group.level]) for group in labelled or alike])
        paths[split] = "/".join(filter(None, [alike[0].listing.start, above, pattern if labelled else "**/{name}"]))
    return {"path": paths["train"] if list(paths) == ["train"] else paths}


def _as_splits(groups: list[Group], folders: Collection[str]) -> Reading:
    """With the largest as train."""
    sizes, paths = Counter[str | None](), {}
    for group in groups:
        sizes[group.label] += len(group.names)
        paths[group.label] = "/".join([group.listing.start, *group.path[: group.level + 1]])
    largest, *others = sorted(folders, key=lambda folder: -sizes[folder])
    held_out = {re.sub(r"\W+", "-", folder): paths[folder] for folder in others}
    return Reading(
        f"{largest!r} as train and {listed(others)} held out", {"path": {"train": paths[largest]} | held_out}
    )
