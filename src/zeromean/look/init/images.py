"""What a set of images is like, and the stages that suit it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.source import Context, Source
from zeromean.look import scanning
from zeromean.look.init.draft import Draft
from zeromean.look.wording import counted
from zeromean.system import storage

_MASK_FOLDERS = ("masks", "mask", "annotations", "labels", "segmentation")


class _Form(NamedTuple):
    height: int
    width: int
    channels: int
    dtype: str


def survey(source: Source, context: Context, draft: Draft) -> None:
    """Adds the stages to the draft, or else changes its load for another try."""
    classes = label.names if (label := source.schema.get("label")) else ()
    if _pair_masks(classes, draft):
        return
    scan = scanning.scan(source, context, _forms, lambda schema: set())
    if any("`frame: 0`" in fault.remedy for _, fault in scan.faults) and draft.set(
        "frame", 0, "some files hold several frames; `bands` reads a TIFF's pages as bands"
    ):
        return
    forms, splits = Counter[_Form](), Counter[str]()
    for piece, own in zip(source.pieces, scan.results, strict=True):
        forms.update(own)
        splits[piece.split] += own.total()
    sizes, modes, depths = Counter[tuple[int, int]](), Counter[int](), Counter[str]()
    for form, count in forms.items():
        sizes[form.height, form.width] += count
        modes[form.channels] += count
        depths[form.dtype] += count
    draft.facts.append(f"{counted(forms.total(), 'image')}: " + ", ".join(f"{n:,} in {s}" for s, n in splits.items()))
    draft.skip_faults(scan)
    if not forms:
        raise ZeromeanError(f"{scanning.shown_path(str(draft.load.path))}: holds no image that can be read.")
    draft.facts += [f"{counted(len(classes), 'class')}: {listed(classes)}"] if classes else []
    draft.facts += [_sizes(sizes), "modes: " + ", ".join(f"{count:,} {_mode(each)}" for each, count in modes.items())]
    draft.facts += ["depths: " + ", ".join(f"{count:,} {dtype}" for dtype, count in depths.items())]
    draft.facts += [f"ignored: {listed(source.ignored, 3)}"] if source.ignored else []
    if not label and any(name.endswith(".csv") for name in source.ignored):
        draft.facts.append(
            "to take labels from a table, add to load `labels: {path: FILE, id: COLUMN, column: COLUMN}`"
        )
    _reconcile(modes, depths, draft)
    draft.add_split(scanning.splits_of(source.pieces), splits["train"])
    _add_geometry(sizes, max(modes), draft)
    top = {"uint8": 255, "uint16": 65535}.get(f"uint{draft.load.depth}" if draft.load.depth else next(iter(depths)))
    draft.add("to-unit-range", None, f"x / {top}" if top else "by the minimum and maximum of train")
    draft.add_scaling()


def _forms(batches: Iterator[Batch]) -> Counter[_Form]:
    forms = Counter[_Form]()
    for batch in batches:
        rows, height, width, channels = batch.columns["image"].shape
        forms[_Form(height, width, channels, batch.columns["image"].dtype.name)] += rows
    return forms


def _pair_masks(classes: tuple[str, ...], draft: Draft) -> bool:
    """`images` beside `masks` are not two classes."""
    masks = [name for name in classes if name.lower() in _MASK_FOLDERS]
    if len(classes) != 2 or len(masks) != 1 or not (pictures := [name for name in classes if "im" in name.lower()]):
        return False
    path = str(draft.load.path).rstrip("/")
    location = storage.resolve(".", f"{path}/{masks[0]}")
    if storage.at(location).kind(location) != "folder":
        return False
    draft.set("masks", f"{path}/{masks[0]}", "paired with the images by name")
    return draft.set("path", f"{path}/{pictures[0]}", "relative to this file")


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
