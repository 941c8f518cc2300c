"""Picks the reader for arrays: by whether a file is one sample or a stack, and by what its rows are."""

from collections import Counter
from contextlib import suppress

from msgspec import structs

from zeromean.core.errors import OptionError, ZeromeanError, listed
from zeromean.core.schema import GRID, images_in
from zeromean.core.source import Context, Source
from zeromean.readers.arrays.blocks import BlockSource
from zeromean.readers.arrays.finding import ArrayFile
from zeromean.readers.arrays.images import list_images
from zeromean.readers.arrays.samples import list_samples
from zeromean.readers.arrays.stacks import find_stacks
from zeromean.readers.arrays.stored import is_within
from zeromean.readers.layouts.classes import arrange
from zeromean.readers.listed import ListedSource
from zeromean.readers.listing import Listing
from zeromean.routing.array_layout import ArrayLayout
from zeromean.routing.load import Load

_IMAGE_OPTIONS = ("color", "background", "depth", "frame", "bands", "nodata")
#: How many files at each end of a listing are opened, to tell stacks from single samples.
_FILES_PROBED = 8


def open_arrays(load: Load, listings: list[Listing], context: Context) -> Source:
    shown = listings[0].shown
    if load.layout in ("chw", "hwc") and _are_stacks(load, listings, context):
        load = structs.replace(load, layout=f"n{load.layout}")
    if load.layout and not (layout := ArrayLayout(load.layout)).is_stack:
        _check_options(load, layout)
        return ListedSource(load, list_samples(load, layout, listings, context), shown, context)
    stacks, notes = find_stacks(load, listings, context)
    if len({stack.layout.axes for stack in stacks}) > 1:
        raise ZeromeanError("holds both images and vectors.", "Give every split the same kind of data.", place=shown)
    _check_options(load, stacks[0].layout)
    if stacks[0].layout.axes == GRID:
        return ListedSource(load, list_images(stacks, notes, load.max_pixels), shown, context)
    return BlockSource(stacks, notes, shown, context)


def _check_options(load: Load, layout: ArrayLayout) -> None:
    defaults = Load(path="")
    stray = [name for name in _IMAGE_OPTIONS if getattr(load, name) != getattr(defaults, name)]
    if stray and layout.axes != GRID:
        fact = f"arrays with the layout {layout.letters} are not images, and take no {listed(stray)}."
        raise OptionError(fact, "Remove that.")


def _are_stacks(load: Load, listings: list[Listing], context: Context) -> bool:
    """Whether `layout: chw` or `hwc` describes each row of a stack, and not a whole file.

    An array with four axes is a stack. One with three could be one image or a stack of grey ones: that is an error,
    unless a saved fit or the arrangement of the files decides it.
    """
    listing, letters = listings[0], load.layout or ""
    if listing.matcher or (isinstance(load.labels, dict) and "id" in load.labels):
        return False
    arrays = []
    for name in sorted({*listing.names[:_FILES_PROBED], *listing.names[-_FILES_PROBED:]}):
        with suppress(ZeromeanError):  # the reader will name it
            arrays += ArrayFile(listing.tree, name, listing.key, context.scratch).arrays()
    named = [array for array in arrays if is_within(array.key, listing.key)]
    if any(len(array.shape) == 4 for array in named):
        return True
    three_axes = [array for array in named if len(array.shape) == 3]
    if not three_axes:
        return False
    shape = three_axes[0].shape
    channels = shape[letters.index("c")]
    if context.expected is not None:
        return channels > 1 and [context.expected[name].shape[2] for name in images_in(context.expected)] == [1]
    has_labels = load.labels or any(array.shape in (shape[:1], (shape[0], 1)) for array in arrays if not array.key)
    groups = arrange(listings)
    files_by_split = Counter[str]()
    for group in groups:
        files_by_split[group.split] += len(group.names)
    has_classes = len({group.label for group in groups} - {None}) > 1
    look_like_images = max(files_by_split.values()) > 1 and channels == min(shape)
    if has_labels or not (has_classes or look_like_images):
        fact = f"with `layout: {letters}`, the shape {shape} could be one image, or a stack of grey ones."
        remedy = (
            "For a stack, set `layout: nhw`. For one image a file, name them by a pattern, as in `path: '{name}.npy'`."
        )
        raise ZeromeanError(fact, remedy, place=listing.folder + three_axes[0].name, names_option=True)
    return False
