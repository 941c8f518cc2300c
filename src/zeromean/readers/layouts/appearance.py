"""What a few pictures look like, for the layouts that names alone do not settle."""

import zlib
from collections.abc import Sequence
from itertools import permutations
from posixpath import dirname
from typing import NamedTuple

import numpy as np

from zeromean.core.batch import Array
from zeromean.core.errors import BadInput
from zeromean.core.source import Engine, FileSet
from zeromean.readers.images import codecs
from zeromean.readers.images.raster import SizeGuard
from zeromean.readers.layouts.globs import shared_start
from zeromean.readers.layouts.words import speaks_of_masks
from zeromean.readers.listing import Listing

#: How many pictures of a kind are looked at.
LOOKS = 6

#: The suffixes that masks usually have.
LOSSLESS = (".png", ".gif", ".tif", ".tiff", ".bmp")

_MOST_PIXELS, _THUMBNAIL = 1 << 25, 16


class Look(NamedTuple):
    name: str
    size: tuple[int, int]
    is_flat: bool
    #: A few grey pixels, with a mean of 0 and a length of 1.
    thumbnail: Array
    checksum: int


class _Task(NamedTuple):
    files: FileSet
    names: Sequence[str]

    def __str__(self) -> str:
        return ", ".join(self.names)


def look_at(files: FileSet, names: Sequence[str], engine: Engine, rows: int) -> list[Look]:
    """Of those that can be read. A worker looks, since a codec may crash. `rows` is the size of the whole input."""
    if not names:
        return []
    engine.isolate(rows)
    [looks] = engine.map("look", _looks, [_Task(files.only(names), names)])
    return looks


def the_image(names: Sequence[str], looks: Sequence[Sequence[Look]]) -> int:
    """Which of a row's kinds of pictures is least like a mask."""
    return min(range(len(names)), key=lambda kind: (speaks_of_masks(names[kind]), _flat_share(looks[kind])))


def which_are_masks(names: Sequence[str], looks: Sequence[Sequence[Look]]) -> list[bool]:
    """A mask is flat where its image is not, and has its size. If both are flat, or unreadable, the name decides."""
    image, verdicts = the_image(names, looks), []
    for name, seen in zip(names, looks, strict=True):
        fits = {look.size for look in looks[image]} <= {look.size for look in seen}
        is_named = speaks_of_masks(name) and not speaks_of_masks(names[image])
        verdicts.append(_flat_share(seen) > 0.6 and (is_named or (fits and _flat_share(looks[image]) < 0.5)))
    return verdicts


def _flat_share(looks: Sequence[Look]) -> float:
    return sum(look.is_flat for look in looks) / len(looks) if looks else 1


def photo_beside_mask(listing: Listing, engine: Engine) -> tuple[str, str] | None:
    """The names of such a pair, if masks and photos of one size take turns all through the sorted names."""
    files, names = listing.tree, listing.names
    checksums: dict[str, int] = {}
    # Not at the very start, where 1.png, 10.png, 100.png and so on sort before any of their masks.
    for start in (len(names) // 2, len(names) // 4, len(names) // 100):
        run = list(names[start : start + LOOKS])
        # Most inputs end here, for the cost of two pictures at most.
        if not any(look.is_flat for look in look_at(files, _likely_masks(run), engine, len(names))):
            return None
        looks = look_at(files, run, engine, len(names))
        pairs = [(photo, mask) for photo, mask in permutations(looks, 2) if _could_be_mask_of(photo, mask)]
        if not pairs:
            return None
        # A mask may be blank, but blanks alone are no evidence, as among the tiles of a scene.
        if drawn := next((mask for _, mask in pairs if mask.thumbnail.any()), None):
            checksums[drawn.name] = drawn.checksum
    # A flat picture that comes again under another name is a placeholder or a test card. Masks differ.
    if not checksums or len(set(checksums.values())) < len(checksums):
        return None
    return max(((photo.name, mask.name) for photo, mask in pairs), key=lambda pair: len(shared_start(pair)))


def _likely_masks(names: Sequence[str]) -> list[str]:
    """The longest lossless name, since a mask's name tends to extend its photo's, and its neighbour.

    >>> _likely_masks(["1.png", "10.png", "100.png", "100_1.png", "101.jpg"])
    ['100.png', '100_1.png']
    """
    lossless = [name for name in names if name.lower().endswith(LOSSLESS)]
    longest = max(range(len(lossless)), key=lambda place: len(lossless[place]), default=0)
    return lossless[max(longest - 1, 0) :][:2]


def _could_be_mask_of(photo: Look, mask: Look) -> bool:
    is_beside = dirname(photo.name) == dirname(mask.name) and photo.size == mask.size
    return is_beside and mask.is_flat and not photo.is_flat


def show_the_same(first: Sequence[Look], second: Sequence[Look]) -> bool:
    """Whether most pictures resemble their partner, and more than they resemble any other."""
    if len(first) != len(second) or len(first) < 2:
        return False
    likeness = np.array([[abs(one.thumbnail @ other.thumbnail) for other in second] for one in first])
    is_nearest = (likeness.argmax(1) == np.arange(len(first))) & (likeness.diagonal() > 0.5)
    return bool(is_nearest.mean() > 0.7)


def _looks(task: _Task) -> list[Look]:
    looks = []
    for name, content in zip(task.names, task.files.read_each(task.names), strict=True):
        try:
            if isinstance(content, bytes):
                pixels = codecs.read(content, SizeGuard(_MOST_PIXELS), 0, None).pixels
                if pixels.size:
                    checksum = zlib.crc32(np.ascontiguousarray(pixels).data)
                    looks.append(Look(name, pixels.shape[:2], _is_flat(pixels), _thumbnail(pixels), checksum))
        except BadInput:
            continue  # the decode pass reports it
    return looks


def _is_flat(pixels: Array) -> bool:
    """Whether it consists of areas of a few values, as a mask does."""
    lines = pixels[:: max(len(pixels) // 256, 1), :, :3]
    if lines.dtype == np.uint8 and min(lines.shape[:2]) >= 32 and np.ptp(lines, axis=2).max() < 8:
        # A mask of black and white may have soft edges, or the noise of JPEG.
        is_dark, is_light = lines < 16, lines > 239
        if np.mean(is_dark | is_light) > 0.95:
            lines = is_light
    edges = (lines[:, 1:] != lines[:, :-1]).any(2)
    if edges.sum() > max(edges.size // 4, 8):
        return False
    values = np.unique(lines[:, 1:][edges], axis=0)
    return len(values) <= max(4, min(edges.sum() // 16, 256))


def _thumbnail(pixels: Array) -> Array:
    rows, columns = (np.linspace(0, length - 1, 4 * _THUMBNAIL).astype(int) for length in pixels.shape[:2])
    points = np.nan_to_num(pixels[np.ix_(rows, columns)][..., :3].astype(np.float64), posinf=0, neginf=0)
    grey = points.reshape(_THUMBNAIL, 4, _THUMBNAIL, -1).mean((1, 3)).ravel()
    grey -= grey.mean()
    unit: Array = grey / (np.linalg.norm(grey) or 1)
    return unit
