"""What a set of images is like, and the stages that suit it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import FULL_SCALE, images_in
from zeromean.core.source import Context, Source
from zeromean.core.wording import counted
from zeromean.inspect import scanning
from zeromean.inspect.init.draft import Draft
from zeromean.inspect.masks import with_masks
from zeromean.readers.decoding.stated import full_scale_in

#: About as many as `Dataset.batches` mixes at a time from a build that is not shuffled.
_FEW_CLASSES = 16
#: No measurement is one of these, or beyond `_HUGE`. GIS programs write them for a missing pixel.
_MARKERS, _HUGE = (-999, -9999, -99999, -32767, -32768, -(2**31), 1 - 2**31, 2**32 - 1), 1e30
#: These may be real: shadow, or a saturated sensor.
_LIKELY_MARKERS = (0, 32767, 65535)


@dataclass
class _Seen:
    """How many images have each size, channel count and type."""

    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    modes: Counter[int] = field(default_factory=Counter)
    depths: Counter[str] = field(default_factory=Counter)
    #: By the value of white, or 0 where there is none.
    full_scales: Counter[int] = field(default_factory=Counter)
    #: The lowest and highest valid value of each batch of scenes, with the number of pixels that have it in all bands.
    extremes: Counter[float] = field(default_factory=Counter)

    def add(self, other: "_Seen") -> None:
        for name, counts in vars(self).items():
            counts.update(getattr(other, name))


def _of_batches(name: str, batches: Iterator[Batch]) -> _Seen:
    seen = _Seen()
    for batch in batches:
        image, valid = batch.columns[name], batch.valid.get(name, True)
        rows, height, width, channels = image.shape
        seen.sizes[height, width] += rows
        seen.modes[channels] += rows
        seen.depths[image.dtype.name] += rows
        seen.full_scales[full_scale_in(batch, name)] += rows
        if (image.dtype != np.uint8 or channels > 3) and np.any(valid):  # a photo's black is a colour
            some = image.flat[np.argmax(valid)]
            for value in {image.min(where=valid, initial=some), image.max(where=valid, initial=some)}:
                seen.extremes[value.item()] += int(np.count_nonzero((image == value).all(3)))
    return seen


def survey(source: Source, context: Context, draft: Draft) -> None:
    """Adds the stages to the draft, or else changes its load for another try."""
    classes = label.names if (label := source.schema.get("label")) else ()
    if (paired := with_masks(draft.load, source)) and draft.set("masks", paired[1], "paired with the images by name"):
        draft.set("path", paired[0], "relative to this file")
        return
    scan = scanning.scan(
        draft.load, source, context, partial(_of_batches, images_in(source.schema)[0]), lambda schema: set()
    )
    seen, splits = _Seen(), Counter[str]()
    for split, own in scan.results:
        seen.add(own)
        splits[split] += own.sizes.total()
    if any(draft.take(fault.cure) for _, fault in scan.job.faults) or _set_nodata(seen, draft):
        return
    draft.facts.append(f"{counted(splits.total(), 'image')}: " + ", ".join(f"{n:,} in {s}" for s, n in splits.items()))
    draft.skip_faults(scan)
    if not splits.total():
        raise ZeromeanError(f"{scanning.shown_path(draft.load)}: holds no image that can be read.")
    draft.facts += _facts(source, classes, seen)
    _reconcile(seen.modes, seen.depths, draft)
    if len(seen.depths) == 1 and len(seen.full_scales) > 1 and 0 not in seen.full_scales:
        draft.set("depth", 16, "the files put white at different values")
    draft.add_split(scanning.splits_of(source.pieces), splits["train"])
    _add_geometry(seen.sizes, max(seen.modes), draft)
    top = FULL_SCALE[f"uint{draft.load.depth}"] if draft.load.depth else min(seen.full_scales)
    draft.add("to-unit-range", None, f"x / {top}" if top else "by the minimum and maximum of train")
    draft.add_scaling()
    if len(classes) > _FEW_CLASSES:
        draft.add("shuffle", None, "the files lie class by class, so a stretch of them would hold few classes")


def _facts(source: Source, classes: tuple[str, ...], seen: _Seen) -> Iterator[str]:
    if classes:
        yield f"{counted(len(classes), 'class')}: {listed(classes)}"
    yield _sizes(seen.sizes)
    yield "modes: " + ", ".join(f"{count:,} {_mode(channels)}" for channels, count in seen.modes.items())
    yield "depths: " + ", ".join(f"{count:,} {dtype}" for dtype, count in seen.depths.items())
    pixels = sum(height * width * count for (height, width), count in seen.sizes.items())
    for value in _ends(seen):
        share = seen.extremes[value] / pixels
        if _is_marker(value) or (value in _LIKELY_MARKERS and share >= 0.01):
            yield f"{share:.1%} of the pixels are {value}: if that means no data, give load `nodata: {value}`"
    if source.ignored:
        yield f"ignored: {listed(source.ignored, 3)}"
    if "label" not in source.schema and any(name.endswith(".csv") for name in source.ignored):
        yield "to take labels from a table, add to load `labels: {path: FILE, id: COLUMN, column: COLUMN}`"


def _ends(seen: _Seen) -> list[float]:
    return sorted({min(seen.extremes), max(seen.extremes)}) if seen.extremes else []


def _is_marker(value: float) -> bool:
    return value in _MARKERS or abs(value) > _HUGE


def _set_nodata(seen: _Seen, draft: Draft) -> bool:
    marker = next(filter(_is_marker, _ends(seen)), None)
    return marker is not None and draft.take({"nodata": marker})


def _mode(channels: int) -> str:
    return {1: "grey", 3: "RGB"}.get(channels, f"of {channels} bands")


def _sizes(sizes: Counter[tuple[int, int]]) -> str:
    small, large = ("{} x {}".format(*pick(sizes, key=lambda size: size[0] * size[1])) for pick in (min, max))
    return f"size: {small}" if len(sizes) == 1 else f"{len(sizes):,} sizes, from {small} to {large}"


def _reconcile(modes: Counter[int], depths: Counter[str], draft: Draft) -> None:
    if depths.keys() == {"uint8", "uint16"}:
        draft.set("depth", 16, "8-bit files lie among 16-bit ones; 16 loses nothing, and 8 is faster")
    elif len(depths) > 1:
        raise ZeromeanError(f"the images hold {listed(depths)}, and a build needs one type. Convert them.")
    if len(modes) > 1 and modes.keys() != {1, 3}:
        draft.set("bands", tuple(range(min(modes))), "the bands that every file has")


def _add_geometry(sizes: Counter[tuple[int, int]], channels: int, draft: Draft) -> None:
    shorter = sorted(min(size) for size in sizes.elements())[sizes.total() // 2]
    if (shorter > 512 or (shorter >= 256 and len(sizes) > 1)) and (channels > 3 or draft.load.masks):
        draft.add("tile", {"size": 256}, "large scenes keep their resolution")
    elif len(sizes) > 1 or shorter > 512:
        resized, cropped = (256, 224) if shorter >= 256 else (shorter, shorter)
        draft.add("resize", {"shorter": resized}, "keeps each image's proportions")
        draft.add("center-crop", {"size": cropped}, "a build needs one size")
