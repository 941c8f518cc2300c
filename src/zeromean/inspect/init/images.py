"""What a set of images is like, and the stages that suit it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from zeromean.core.batch import Batch, concatenate
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.schema import FULL_SCALE, Column, Schema, images_in
from zeromean.core.source import Context, Fault, Source
from zeromean.core.stage import several
from zeromean.core.wording import aligned, counted, one_line
from zeromean.inspect import scanning
from zeromean.inspect.init import profile
from zeromean.inspect.init.cells import CellsBeside
from zeromean.inspect.init.draft import Draft
from zeromean.inspect.init.profile import Profile
from zeromean.readers.decoding.pixel_metadata import full_scale_in
from zeromean.readers.images.masks import MOST_COLOURS
from zeromean.readers.layouts import yaml_line

_SHOWN_COLUMNS, _LETTERBOX = 7, 640
#: Past this many bytes of float32, the pixels are better stored as they are.
_LARGE_BUILD = 2 << 30
#: About as many as `Dataset.batches` mixes at a time from a build that is not shuffled.
_FEW_CLASSES = 16
#: No measurement is one of these, or beyond `_HUGE`. GIS programs write them for a missing pixel.
_MARKERS, _HUGE = (-999, -9999, -99999, -32767, -32768, -(2**31), 1 - 2**31, 2**32 - 1), 1e30
#: These may be real: shadow, or a saturated sensor.
_LIKELY_MARKERS = (0, 32767, 65535)
_COORDINATES = re.compile(r"(?i)(bounding[ _]?|b)box(es)?|boxes|[xy][ _]?(min|max)")


@dataclass
class _Seen:
    """How many images of one column have each size, channel count and type."""

    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    modes: Counter[int] = field(default_factory=Counter)
    depths: Counter[str] = field(default_factory=Counter)
    #: By the value of white, or 0 where there is none.
    full_scales: Counter[int] = field(default_factory=Counter)
    #: The lowest and highest valid value of each batch of scenes, with the number of pixels that have it in all bands.
    extremes: Counter[float] = field(default_factory=Counter)
    #: The values of its 8-bit masks.
    mask_values: Counter[int] = field(default_factory=Counter)

    def add(self, other: "_Seen") -> None:
        for name, counts in vars(self).items():
            counts.update(getattr(other, name))

    def note(self, batch: Batch, name: str) -> None:
        image, valid = batch.columns[name], batch.valid.get(name, True)
        rows, height, width, channels = image.shape
        self.sizes[height, width] += rows
        self.modes[channels] += rows
        self.depths[image.dtype.name] += rows
        self.full_scales[full_scale_in(batch, name)] += rows
        if (image.dtype != np.uint8 or channels > 3) and np.any(valid):  # a photo's black is a colour
            some = image.flat[np.argmax(valid)]
            for value in {image.min(where=valid, initial=some), image.max(where=valid, initial=some)}:
                self.extremes[value.item()] += int(np.count_nonzero((image == value).all(3)))

    @property
    def pixels(self) -> int:
        return sum(height * width * count for (height, width), count in self.sizes.items())


def _of_batches(schema: Schema, batches: Iterator[Batch]) -> tuple[dict[str, _Seen], dict[str, Profile]]:
    """What each column of images holds, and each column of cells."""
    masks = {name: column.follows for name, column in schema.items() if column.on_grid and column.follows}
    cells = [name for name, column in schema.items() if not column.shape]
    seen, tables = {name: _Seen() for name in images_in(schema)}, []
    for batch in batches:
        for name in seen.keys() & batch.columns.keys():
            seen[name].note(batch, name)
        for name, image in masks.items():
            if name in batch.columns and batch.columns[name].dtype == np.uint8:
                seen[image].mask_values.update(np.flatnonzero(np.bincount(batch.columns[name].ravel())).tolist())
        tables.append(batch.only(name for name in cells if name in batch.columns))
    return seen, profile.of_batches(iter([concatenate(tables)] if tables else []))


def survey(source: Source, context: Context, draft: Draft) -> None:
    """Adds the stages to the draft, or else changes its load for another try."""
    for gives, options in source.understood:
        for option, value in options.items():
            draft.set(option, tuple(value) if isinstance(value, list) else value, gives)
    draft.split_column = scanning.split_column(draft.load, source, context.engine)
    names = images_in(source.schema)
    scan = scanning.scan(draft.load, source, context, partial(_of_batches, source.schema), lambda schema: set())
    images, rows = {name: _Seen() for name in names}, Counter[str]()
    for split, (seen, _) in scan.results:
        rows[split] += seen[names[0]].sizes.total()
        for name in names:
            images[name].add(seen[name])
    faults = [fault for _, fault in scan.job.faults]
    cures = [source.cure, *(fault.cure for fault in faults if "mask_values" not in (fault.cure or ()))]
    if (
        _number_colours(faults, images[names[0]], draft)
        or any(map(draft.take, cures))
        or _set_nodata(images[names[0]], draft)
    ):
        return
    draft.facts.append(
        f"{counted(rows.total(), 'image')}: " + ", ".join(f"{count:,} in {split}" for split, count in rows.items())
    )
    draft.skip_faults(scan)
    if not rows.total():
        raise ZeromeanError("holds no image that can be read.", place=scanning.shown_path(draft.load))
    images = {name: seen for name, seen in images.items() if seen.sizes}
    by_split = {name: profile.merged(found for split, (_, found) in scan.results if split == name) for name in rows}
    draft.facts += _facts(source, images, by_split)
    for column in images.values():
        _reconcile(column, draft)
    _add_stages(source.schema, images, by_split, rows["train"], draft)


def _add_stages(
    schema: Schema, images: dict[str, _Seen], by_split: dict[str, dict[str, Profile]], rows: int, draft: Draft
) -> None:
    beside = CellsBeside(schema, by_split, draft)
    is_divided = beside.add_split(rows)
    stages_before = len(draft.stages)
    pixels = _add_geometry(max(images.values(), key=lambda seen: len(seen.sizes)), schema, draft)
    if len(draft.stages) > stages_before:
        _check_no_coordinates(schema, draft)
    scales = {min(seen.full_scales) for seen in images.values()}
    scales = {FULL_SCALE[f"uint{draft.load.depth}"]} if draft.load.depth else scales
    tops = [f"x / {scale}" for scale in sorted(scales) if scale]
    has_more = any(
        column.kind == "number" and column.role == "feature" for name, column in schema.items() if name not in images
    )
    chosen = {"columns": list(images)} if has_more else None
    draft.add("to-unit-range", chosen, " or ".join(tops) or "by the minimum and maximum of train")
    beside.add_filling(is_divided)
    draft.add_scaling()
    beside.add_encoding(is_divided)
    if any(_is_class(column) and len(column.names) > _FEW_CLASSES for column in schema.values()):
        draft.add("shuffle", None, "the files lie class by class, so a stretch of them would hold few classes")
    values = pixels * sum(max(seen.modes) for seen in images.values())
    if all(seen.depths.keys() <= FULL_SCALE.keys() for seen in images.values()) and 4 * values > _LARGE_BUILD:
        draft.write_options["scale"] = "on-read"


def _check_no_coordinates(schema: Schema, draft: Draft) -> None:
    """Geometry moves a column of boxes with its picture, but not the cells of a table."""
    cells = [name for name, column in schema.items() if not column.shape and _COORDINATES.fullmatch(name)]
    if cells and not any(column.is_ragged for column in schema.values()):
        fact = f"the pictures need a new size, which the coordinates in {listed(cells, 4)} would not follow."
        dropping = yaml_line("drop", [*several(draft.load.drop), *cells])
        remedy = f"Convert them to COCO, YOLO or VOC for `boxes`. To go without them, give load `{dropping}`."
        raise ZeromeanError(fact, remedy, place=scanning.shown_path(draft.load), names_option=True)


def _number_colours(faults: list[Fault], others: _Seen, draft: Draft) -> bool:
    """Gives each colour a class, unless most masks hold class numbers. A palette's colours show on the next try."""
    found = [fault.cure["mask_values"] for fault in faults if fault.cure and "mask_values" in fault.cure]
    known = draft.load.mask_values or {}
    has_numbers = any(others.mask_values) and others.sizes.total() >= len(found)
    if not found or (has_numbers and not known):
        return False
    classes = {colour: number for number, colour in enumerate(sorted(set(known).union(*found)))}
    return len(classes) <= MOST_COLOURS and draft.set("mask_values", classes, "a class for each colour")


def _is_class(column: Column) -> bool:
    """Whether the column holds each image's class, as a number that has a name."""
    return column.role == "target" and bool(column.names) and not column.shape


def _facts(source: Source, images: dict[str, _Seen], by_split: dict[str, dict[str, Profile]]) -> Iterator[str]:
    schema, (first, *_) = source.schema, by_split.values()
    for column in schema.values():
        if column.names and column.role == "target":
            yield f"{counted(len(column.names), 'class')}: {listed(column.names)}"
    for split, columns in by_split.items():
        lacking = [
            name
            for name in schema
            if name in source.lacking.get(split, ()) or (name in columns and not columns[name].filled)
        ]
        if lacking:
            yield f"{split} has no {listed(lacking)}"
    yield "the first rows, as they are loaded:"
    yield from (f"  {line}" for line in _first_rows(schema, first))
    for name, seen in images.items():
        yield from (f"{name}: {fact}" if len(images) > 1 else fact for fact in _of_column(seen))
    yield from source.notes
    if source.ignored:
        yield f"ignored: {listed(source.ignored, 3)}"


def _first_rows(schema: Schema, columns: dict[str, Profile]) -> list[str]:
    """A class is shown by its name, and a tensor by what it is."""
    count, table = max((len(cells.first) for cells in columns.values()), default=0), []
    for name, column in list(schema.items())[:_SHOWN_COLUMNS]:
        if column.shape:
            cells = ["(pixels)" if column.is_image else f"({column.kind})"] * count
        else:
            cells = ["(missing)" if cell is None else cell for cell in columns[name].first]
        if _is_class(column):
            cells = [f"{cell} ({column.names[int(cell)]})" if cell.isdecimal() else cell for cell in cells]
        table.append([name, *(one_line(cell if len(cell) <= 40 else f"...{cell[-37:]}") for cell in cells)])
    return aligned([[one_line(cell) for cell in row] for row in zip(*table, strict=False)])


def _of_column(seen: _Seen) -> Iterator[str]:
    yield _sizes(seen.sizes)
    yield "modes: " + ", ".join(f"{count:,} {_mode(channels)}" for channels, count in seen.modes.items())
    yield "depths: " + ", ".join(f"{count:,} {dtype}" for dtype, count in seen.depths.items())
    for value in _ends(seen):
        share = seen.extremes[value] / seen.pixels
        if _is_marker(value) or (value in _LIKELY_MARKERS and share >= 0.01):
            yield f"{share:.1%} of the pixels are {value}: if that means no data, give load `nodata: {value}`"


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
    small, large = ("{} x {}".format(*pick(sizes, key=lambda size: (size[0] * size[1], size))) for pick in (min, max))
    return f"size: {small}" if len(sizes) == 1 else f"{len(sizes):,} sizes, from {small} to {large}"


def _reconcile(seen: _Seen, draft: Draft) -> None:
    modes, depths = seen.modes, seen.depths
    if depths.keys() == {"uint8", "uint16"}:
        draft.set("depth", 16, "8-bit files lie among 16-bit ones; 16 loses nothing, and 8 is faster")
    elif len(depths) > 1:
        raise ZeromeanError(f"the images hold {listed(depths)}, and a build needs one type.", "Convert them.")
    elif len(seen.full_scales) > 1 and 0 not in seen.full_scales:
        draft.set("depth", 16, "the files put white at different values")
    if len(modes) > 1 and modes.keys() != {1, 3}:
        draft.set("bands", tuple(range(min(modes))), "the bands that every file has")


def _add_geometry(seen: _Seen, schema: Schema, draft: Draft) -> int:
    """Returns about how many pixels a column of images then has."""
    sizes, kinds = seen.sizes, {column.kind for column in schema.values() if column.on_grid or column.is_ragged}
    shorter, longer = (sorted(map(side, sizes.elements()))[sizes.total() // 2] for side in (min, max))
    if "boxes" in kinds and (len(sizes) > 1 or longer > _LETTERBOX):
        side = min(longer, _LETTERBOX)
        draft.add("resize", {"longer": side}, "keeps each image's proportions, and crops no box")
        draft.add("pad", {"size": side}, "a build needs one size")
        return side * side * sizes.total()
    if "boxes" in kinds or (len(sizes) == 1 and shorter <= 512):
        return seen.pixels
    if shorter >= 256 and (max(seen.modes) > 3 or "labels" in kinds):
        draft.add("tile", {"size": 256}, "large scenes keep their resolution")
        if any(length % 256 for size in sizes for length in size):
            _free_255_for_padding(sorted(seen.mask_values), draft)
        return seen.pixels
    resized, cropped = (256, 224) if shorter >= 256 else (shorter, shorter)
    draft.add("resize", {"shorter": resized}, "keeps each image's proportions")
    draft.add("center-crop", {"size": cropped}, "a build needs one size")
    return cropped * cropped * sizes.total()


def _free_255_for_padding(values: list[int], draft: Draft) -> None:
    """Masks that are drawn to be seen, as in 0 and 255, have a class there. Others mean "ignore" by it."""
    if 255 in values and len(values) <= 64 and (values[:-1] in ([], [0]) or values[-2] >= 64):
        classes = {str(value): number for number, value in enumerate(sorted({0, *values}))}
        draft.set("mask_values", classes, "class numbers, so that 255 can mark the padding of a tile")
