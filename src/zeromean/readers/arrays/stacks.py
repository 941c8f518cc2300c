"""Which arrays of a listing are stacks of rows, and the layout, split and labels of each."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from zeromean.core.errors import OptionError, ZeromeanError, listed, suggestion
from zeromean.core.source import Context
from zeromean.readers.arrays.finding import arrays_in, shapes_of
from zeromean.readers.arrays.labels import LabelFinder
from zeromean.readers.arrays.stored import StoredArray, is_within
from zeromean.readers.layouts.classes import arrange
from zeromean.readers.layouts.splits import splits_of_files
from zeromean.readers.listing import Listing
from zeromean.routing.array_layout import ArrayLayout
from zeromean.routing.load import Load

#: An axis this short may be the channels.
FEW_CHANNELS = 4
#: These layouts also fit a stack of grey images, which has no channel axis.
_IMAGE_LAYOUTS = ("nchw", "nhwc")


class Stack(NamedTuple):
    """An array whose first axis counts samples, such as all the images of MNIST."""

    array: StoredArray
    layout: ArrayLayout
    split: str
    #: Goes before its name in a message.
    folder: str
    labels: StoredArray | None

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.layout.row_shape(self.array.shape)


def find_stacks(load: Load, listings: list[Listing], context: Context) -> tuple[list[Stack], list[str]]:
    """The stacks, with train first, and notes. A `layout` here starts with n."""
    stacks, notes = list[Stack](), list[str]()
    for listing in listings:
        if listing.matcher:
            remedy = "Write * for each field. If a file is one sample, give a `layout` with no n."
            raise OptionError(f"{listing.shown} holds stacks of rows, and fields are for single samples.", remedy)
        arrays = arrays_in(listing, context)
        chosen = _holding_rows(arrays, listing, load)
        names = {array.name for array in chosen}
        others = [array for array in arrays if array.name not in names]
        finder, by_shape = LabelFinder(others), defaultdict[tuple[int, ...], list[str]](list)
        for array in others:
            by_shape[array.shape].append(array.name)
        for array, split in zip(chosen, _splits(chosen, listing, context.one_split), strict=True):
            named = load.labels.get(split) if isinstance(load.labels, dict) else load.labels
            named = None if named is None else str(named)
            labels = finder.labels_of(array, named, context) if context.labelled else None
            stacks.append(Stack(array, _layout_of(array, load), split, listing.folder, labels))
            if labels is None and len(notes) < 8 and (fitting := by_shape[array.shape[:1]]):
                notes.append(f"{array.name} has no labels; to use {listed(fitting)}, name it in `labels`")
        if not (load.layout or load.labels or context.expected):
            _check_no_class_folders(chosen, finder, listing)
    if isinstance(load.labels, dict) and (unknown := sorted(set(load.labels) - {stack.split for stack in stacks})):
        remedy = "For a stack, give one file or key, or a mapping such as `{train: a.npy, test: b.npy}`."
        raise OptionError(f"`labels` names {listed(unknown)}, which is not a split.", remedy)
    return sorted(_without_held_out(stacks, load), key=lambda stack: stack.split != "train"), notes


def _holding_rows(arrays: list[StoredArray], listing: Listing, load: Load) -> list[StoredArray]:
    """The arrays with as many axes as the layout has. With no layout: the stacks of images, or else of vectors."""
    named = [array for array in arrays if is_within(array.key, listing.key)]
    if not named and listing.key:
        remedy = suggestion(listing.key, [array.key for array in arrays])
        raise ZeromeanError(f"has no array or group {listing.key!r}.", remedy, place=listing.shown)
    by_layout = (3, 4) if load.layout in _IMAGE_LAYOUTS else (len(load.layout or ""),)
    for axis_counts in [by_layout] if load.layout else [(3, 4), (2,)]:
        if fitting := [array for array in named if len(array.shape) in axis_counts]:
            return _without_labels(fitting, load) if axis_counts == (2,) else fitting
    fact = f"`layout: {load.layout}` fits no array" if load.layout else "has no stack of images or vectors"
    remedy = "Give `layout` one letter for each axis, as in `nc`, `ntc` or `ndhwc`, and no n if a file is one sample."
    raise ZeromeanError(f"{fact}: {shapes_of(named)}.", remedy, place=listing.shown, names_option=True)


def _without_labels(matrices: list[StoredArray], load: Load) -> list[StoredArray]:
    """Leaves out the matrices that are labels. With the shape (rows, 1), they look like a stack of vectors."""
    finder = LabelFinder(matrices)
    labels = {found.name for array in matrices for found in finder.by_name(array)}
    paths = load.labels.values() if isinstance(load.labels, dict) else filter(None, [load.labels])
    given = set(map(str, paths))
    given |= {path.rpartition("/")[2] for path in given}
    kept = [array for array in matrices if array.name not in labels and not given & {array.key, array.file}]
    return kept or matrices


def _splits(arrays: list[StoredArray], listing: Listing, one_split: bool) -> list[str]:
    """Each array's split: by the mapping or the folders, else by its key, else by its file's name."""
    by_folder = {name: group.split for group in arrange([listing], one_split) for name in group.names}
    keys = [array.key.replace("/", ":") for array in arrays]  # so that a group's name can give the split too
    by_name = {}
    if not (listing.split or one_split) and set(by_folder.values()) == {"train"}:
        files = [array.file for array in arrays]
        by_name = splits_of_files([key or file for key, file in zip(keys, files, strict=True)], listing.start)
        by_name = by_name or splits_of_files(files, listing.start)
    places = [
        (array.file, by_name.get(key) or by_name.get(array.file) or by_folder[array.file])
        for array, key in zip(arrays, keys, strict=True)
    ]
    [(commonest, count)] = Counter(places).most_common(1)
    if count > 1:
        rivals = [array for array, place in zip(arrays, places, strict=True) if place == commonest]
        remedy = f"Name one, as in `path: {listing.folder}{rivals[0].file}/{rivals[0].key}`."
        fact = f"{listed(array.name for array in rivals)} could all be the rows."
        raise ZeromeanError(fact, remedy, place=listing.shown, names_option=True)
    return [split for _, split in places]


def _without_held_out(stacks: list[Stack], load: Load) -> list[Stack]:
    """Removes from train the arrays that another split's path also matches, so that they are not fitted."""
    if not isinstance(load.path, dict):
        return stacks
    splits = {split for split, path in load.path.items() if path != load.path.get("train")}
    held_out = {(stack.array.location, stack.array.key) for stack in stacks if stack.split in splits}
    return [
        stack for stack in stacks if stack.split in splits or (stack.array.location, stack.array.key) not in held_out
    ]


def _check_no_class_folders(arrays: Sequence[StoredArray], finder: LabelFinder, listing: Listing) -> None:
    """Read as stacks, the bands of `forest/a.npy` and `river/b.npy` would become rows with no class."""
    folders = {group.label for group in arrange([listing], one_split=True)} - {None}
    first = arrays[0]
    if len(folders) > 1 and len(first.shape) < 4 and not finder.by_name(first):
        sample, stack = ("`chw` or `hwc`", "nhw") if len(first.shape) == 3 else ("`hw`, `tc` or `ct`", "nc")
        remedy = f"Set `layout` in load: {sample} for one sample of its folder's class, or `{stack}` for a stack."
        raise ZeromeanError(
            f"the shape {first.shape} could be one sample or many.", remedy, place=first.name, names_option=True
        )


def _layout_of(array: StoredArray, load: Load) -> ArrayLayout:
    array.check_numbers()
    if 0 in array.shape[1:]:
        raise ZeromeanError(f"is empty: its shape is {array.shape}.", "Save it again.", place=array.name)
    if load.layout:
        return ArrayLayout("nhw" if len(array.shape) < len(load.layout) else load.layout)
    if len(array.shape) == 2:
        return ArrayLayout("nc")
    if len(array.shape) == 3:
        if array.shape[2] <= FEW_CHANNELS < min(array.shape[:2]) // FEW_CHANNELS:
            fact = f"the shape {array.shape} does not look like (count, height, width)."
            remedy = "Set `layout` in load: `hwc` for one image, `ntc` for signals, or `nhw` for very narrow images."
            raise ZeromeanError(fact, remedy, place=array.name, names_option=True)
        return ArrayLayout("nhw")
    may_be_first, may_be_last = array.shape[1] <= FEW_CHANNELS, array.shape[3] <= FEW_CHANNELS
    if may_be_first == may_be_last:
        fact = f"in the shape {array.shape} the channels could be first or last."
        remedy = "Set `layout` in load: `nchw`, `nhwc`, or `ndhw` for volumes."
        raise ZeromeanError(fact, remedy, place=array.name, names_option=True)
    return ArrayLayout("nchw" if may_be_first else "nhwc")
