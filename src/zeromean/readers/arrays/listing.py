"""Images in npy, npz and IDX files, read a range of rows at a time."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import OptionError, ZeromeanError, listed, suggestion
from zeromean.core.schema import pixels
from zeromean.core.source import Context
from zeromean.readers.arrays.stored import Stored, arrays_in
from zeromean.readers.layout import arrange, splits_of_files
from zeromean.readers.listing import Listing, list_path, suffix_of
from zeromean.readers.runs import Label, Run, Runs, file_and_row, numbered
from zeromean.routing.load import Load

_LABEL_WORDS = ("label", "target")
#: An axis this short may be the channels.
_FEW = 4


class ArrayRows(NamedTuple):
    """The rows of some arrays as a file set. Each array comes with whether its channels are first."""

    arrays: dict[str, tuple[Stored, bool]]

    def only(self, names: Sequence[str]) -> "ArrayRows":
        return ArrayRows({array: self.arrays[array] for array in {file_and_row(name)[0] for name in names}})

    def size(self, name: str) -> int:
        return self.arrays[file_and_row(name)[0]][0].row_bytes

    def read_each(self, names: Sequence[str]) -> Iterator[Array]:
        """Neighbouring rows are read together."""
        starts = ((array, row - number) for number, (array, row) in enumerate(map(file_and_row, names)))
        done = 0
        for (name, offset), neighbours in groupby(starts):
            count, (array, channels_first) = len(list(neighbours)), self.arrays[name]
            rows = array.rows(offset + done, offset + done + count)
            yield from np.moveaxis(rows, 1, 3) if channels_first else rows
            done += count


def list_arrays(load: Load, listings: list[Listing], context: Context) -> Runs:
    found = Runs([], {"image": pixels("uint8", (None, None, None))})
    for listing in listings:
        arrays, files = arrays_in(listing, context), ArrayRows({})
        images = [array for array in arrays if len(array.shape) in (3, 4)]
        others = [array for array in arrays if len(array.shape) not in (3, 4)]
        if not images:
            shapes = ", ".join(f"{array.name} is {array.shape}" for array in arrays[:5]) or "holds no array"
            raise ZeromeanError(
                f"{listing.shown}: {shapes}. Images are (count, height, width), with or without channels.\n"
                "  Reshape the array, or save a table as Parquet or CSV."
            )
        for array, split in zip(images, _splits(images, listing, context.one_split), strict=True):
            _check(array, load)
            name = array.name.encode(errors="backslashreplace").decode()
            files.arrays[name], ids = (array, _channels_first(array, load)), numbered(name, 0, array.shape[0])
            labels = _label_array(array, split, others, load, context)
            found.runs.append(Run(split, listing.folder, ids, _values(labels, len(ids)), {"image": (files, ids)}))
            if labels is None and (fitting := [each.name for each in others if each.shape == array.shape[:1]]):
                found.notes.append(f"{array.name} has no labels; to use {listed(fitting)}, name it in `labels`")
    if isinstance(load.labels, dict) and (unknown := sorted(set(load.labels) - {run.split for run in found.runs})):
        raise OptionError(f"for arrays, `labels` is a file or key, or one a split. {listed(unknown)} is no split.")
    return found


def _splits(images: list[Stored], listing: Listing, one_split: bool) -> list[str]:
    """Each array's split: by the mapping or the folders, else by its key, else by its file's name."""
    by_folder = {name: group.split for group in arrange([listing], one_split) for name in group.names}
    told = {}
    if not (listing.split or one_split) and set(by_folder.values()) == {"train"}:
        told = splits_of_files([array.key or array.file for array in images], listing.shown)
        told = told or splits_of_files([array.file for array in images], listing.shown)
    splits = [told.get(array.key) or told.get(array.file) or by_folder[array.file] for array in images]
    places = list(zip((array.file for array in images), splits, strict=True))
    [(commonest, count)] = Counter(places).most_common(1)
    if count > 1:
        rivals = listed(array.name for array, place in zip(images, places, strict=True) if place == commonest)
        raise ZeromeanError(f"{listing.shown}: {rivals} could all be the images. Keep one.")
    return splits


def _check(array: Stored, load: Load) -> None:
    if array.shape[1] * array.shape[2] > load.max_pixels:
        raise ZeromeanError(f"{array.name}: its images are {array.shape[1:]}. If that is so, raise `max-pixels`.")
    if np.dtype(array.dtype).kind not in "buif":
        raise ZeromeanError(f"{array.name}: holds {np.dtype(array.dtype)}, not pixels. Save it as numbers.")
    if 0 in array.shape[1:]:
        raise ZeromeanError(f"{array.name}: its images are {array.shape[1:]}, which is no pixel. Save it again.")
    if len(array.shape) == 3 and not load.layout and array.shape[2] <= _FEW < min(array.shape[:2]) // _FEW:
        raise ZeromeanError(
            f"{array.name}: the shape {array.shape} looks like one image, not like (count, height, width).\n"
            "  Stack the images along a first axis. If they are that narrow, set `layout: nhwc` in load."
        )


def _channels_first(array: Stored, load: Load) -> bool:
    if len(array.shape) == 3 or load.layout:
        return len(array.shape) == 4 and load.layout in ("chw", "nchw")
    first, last = array.shape[1] <= _FEW, array.shape[3] <= _FEW
    if first == last:
        raise ZeromeanError(
            f"{array.name}: in the shape {array.shape} the channels could be first or last. "
            "Set `layout: chw` or `layout: hwc` in load."
        )
    return first


def _label_array(images: Stored, split: str, others: list[Stored], load: Load, context: Context) -> Stored | None:
    """The array that `labels` names, else the one that is named after the images."""
    named = load.labels.get(split) if isinstance(load.labels, dict) else load.labels
    keys = {array.key: array for array in others if array.file == images.file}
    if named in keys:
        return keys[named]
    if named and images.key and not suffix_of(named):
        raise OptionError(f"`labels` names {named!r}, which is no array there.", suggestion(named, keys))
    if named:
        found = arrays_in(list_path(named, split, context, (), "array"), context)
    else:
        found = [array for array in keys.values() or others if _is_label_of(array, images)]
    if len(found) > 1:
        raise ZeromeanError(
            f"{images.name}: {listed(a.name for a in found)} could be its labels. Name one in `labels`."
        )
    return found[0] if found else None


def _is_label_of(array: Stored, images: Stored) -> bool:
    """Whether the names differ only as x_train and y_train, or train-images and train-labels, do."""

    def words(name: str) -> set[str]:
        return set(re.findall(r"[a-z]+|\d+", re.sub(r"idx\d|\.(npy|npz|gz)\b", "", name.lower())))

    own = words(array.name) - words(images.name)
    # `classes` may as well hold the names of the classes.
    telling = (*_LABEL_WORDS, "class") if array.shape[:1] == images.shape[:1] else _LABEL_WORDS
    return bool(own) and all(word == "y" or word.startswith(telling) for word in own)


def _values(labels: Stored | None, count: int) -> list[Label]:
    if labels is None:
        return [None] * count
    if labels.shape not in ((count,), (count, 1)):
        raise ZeromeanError(f"{labels.name}: is {labels.shape}, but there are {count:,} images. Give one label each.")
    values = labels.rows(0, count).ravel()
    if values.dtype.kind in "SU":
        return [text.decode(errors="replace") if isinstance(text, bytes) else text for text in values.tolist()]
    if values.dtype.kind not in "buif" or (values.dtype.kind == "f" and not (values % 1 == 0).all()):
        raise ZeromeanError(f"{labels.name}: holds no whole numbers, but a label is a class's name or number.")
    return list(values.astype(np.int64).tolist())
