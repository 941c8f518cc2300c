"""The pictures by split, and how the files beside them pair up with them. `masks`, `boxes` and `tables` share this."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from posixpath import dirname

from zeromean.readers.images.pairing import partners
from zeromean.readers.layouts import Options, Reading, choose
from zeromean.readers.layouts.classes import arrange
from zeromean.readers.layouts.globs import exact_glob
from zeromean.readers.layouts.lists import keeping_lists, unread_splits
from zeromean.readers.layouts.splits import UNPLACED
from zeromean.readers.layouts.words import speaks_of_masks, split_in, split_of_path
from zeromean.readers.listing import Listing
from zeromean.readers.names import Names

#: Files beside the pictures, each with the split that its path names.
Companions = Mapping[str, str | None]


class Pictures:
    """Every file goes by its path as a pipeline would give it. Those in `without`, such as masks, are in no split."""

    def __init__(self, listings: list[Listing], one_split: bool, without: Collection[str] = ()) -> None:
        self._listing = listings[0]
        self.all = [listing.path_of(name) for listing in listings for name in listing.names]
        if without:
            kept = [
                Names.of(name for name in listing.names if listing.path_of(name) not in without) for listing in listings
            ]
            rest = [replace(listing, names=names) for listing, names in zip(listings, kept, strict=True) if names]
        else:  # they keep the folders that they have worked out
            rest = [listing for listing in listings if listing.names]
        groups = sorted(arrange(rest, one_split, may_leave_out=True), key=lambda group: group.split != "train")
        self.groups = [group for group in groups if group.split != UNPLACED]
        self.by_split: dict[str, list[str]] = {}
        for group in groups:
            self.by_split.setdefault(group.split, []).extend(map(group.listing.path_of, group.names))
        #: Those that stand beside the splits' folders.
        self.unplaced = self.by_split.pop(UNPLACED, [])
        self.is_undivided = list(self.by_split) == ["train"] and listings[0].split is None
        #: By their key in `path`. The splits of lists share one path.
        self.by_key = self.by_split
        if any(group.is_listed for group in groups):
            self.by_key = {"train": list(chain(*self.by_split.values()))}

    def choose(self, fact: str, candidates: Sequence[Reading], fallbacks: Iterable[Reading]) -> Reading:
        """Applies the rule to readings that keep the split lists."""
        if self.is_undivided and (sentence := unread_splits(self._listing)):
            fact = f"{fact} {sentence}"
        candidates = list(keeping_lists(candidates, self._listing, self.by_key))
        return choose(self._listing.shown, fact, candidates, keeping_lists(fallbacks, self._listing, self.by_key))

    def as_path(self, globs: dict[str, str]) -> str | dict[str, str]:
        """The value of `path`, from a glob for each key."""
        return globs["train"] if list(globs) == ["train"] and self._listing.split is None else globs

    def classes(self, splits: Collection[str]) -> set[str | None]:
        """The class folders of these splits, if there are several."""
        labels = {group.label for group in self.groups if group.split in splits}
        return labels if len(labels) > 1 else set()

    def split_like(self, word: str | None) -> str | None:
        """The split that a companion names, if there is one such. `val.json` is for the folder `valid`."""
        spellings = (split for split in self.by_split if word and split[:3] == word[:3] == "val")
        return word if word in self.by_split else next(spellings, None)

    @cached_property
    def stems(self) -> set[str]:
        return set(map(stem_of, self.all))

    @cached_property
    def _other_sets(self) -> tuple[str, ...]:
        """Folders such as old/, whose old/images are in no split. What is in old/labels belongs with those."""
        placed = {dirname(path) + "/" for paths in self.by_split.values() for path in paths}
        parents = {dirname(dirname(path)) + "/" for path in self.unplaced if dirname(path).endswith("/images")}
        return tuple(parent for parent in parents if not any(folder.startswith(parent) for folder in placed))

    def pair(self, companions: Companions, are_parts: bool = False) -> dict[str, str]:
        """The companion of each picture that has one, as `load` finds it. One that names no split may serve any."""
        by_split = defaultdict[str | None, list[str]](list)
        for path, word in companions.items():
            if not path.startswith(self._other_sets):
                by_split[self.split_like(word)].append(path)
        pairs: dict[str, str] = {}
        for split, offered in sorted(by_split.items(), key=lambda item: item[0] is None):
            free = [path for name in ([split] if split else self.by_split) for path in self.by_split[name]]
            free = [path for path in free if path not in pairs]
            places = partners(free, offered, are_parts)
            pairs |= {path: offered[place] for path, place in zip(free, places, strict=True) if place is not None}
        return pairs

    def globs_of(self, pairs: dict[str, str], companions: Companions, others: Iterable[str]) -> dict[str, str]:
        """For each split with companions, the glob of those. There are none if some cannot be told from `others`."""
        paired, rivals = list(pairs.values()), set(others).difference(companions)
        words = {
            split: {companions[pairs[path]] for path in paths if path in pairs}
            for split, paths in self.by_split.items()
        }
        if self.is_undivided and "train" in words["train"] and None not in words["train"]:
            # labels/train and labels/val divide one folder of pictures.
            words = {split: {split} for split in ["train", *sorted(filter(None, words["train"]))]}
        chosen = {split: [path for path in paired if companions[path] in words[split]] for split in words}
        globs = {split: exact_glob(paths, [*rivals, *paired]) or "" for split, paths in chosen.items() if paths}
        return globs if all(globs.values()) else {}

    def narrowed(self, paired: Collection[str] = (), masks: Collection[str] = ()) -> tuple[Options | None, set[str]]:
        """The option `path` that takes only the samples, or None if no glob can, and the pictures that it takes.

        Where some pictures of a split are paired, the folders with no such picture are left out too, if possible.
        """
        globs, images, folders = {}, set[str](), set(map(dirname, paired))
        for split, paths in self.by_key.items():
            group = next(group for group in self.groups if group.path_key == split)
            above_classes = "/".join([group.listing.start, *group.path[: group.class_level]])
            chosen = [path for path in paths if dirname(path) in folders]
            glob = exact_glob(chosen, self.all, above_classes) if chosen else None
            globs[split] = glob or exact_glob(paths, self.all, above_classes) or ""
            images.update(chosen if glob else paths)
        if images.union(masks).issuperset(self.all):  # `load` leaves out the masks by itself
            return {}, images
        if not globs or not all(globs.values()):
            return None, images
        return {"path": self.as_path(globs)}, images

    def other_than(self, used: Collection[str | None]) -> list[str]:
        return [path for path in self.all if path not in used]

    def one_or_each(self, paths: dict[str, str]) -> str | dict[str, str]:
        """One path, if all splits have the same."""
        is_one = paths.keys() == self.by_split.keys() and len(set(paths.values())) == 1
        return next(iter(paths.values())) if is_one else paths


def stem_of(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]


def companions_in(listing: Listing, names: Iterable[str]) -> dict[str, str | None]:
    """For files that each belong to one picture. Only their folders can name a split."""
    splits = {}
    for name in names:
        folder = name.rpartition("/")[0]
        # The path of train may be the whole download, with val_labels/ in it.
        top = folder.partition("/")[0]
        beside = split_in(top) if listing.split == "train" and speaks_of_masks(top) else None
        splits[listing.path_of(name)] = beside or listing.split or split_of_path(folder)
    return splits
